"""Endpointing: splits a mono stream into utterances at pauses, in bounded memory."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from intone.audio import SAMPLE_RATE, Samples
from intone.audio.samples import compute_peak
from intone.features.vad import VAD_HOP_SAMPLES
from intone.utils.arrays import Matrix
from intone.vad.model import BUNDLED_VAD_PATH, StreamingVad, VadModel, load_bundled_vad
from intone.vad.utterance import Utterance

# One VAD frame is 20 ms.
_FRAMES_PER_SECOND = SAMPLE_RATE // VAD_HOP_SAMPLES
MIN_SILENCE_FRAMES = 18  # a pause of this length ends an utterance
MAX_SPEECH_FRAMES = 400  # longer speech is split at an energy minimum
PRE_PAD_FRAMES = 4  # included before the first speech frame
POST_PAD_FRAMES = 4  # included after the last speech frame
# Non-speech context kept on each side for the scorer. Any more would add streaming latency.
_MARGIN_FRAMES = MIN_SILENCE_FRAMES - POST_PAD_FRAMES
MAX_MARGIN_SECONDS = _MARGIN_FRAMES * VAD_HOP_SAMPLES / SAMPLE_RATE

# A low threshold on the low-latency output finds the boundaries. The delayed output then accepts
# the utterance if it has enough high-confidence frames or, as for a single word, a high mean.
SPEECH_THRESHOLD = 0.4
HIGH_CONFIDENCE_THRESHOLD = 0.99
MIN_HIGH_CONFIDENCE_FRAMES = 6
MIN_MEAN_PROBABILITY = 0.7  # about the highest that keeps 99% of the validation conversations
MIN_AVERAGING_FRAMES = 8  # lower bound on the denominator of that mean
DELAYED_OUTPUT_LAG_FRAMES = 14  # lag of the delayed output behind the low-latency output
DIGITAL_SILENCE_RATIO = 1e-5  # relative to an utterance's peak amplitude


@dataclass
class _SpeechStatistics:
    """VAD statistics of the current utterance."""

    speech_frame_count: int = 0
    high_confidence_frame_count: int = 0
    delayed_probability_sum: float = 0.0  # over the speech frames

    @property
    def is_high_confidence(self) -> bool:
        return self.high_confidence_frame_count >= MIN_HIGH_CONFIDENCE_FRAMES

    @property
    def is_accepted(self) -> bool:
        min_sum = MIN_MEAN_PROBABILITY * max(self.speech_frame_count, MIN_AVERAGING_FRAMES)
        return self.is_high_confidence or self.delayed_probability_sum >= min_sum


class SpeechSegmenter:
    """Streaming endpointer for 16 kHz mono audio, whose output is independent of the chunk sizes.

    Args:
        vad_model: Defaults to the bundled network.
        origin: Sample index, in the recording, of the first sample that will be pushed.
        detect_speech: If False, all audio counts as speech and is split only by length.
        live: Return each utterance as early as possible. If False, the VAD runs in batches and an
            utterance may be returned several seconds after its end.
    """

    def __init__(
        self,
        vad_model: VadModel | None = None,
        *,
        origin: int = 0,
        detect_speech: bool = True,
        live: bool = False,
    ) -> None:
        self._vad: StreamingVad | None = None
        if detect_speech:
            self._vad = StreamingVad(vad_model or load_bundled_vad(), live=live)
        self._origin = origin  # sample index of frame 0
        self._buffer = np.zeros(0, np.float32)
        self._buffer_start = 0  # in samples after the origin
        self._next_frame = 0
        self._first_speech_frame: int | None = None  # None between utterances
        self._last_speech_frame = 0
        self._last_split_frame = 0  # no later utterance may start before this
        self._statistics = _SpeechStatistics()
        self._recent_decisions = deque(
            [False] * DELAYED_OUTPUT_LAG_FRAMES, maxlen=DELAYED_OUTPUT_LAG_FRAMES
        )

    def push(self, samples: Samples) -> list[Utterance]:
        """Add a chunk of any size and return the utterances that it completes."""
        if self._buffer_end == 0:
            # Frame 0 starts at the first nonzero sample, so leading zeros cannot shift the grid.
            leading_zero_count, _ = _find_audible_range(samples, 0)
            self._origin += leading_zero_count
            samples = samples[leading_zero_count:]
        self._buffer = np.concatenate([self._buffer, samples])
        if self._vad:
            if self._statistics.is_high_confidence and self.count_samples_until_endpoint() > 1:
                # The utterance continues whatever these samples hold, and each VAD call is costly.
                self._vad.buffer_samples(samples)
                return []
            return self._process_frames(self._vad.push(samples))
        frame_count = self._buffer_end // VAD_HOP_SAMPLES - self._next_frame
        return self._process_frames(np.ones((frame_count, 2), np.float32))

    def flush(self) -> list[Utterance]:
        """End the stream and return the remaining utterances."""
        if self._vad:
            probabilities = self._vad.flush(MIN_SILENCE_FRAMES)
        else:
            incomplete_frame_count = 1 if self._buffer_end % VAD_HOP_SAMPLES else 0
            probabilities = np.ones((incomplete_frame_count, 2), np.float32)
        return self._process_frames(probabilities) + self._end_utterance()

    def get_partial_utterance(self) -> Utterance | None:
        """Return the unfinished utterance, or None if there is no high-confidence one.

        It extends to the latest frame, so it may include the start of a pause.
        """
        if self._first_speech_frame is None or not self._statistics.is_high_confidence:
            return None
        end_frame = self._buffer_end // VAD_HOP_SAMPLES
        return self._extract_utterance(self._first_speech_frame - PRE_PAD_FRAMES, end_frame)

    def get_next_start_sample(self) -> int:
        """Return a lower bound on the sample index at which the next returned utterance starts."""
        return self._origin + self._earliest_start_frame * VAD_HOP_SAMPLES

    def count_samples_until_endpoint(self) -> int:
        """Return a lower bound on the samples to push before another utterance can end."""
        if self._first_speech_frame is None:
            endpoint_frame = self._next_frame + MIN_SILENCE_FRAMES
        else:
            endpoint_frame = min(
                self._last_speech_frame + MIN_SILENCE_FRAMES,
                self._first_speech_frame + MAX_SPEECH_FRAMES,
            )
        if self._vad:
            endpoint_frame += self._vad.delay_frames
        return max(1, (endpoint_frame + 1) * VAD_HOP_SAMPLES - self._buffer_end)

    @property
    def _buffer_end(self) -> int:
        return self._buffer_start + len(self._buffer)

    @property
    def _earliest_start_frame(self) -> int:
        first_frame = self._first_speech_frame
        return (self._next_frame if first_frame is None else first_frame) - PRE_PAD_FRAMES

    @property
    def _padded_end_frame(self) -> int:
        return self._last_speech_frame + 1 + POST_PAD_FRAMES

    def _process_frames(self, probabilities: Matrix) -> list[Utterance]:
        utterances = []
        for frame, (probability, delayed_probability) in enumerate(
            probabilities.tolist(), self._next_frame
        ):
            if self._first_speech_frame is not None:
                self._record_delayed_probability(delayed_probability)
            is_speech = probability >= SPEECH_THRESHOLD
            self._recent_decisions.append(is_speech)
            if is_speech:
                if self._first_speech_frame is None:
                    self._first_speech_frame = frame
                self._last_speech_frame = frame
                self._statistics.speech_frame_count += 1
                if frame - self._first_speech_frame >= MAX_SPEECH_FRAMES:
                    utterances += self._split_long_utterance(self._first_speech_frame)
            elif (
                self._first_speech_frame is not None
                and frame - self._last_speech_frame >= MIN_SILENCE_FRAMES
            ):
                utterances += self._end_utterance()
        self._next_frame += len(probabilities)
        self._trim_buffer()
        return utterances

    def _record_delayed_probability(self, probability: float) -> None:
        if probability >= HIGH_CONFIDENCE_THRESHOLD:
            self._statistics.high_confidence_frame_count += 1
        if self._recent_decisions[0]:  # the frame that the delayed output refers to
            self._statistics.delayed_probability_sum += probability

    def _trim_buffer(self) -> None:
        """Discard the audio that no future utterance or margin can include."""
        new_start = (self._earliest_start_frame - _MARGIN_FRAMES) * VAD_HOP_SAMPLES
        if new_start > self._buffer_start:
            self._buffer = self._buffer[new_start - self._buffer_start :]
            self._buffer_start = new_start

    def _end_utterance(self) -> list[Utterance]:
        utterance = None
        if self._first_speech_frame is not None and self._statistics.is_accepted:
            utterance = self._extract_utterance(
                self._first_speech_frame - PRE_PAD_FRAMES, self._padded_end_frame, _MARGIN_FRAMES
            )
        self._first_speech_frame = None
        self._statistics = _SpeechStatistics()
        return [utterance] if utterance else []

    def _split_long_utterance(self, first_frame: int) -> list[Utterance]:
        """Split at the energy minimum of the second half, leaving at least 1 s after the split."""
        search_start = first_frame + MAX_SPEECH_FRAMES // 2
        search_end = first_frame + MAX_SPEECH_FRAMES - _FRAMES_PER_SECOND
        log_energy = compute_log_energy(self._get_samples(search_start, search_end))
        split_frame = search_start + int(np.argmin(log_energy))
        utterance = None
        if self._statistics.is_accepted:
            utterance = self._extract_utterance(first_frame - PRE_PAD_FRAMES, split_frame)
        self._first_speech_frame = split_frame
        self._last_split_frame = split_frame
        return [utterance] if utterance else []

    def _get_samples(self, start_frame: int, end_frame: int) -> Samples:
        start = start_frame * VAD_HOP_SAMPLES - self._buffer_start
        end = end_frame * VAD_HOP_SAMPLES - self._buffer_start
        return self._buffer[start:end]

    def _extract_utterance(
        self, start_frame: int, end_frame: int, trailing_context_frames: int = 0
    ) -> Utterance | None:
        """Build an utterance with digital silence trimmed, or return None if it is all zeros."""
        start_frame = max(start_frame, self._last_split_frame)
        speech = self._get_samples(start_frame, end_frame)
        silence_threshold = DIGITAL_SILENCE_RATIO * compute_peak(speech)
        if not silence_threshold:
            return None
        window_start_frame = max(start_frame - _MARGIN_FRAMES, self._last_split_frame)
        window = self._get_samples(window_start_frame, end_frame + trailing_context_frames)

        # All four indices are relative to `window`.
        context_start, context_end = _find_audible_range(window, silence_threshold)
        speech_start, speech_end = _find_audible_range(speech, silence_threshold)
        speech_offset = (start_frame - window_start_frame) * VAD_HOP_SAMPLES
        speech_start += speech_offset
        speech_end += speech_offset

        first_sample = self._origin + window_start_frame * VAD_HOP_SAMPLES + speech_start
        return Utterance(
            first_sample / SAMPLE_RATE,
            (first_sample + speech_end - speech_start) / SAMPLE_RATE,
            window[speech_start:speech_end],
            leading_context=window[context_start:speech_start],
            trailing_context=window[speech_end:context_end],
        )


def _find_audible_range(samples: Samples, threshold: float) -> tuple[int, int]:
    """Return the range that covers all magnitudes above `threshold`, or an empty one at the end."""
    if len(samples) and abs(samples[0]) > threshold and abs(samples[-1]) > threshold:
        return 0, len(samples)
    mask = np.abs(samples) > threshold
    if not mask.any():
        return len(mask), len(mask)
    return int(mask.argmax()), len(mask) - int(mask[::-1].argmax())


def compute_log_energy(samples: Samples) -> Matrix:
    """Return the log10 energy around the start of each VAD frame, as (frames,).

    The window is 120 ms long, so that the closure of a stop consonant is not a minimum.
    """
    complete_length = len(samples) // VAD_HOP_SAMPLES * VAD_HOP_SAMPLES
    frame_power = samples[:complete_length].reshape(-1, VAD_HOP_SAMPLES).var(axis=1)
    window_energy = np.convolve(np.pad(frame_power, (3, 2), "edge"), np.ones(6), "valid")
    return np.log10(window_energy + 1e-20)


def find_utterances(samples: Samples, vad_model: VadModel | None = None) -> list[Utterance]:
    """Return the utterances of a complete 16 kHz mono signal."""
    segmenter = SpeechSegmenter(vad_model)
    return segmenter.push(samples) + segmenter.flush()


def find_speech_spans(samples: Samples, margin_seconds: float = 0) -> list[tuple[int, int]]:
    """Find the parts of a clip that `predict` would score.

    Args:
        samples: 16 kHz mono audio.
        margin_seconds: Non-speech context to include on each side, up to MAX_MARGIN_SECONDS.

    Returns:
        Sorted, non-overlapping (start, end) sample indices.
    """
    spans = []
    previous_end = 0
    for utterance in find_utterances(samples):
        extended = utterance.add_margins(margin_seconds)
        end = extended.first_sample + len(extended.samples)
        spans.append((max(extended.first_sample, previous_end), end))
        previous_end = end
    return spans


def get_segmenter_fingerprint() -> bytes:
    """Return the VAD weights and thresholds as bytes, for cache keys of trimmed audio."""
    boundary_parameters = (
        MIN_SILENCE_FRAMES,
        MAX_SPEECH_FRAMES,
        PRE_PAD_FRAMES,
        POST_PAD_FRAMES,
        SPEECH_THRESHOLD,
    )
    acceptance_parameters = (
        HIGH_CONFIDENCE_THRESHOLD,
        MIN_HIGH_CONFIDENCE_FRAMES,
        MIN_MEAN_PROBABILITY,
        MIN_AVERAGING_FRAMES,
    )
    parameters = repr((boundary_parameters, acceptance_parameters))
    return parameters.encode() + BUNDLED_VAD_PATH.read_bytes()
