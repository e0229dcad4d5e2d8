"""The ONNX counterpart of `intone.vad.segmenter`, except that long utterances are not split."""

from intone.audio import SAMPLE_RATE
from intone.features.spectral import get_hann_window, get_slaney_filterbank
from intone.features.vad import (
    VAD_BAND_COUNT,
    VAD_HOP_SAMPLES,
    VAD_OVERLAP_SAMPLES,
    VAD_WINDOW_SAMPLES,
)
from intone.inference.export.graph import Operand, Value, concatenate
from intone.inference.export.operators import load_standard_graph
from intone.inference.export.spectral import compute_power_spectrum, frame_signal
from intone.vad import segmenter
from intone.vad.model import BUNDLED_VAD_PATH, load_bundled_vad
from intone.vad.segmenter import MIN_SILENCE_FRAMES


def find_utterance_bounds(samples: Value) -> tuple[Value, Value]:
    """Return the start and end index of each utterance; if there is none, those of `samples`."""
    origin = (samples.apply("Abs") > 0.0).to_float().apply("ArgMax")
    probability, delayed_probability = _compute_probabilities(samples[origin:])
    is_speech = probability >= segmenter.SPEECH_THRESHOLD
    speech_frames = is_speech.apply("NonZero").reshape([-1])
    # The sentinels are further than any pause from the first and the last speech frame.
    neighbors = concatenate([speech_frames[:1] - 2**30, speech_frames, speech_frames[-1:] + 2**30])
    is_pause = neighbors[1:] - neighbors[:-1] > MIN_SILENCE_FRAMES
    first_frames = speech_frames.apply("Compress", is_pause[:-1])
    last_frames = speech_frames.apply("Compress", is_pause[1:])

    def sum_between(values: Value, starts: Value, ends: Value) -> Value:
        prefix_sums = values.apply("CumSum", 0).pad(1, 0)
        ends = ends.minimum(values.get_length())
        return prefix_sums.apply("Gather", ends) - prefix_sums.apply("Gather", starts)

    speech_flags = is_speech.to_float()
    lag = segmenter.DELAYED_OUTPUT_LAG_FRAMES
    delayed_range = first_frames + 1, last_frames + (MIN_SILENCE_FRAMES + 1)
    is_confident = delayed_probability >= segmenter.HIGH_CONFIDENCE_THRESHOLD
    confident_counts = sum_between(is_confident.to_float(), *delayed_range)
    delayed_sums = sum_between(
        delayed_probability * speech_flags.pad(lag, 0)[:-lag], *delayed_range
    )
    speech_counts = sum_between(speech_flags, first_frames, last_frames + 1)
    min_sums = segmenter.MIN_MEAN_PROBABILITY * speech_counts.maximum(
        float(segmenter.MIN_AVERAGING_FRAMES)
    )
    is_accepted = (confident_counts >= float(segmenter.MIN_HIGH_CONFIDENCE_FRAMES)) | (
        delayed_sums >= min_sums
    )

    starts = origin + (first_frames - segmenter.PRE_PAD_FRAMES).maximum(0) * VAD_HOP_SAMPLES
    ends = origin + (last_frames + (1 + segmenter.POST_PAD_FRAMES)) * VAD_HOP_SAMPLES
    has_no_speech = is_accepted.to_float().pad(0, 1).max().reshape([1]) < 1.0
    is_selected = concatenate([is_accepted, has_no_speech])
    return (
        starts.pad(0, 1).apply("Compress", is_selected),
        concatenate([ends, samples.get_length()]).apply("Compress", is_selected),
    )


def extract_utterance(
    samples: Value, start: Value, end: Value, margin_seconds: float
) -> tuple[Value, Value]:
    """Return the samples with their margins and without digital silence, and the speech length."""
    magnitude = samples[start:end].apply("Abs")
    silence_threshold = magnitude.max() * segmenter.DIGITAL_SILENCE_RATIO
    speech_start, speech_end = _find_true_range(magnitude > silence_threshold, start)
    max_margin = round(segmenter.MAX_MARGIN_SECONDS * SAMPLE_RATE)
    window_start = (start - max_margin).maximum(0)
    is_audible = samples[window_start : end + max_margin].apply("Abs") > silence_threshold
    context_start, context_end = _find_true_range(is_audible, window_start)
    margin = round(margin_seconds * SAMPLE_RATE)
    padded = samples[
        context_start.maximum(speech_start - margin) : context_end.minimum(speech_end + margin)
    ]
    return padded, speech_end - speech_start


def _find_true_range(mask: Value, offset: Value) -> tuple[Value, Value]:
    """Return the half-open range of the true values plus `offset`; if none is, the whole range."""
    flags = mask.to_float()
    return offset + flags.apply("ArgMax"), offset + flags.apply("ArgMax", select_last_index=1) + 1


def _compute_probabilities(samples: Value) -> tuple[Value, Value]:
    """Return the low-latency and the delayed output of the VAD, each of shape (frames,)."""
    model = load_bundled_vad()
    silence_length = (model.delay_frames + MIN_SILENCE_FRAMES) * VAD_HOP_SAMPLES
    last_frame_padding = (0 - samples.get_length()) % VAD_HOP_SAMPLES
    padded = samples.pad(VAD_OVERLAP_SAMPLES, last_frame_padding + silence_length)
    frames = frame_signal(padded, VAD_WINDOW_SAMPLES, VAD_HOP_SAMPLES)
    window = get_hann_window(VAD_WINDOW_SAMPLES)
    power = compute_power_spectrum(frames - frames.mean(1), window, VAD_WINDOW_SAMPLES)
    mel_power = power @ get_slaney_filterbank(VAD_BAND_COUNT, VAD_WINDOW_SAMPLES, unit_area=True)
    state = model.initial_state
    features = mel_power.apply("Pad", [len(state.mel_power), 0, 0, 0])[None, :]
    inputs: dict[str, Operand] = {"features": features, "state": state.hidden}
    outputs = samples.graph.inline_graph(load_standard_graph(BUNDLED_VAD_PATH), inputs)
    probabilities = outputs["logits"].apply("Sigmoid")[model.delay_frames :]
    return probabilities[:, :1].reshape([-1]), probabilities[:, 1:].reshape([-1])
