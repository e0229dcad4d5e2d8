"""Pitch, loudness and voice quality, as frame-level features and as clip-level statistics."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from intone.audio import SAMPLE_RATE, Samples
from intone.features.spectral import frame_signal, pad_to_length
from intone.utils.arrays import Matrix

FEATURE_COUNT = 8  # columns of `compute_frame_features`
# These are column names in the output of `intone features`.
MEASURE_NAMES = (
    "voiced_share",
    "pitch_hz",
    "pitch_range_semitones",
    "loudness_db",
    "loudness_range_db",
    "hnr_db",
    "jitter_percent",
    "shimmer_db",
    "teager_db",
)

HOP_SAMPLES = 160  # 10 ms
FRAME_SAMPLES = 640  # 40 ms: two periods of the lowest pitch
FFT_SIZE = 1024
_BATCH_FRAMES = 2048  # bounds the memory of the analysis
POWER_WINDOW = (np.hanning(FRAME_SAMPLES) / np.hanning(FRAME_SAMPLES).sum()).astype(np.float32)

MIN_PERIOD_SAMPLES = SAMPLE_RATE // 600
MAX_PERIOD_SAMPLES = SAMPLE_RATE // 55
CANDIDATE_COUNT = 12
# Subtracted from the correlation per octave of period, since twice the period correlates equally.
OCTAVE_COST = 0.04
OUTLIER_COST = 0.3  # per octave from the clip's median pitch, beyond the tolerance
OUTLIER_TOLERANCE_OCTAVES = 0.5
VOICING_THRESHOLD = 0.6  # normalized autocorrelation
DYNAMIC_RANGE_DB = 35  # frames further below the loudest are not speech
MAX_JITTER = 0.1  # a larger relative deviation is a pitch jump or a tracking error
REFERENCE_PITCH_HZ = 200


@dataclass(frozen=True)
class Contours:
    """Prosody tracks of shape (frames,), with a 10 ms hop.

    Attributes:
        voiced: Boolean voicing decision.
        pitch_hz: Fundamental frequency. Valid only where `voiced` is True.
        hnr_db: Harmonics-to-noise ratio. Valid only where `voiced` is True.
        loudness_db: Power relative to full scale.
        teager_db: Teager energy relative to power. High for pressed or bright phonation.
    """

    voiced: np.ndarray
    pitch_hz: Matrix
    hnr_db: Matrix
    loudness_db: Matrix
    teager_db: Matrix


class _FrameAnalysis(NamedTuple):
    periods: Matrix  # (frames, candidates), in samples
    correlations: Matrix  # (frames, candidates)
    power: Matrix  # (frames,)
    teager_energy: Matrix  # (frames,)


def compute_contours(samples: Samples) -> Contours:
    """Track pitch by normalized autocorrelation, with voicing, HNR, loudness and Teager energy.

    Args:
        samples: One clip or utterance, as 16 kHz mono audio.
    """
    padded = np.pad(pad_to_length(samples, HOP_SAMPLES), FRAME_SAMPLES // 2)
    frames = frame_signal(padded, FRAME_SAMPLES, HOP_SAMPLES)[:-1]
    batches = [
        _analyze_frames(frames[start : start + _BATCH_FRAMES])
        for start in range(0, len(frames), _BATCH_FRAMES)
    ]
    periods = np.concatenate([batch.periods for batch in batches])
    correlations = np.concatenate([batch.correlations for batch in batches])
    power = np.concatenate([batch.power for batch in batches])
    teager_energy = np.concatenate([batch.teager_energy for batch in batches])

    loudness_db = 10 * np.log10(power + 1e-20)
    is_speech = loudness_db > loudness_db.max() - DYNAMIC_RANGE_DB
    period, correlation = _select_pitch_candidates(periods, correlations, is_speech)
    correlation = correlation.clip(1e-3, 1 - 1e-4)
    return Contours(
        voiced=is_speech & (correlation > VOICING_THRESHOLD),
        pitch_hz=np.float32(SAMPLE_RATE) / period,
        hnr_db=10 * np.log10(correlation / (1 - correlation)),
        loudness_db=loudness_db,
        teager_db=10 * np.log10((teager_energy + 1e-24) / (power + 1e-20)),
    )


def compute_frame_features(samples: Samples) -> Matrix:
    """Return prosody features for a network, as (frames, FEATURE_COUNT), of about unit scale.

    The columns are voicing, pitch, pitch relative to the median, pitch slope, jitter, HNR,
    loudness and Teager energy. Those from pitch to HNR are 0 in unvoiced frames.
    """
    contours = compute_contours(samples)
    semitones = 12 * np.log2(contours.pitch_hz / REFERENCE_PITCH_HZ)
    median_semitones = np.median(semitones[contours.voiced]) if contours.voiced.any() else 0
    pitch_slope = np.diff(semitones, prepend=semitones[0]).clip(-2, 2)
    jitter = np.zeros(len(semitones))
    jitter[1:-1] = np.nan_to_num(_compute_jitter(contours))
    voiced_only_columns = [
        semitones / 6,
        (semitones - median_semitones) / 3,
        pitch_slope,
        50 * jitter,
        contours.hnr_db / 10,
    ]
    columns = [
        contours.voiced,
        *(np.where(contours.voiced, column, 0) for column in voiced_only_columns),
        np.maximum(contours.loudness_db - contours.loudness_db.max(), -60) / 20 + 1,
        contours.teager_db / 10 + 1,
    ]
    return np.stack(columns, axis=1).astype(np.float32)


def compute_measures(utterance_contours: list[Contours]) -> dict[str, float | None]:
    """Compute summary statistics over the frames of all utterances.

    Returns:
        A value for each of MEASURE_NAMES, or None if there is too little voiced speech for it.
    """
    if not utterance_contours:
        return dict.fromkeys(MEASURE_NAMES)
    contours = _concatenate_contours(utterance_contours)
    voiced = contours.voiced
    is_speech = contours.loudness_db >= contours.loudness_db.max() - DYNAMIC_RANGE_DB
    speech_loudness_db = contours.loudness_db[is_speech]
    values = {
        "voiced_share": voiced.mean(),
        "loudness_db": 10 * np.log10(np.mean(10 ** (speech_loudness_db / 10))),
        "loudness_range_db": _compute_interdecile_range(speech_loudness_db),
    }
    jitter = _compute_jitter(contours)
    is_stable = ~np.isnan(jitter)
    if is_stable.any():
        voiced_pitch_hz = contours.pitch_hz[voiced]
        values |= {
            "pitch_hz": np.median(voiced_pitch_hz),
            "pitch_range_semitones": _compute_interdecile_range(12 * np.log2(voiced_pitch_hz)),
            "hnr_db": contours.hnr_db[voiced].mean(),
            "jitter_percent": 100 * jitter[is_stable].mean(),
            "shimmer_db": _compute_perturbation(contours.loudness_db)[is_stable].mean(),
            "teager_db": contours.teager_db[voiced].mean(),
        }
    return {name: float(values[name]) if name in values else None for name in MEASURE_NAMES}


def _analyze_frames(frames: Matrix) -> _FrameAnalysis:
    frames = frames - frames.mean(axis=1, keepdims=True)
    periods, correlations = _find_pitch_candidates(frames)
    center = frames[:, FRAME_SAMPLES // 2 - HOP_SAMPLES : FRAME_SAMPLES // 2 + HOP_SAMPLES]
    teager_energy = np.abs(np.square(center[:, 1:-1]) - center[:, :-2] * center[:, 2:])
    power = np.square(frames) @ POWER_WINDOW
    return _FrameAnalysis(periods, correlations, power, teager_energy.mean(axis=1))


def _find_pitch_candidates(frames: Matrix) -> tuple[Matrix, Matrix]:
    """Return the lags and heights of the highest autocorrelation peaks, as (frames, candidates)."""
    power_spectrum = np.abs(np.fft.rfft(frames, FFT_SIZE, norm="ortho")) ** 2
    autocorrelation = np.fft.irfft(power_spectrum, norm="ortho")
    lags = np.arange(MIN_PERIOD_SAMPLES - 1, MAX_PERIOD_SAMPLES + 2)

    # At each lag, a prefix of the frame overlaps a suffix: normalize by the energies of both.
    cumulative_energy = np.square(frames).cumsum(axis=1)
    total_energy = cumulative_energy[:, -1:]
    prefix_energy = cumulative_energy[:, FRAME_SAMPLES - 1 - lags]
    suffix_energy = total_energy - cumulative_energy[:, lags - 1]
    denominator = np.sqrt(prefix_energy) * np.sqrt(suffix_energy) + 1e-4 * total_energy + 1e-30
    correlation = autocorrelation[:, lags] * FFT_SIZE**0.5 / denominator

    # Parabolic interpolation of each local maximum.
    left = correlation[:, :-2]
    center = correlation[:, 1:-1]
    right = correlation[:, 2:]
    is_peak = (center > left) & (center >= right)
    curvature = np.minimum(2 * (left - 2 * center + right), -1e-9)
    peak_offsets = np.where(is_peak, (left - right) / curvature, 0)
    peak_heights = np.where(is_peak, center - (left - right) * peak_offsets / 4, 0)
    peak_lags = lags[1:-1].astype(np.float32) + peak_offsets

    top_indices = np.argpartition(peak_heights, -CANDIDATE_COUNT, axis=1)[:, -CANDIDATE_COUNT:]
    periods = np.take_along_axis(peak_lags, top_indices, axis=1)
    correlations = np.take_along_axis(peak_heights, top_indices, axis=1)
    return periods, correlations


def _select_pitch_candidates(
    periods: Matrix, correlations: Matrix, is_speech: np.ndarray
) -> tuple[Matrix, Matrix]:
    """Return each frame's best period and its correlation, penalizing outliers in a second pass."""
    frame_indices = np.arange(len(periods))
    scores = correlations - OCTAVE_COST * np.log2(periods)
    best_indices = scores.argmax(axis=1)
    is_voiced = is_speech & (correlations[frame_indices, best_indices] > VOICING_THRESHOLD)
    if is_voiced.any():
        median_period = np.median(periods[frame_indices, best_indices][is_voiced])
        distance_octaves = np.abs(np.log2(periods / median_period))
        penalties = OUTLIER_COST * np.maximum(distance_octaves - OUTLIER_TOLERANCE_OCTAVES, 0)
        best_indices = (scores - penalties).argmax(axis=1)
    return periods[frame_indices, best_indices], correlations[frame_indices, best_indices]


def _concatenate_contours(parts: list[Contours]) -> Contours:
    return Contours(
        voiced=np.concatenate([part.voiced for part in parts]),
        pitch_hz=np.concatenate([part.pitch_hz for part in parts]),
        hnr_db=np.concatenate([part.hnr_db for part in parts]),
        loudness_db=np.concatenate([part.loudness_db for part in parts]),
        teager_db=np.concatenate([part.teager_db for part in parts]),
    )


def _compute_jitter(contours: Contours) -> Matrix:
    """Return the relative period perturbation of each interior frame, or NaN if not stable."""
    periods = np.reciprocal(contours.pitch_hz)
    jitter = _compute_perturbation(periods) / periods[1:-1]
    voiced = contours.voiced
    is_stable = voiced[:-2] & voiced[1:-1] & voiced[2:] & (jitter < MAX_JITTER)
    return np.where(is_stable, jitter, np.nan)


def _compute_perturbation(values: Matrix) -> Matrix:
    """Return the absolute difference of each interior value from the mean of its two neighbors."""
    return np.abs(values[1:-1] - (values[:-2] + values[2:]) / 2)


def _compute_interdecile_range(values: Matrix) -> float:
    return float(np.ptp(np.percentile(values, [10, 90])))
