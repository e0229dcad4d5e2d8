"""The ONNX counterpart of `intone.features.prosody.compute_frame_features`.

Every per-frame track has shape (frames, 1).
"""

import numpy as np

from intone.audio import SAMPLE_RATE
from intone.features import prosody
from intone.features.prosody import FRAME_SAMPLES, HOP_SAMPLES
from intone.inference.export.graph import Value, concatenate
from intone.inference.export.spectral import compute_power_spectrum, frame_signal, pad_to_length

_EXCLUDED_VALUE = 1e9  # sorts after every period and pitch


def compute_prosody_features(samples: Value) -> Value:
    """Map samples of shape (samples,) to features of shape (frames, prosody.FEATURE_COUNT)."""
    half_frame = FRAME_SAMPLES // 2
    padded = pad_to_length(samples, HOP_SAMPLES).pad(half_frame, half_frame)
    frames = frame_signal(padded, FRAME_SAMPLES, HOP_SAMPLES)[:-1]
    frames = frames - frames.mean(1)
    center = frames[:, half_frame - HOP_SAMPLES : half_frame + HOP_SAMPLES]
    teager_energy = (center[:, 1:-1].square() - center[:, :-2] * center[:, 2:]).apply("Abs").mean(1)
    power = frames.square() @ prosody.POWER_WINDOW[:, None] + 1e-20
    loudness_db = 10.0 * power.log(10)
    relative_loudness_db = loudness_db - loudness_db.max()
    is_speech = relative_loudness_db > -float(prosody.DYNAMIC_RANGE_DB)

    period, correlation = _select_pitch_candidates(*_find_pitch_candidates(frames), is_speech)
    correlation = correlation.clip(1e-3, 1 - 1e-4)
    voiced = is_speech & (correlation > prosody.VOICING_THRESHOLD)
    semitones = 12.0 * (SAMPLE_RATE / prosody.REFERENCE_PITCH_HZ / period).log(2)
    previous_semitones = concatenate([semitones[:1], semitones[:-1]], axis=0)
    voiced_only_columns = [
        semitones / 6.0,
        (semitones - _compute_masked_median(semitones, voiced)) / 3.0,
        (semitones - previous_semitones).clip(-2.0, 2.0),
        50.0 * _compute_jitter(period, voiced),
        (correlation / (1.0 - correlation)).log(10),
    ]
    columns = [
        voiced.to_float(),
        *(voiced.apply("Where", column, 0.0) for column in voiced_only_columns),
        relative_loudness_db.maximum(-60.0) / 20.0 + 1.0,
        ((teager_energy + 1e-24) / power).log(10) + 1.0,
    ]
    return concatenate(columns, axis=1)


def _find_pitch_candidates(frames: Value) -> tuple[Value, Value]:
    """Return the lags and heights of the highest autocorrelation peaks, as (frames, candidates)."""
    lags = np.arange(prosody.MIN_PERIOD_SAMPLES - 1, prosody.MAX_PERIOD_SAMPLES + 2)
    power = compute_power_spectrum(frames, np.ones(FRAME_SAMPLES, np.float32), prosody.FFT_SIZE)
    autocorrelation = power @ np.fft.irfft(np.eye(prosody.FFT_SIZE // 2 + 1))[:, lags]
    cumulative_energy = frames.square().apply("CumSum", 1)
    total_energy = cumulative_energy[:, -1:]
    prefix_energy = cumulative_energy.apply("Gather", FRAME_SAMPLES - 1 - lags, axis=1)
    suffix_energy = total_energy - cumulative_energy.apply("Gather", lags - 1, axis=1)
    overlap_energy = prefix_energy.apply("Sqrt") * suffix_energy.maximum(0.0).apply("Sqrt")
    correlation = autocorrelation / (overlap_energy + 1e-4 * total_energy + 1e-30)

    left, center, right = correlation[:, :-2], correlation[:, 1:-1], correlation[:, 2:]
    is_peak = (center > left) & (center >= right)
    curvature = (2.0 * (left - 2.0 * center + right)).minimum(-1e-9)
    peak_offsets = is_peak.apply("Where", (left - right) / curvature, 0.0)
    peak_heights = is_peak.apply("Where", center - (left - right) * peak_offsets / 4.0, 0.0)
    correlations, top_indices = frames.graph.add_multi_output_node(
        "TopK", 2, peak_heights, [prosody.CANDIDATE_COUNT], axis=1
    )
    peak_lags = peak_offsets + lags[1:-1].astype(np.float32)
    return peak_lags.apply("GatherElements", top_indices, axis=1), correlations


def _select_pitch_candidates(
    periods: Value, correlations: Value, is_speech: Value
) -> tuple[Value, Value]:
    def select_best(scores: Value) -> tuple[Value, Value]:
        indices = scores.apply("ArgMax", axis=1)
        return (
            periods.apply("GatherElements", indices, axis=1),
            correlations.apply("GatherElements", indices, axis=1),
        )

    scores = correlations - prosody.OCTAVE_COST * periods.log(2)
    period, correlation = select_best(scores)
    is_voiced = is_speech & (correlation > prosody.VOICING_THRESHOLD)
    distance_octaves = (periods / _compute_masked_median(period, is_voiced)).log(2).apply("Abs")
    excess_octaves = (distance_octaves - prosody.OUTLIER_TOLERANCE_OCTAVES).maximum(0.0)
    return select_best(scores - prosody.OUTLIER_COST * excess_octaves * is_voiced.to_float().max())


def _compute_masked_median(track: Value, mask: Value) -> Value:
    """Return the median where `mask` is true, or _EXCLUDED_VALUE if it never is."""
    candidates = mask.apply("Where", track, _EXCLUDED_VALUE)
    sorted_values, _ = track.graph.add_multi_output_node(
        "TopK", 2, candidates, track.get_length(), axis=0, largest=0
    )
    value_count = mask.to_integer().apply("ReduceSum").reshape([1]).maximum(1)
    return sorted_values.apply("Gather", (value_count - [1, 0]) // 2).mean(0)


def _compute_jitter(period: Value, voiced: Value) -> Value:
    jitter = (period[1:-1] - (period[:-2] + period[2:]) / 2.0).apply("Abs") / period[1:-1]
    is_stable = voiced[:-2] & voiced[1:-1] & voiced[2:] & (jitter < prosody.MAX_JITTER)
    stable_jitter = is_stable.apply("Where", jitter, 0.0)
    return stable_jitter.apply("Pad", [1, 0, 1, 0])[: period.get_length()]
