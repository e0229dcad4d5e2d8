"""The "auto" channel mode: separates different speech, mixes duplicates and drops crosstalk.

The decision is made per utterance, so a call may start with one announcement on both channels.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from intone.audio import SAMPLE_RATE, Block, Gap, Samples, downmix
from intone.features.vad import VAD_WINDOW_SAMPLES, compute_vad_features
from intone.results import Span
from intone.utils.arrays import Array
from intone.vad.multichannel import ChannelMode, ChannelSegmenter
from intone.vad.utterance import Utterance

_HISTORY_SAMPLES = 40 * SAMPLE_RATE  # more than the longest utterance plus the VAD's latency
_DUPLICATE_SIMILARITY = 0.5  # spectrogram correlation; unrelated speech is near 0
_CROSSTALK_ATTENUATION_DB = 10  # a duplicate that is this much quieter is crosstalk
_LEVEL_FRAME_SAMPLES = SAMPLE_RATE // 10
_MIN_SPECTROGRAM_SAMPLES = 4 * VAD_WINDOW_SAMPLES
_NEAR_IDENTICAL_SQUARED_COSINE = 0.8  # above this, the waveform correlation is conclusive
# Minimum ratio of single-channel to mixed speech duration for a result to keep its channels.
_MIN_SINGLE_CHANNEL_RATIO = 0.1


class CrosstalkSegmenter:
    """Segments each channel, then removes utterances that duplicate another channel's.

    Args:
        origin: Sample index, in the recording, of the first sample of the first block.
    """

    def __init__(self, origin: int = 0) -> None:
        self._segmenter = ChannelSegmenter("each", origin=origin)
        self._history: deque[tuple[int, Samples]] = deque()  # (start sample, multichannel block)

    def run(self, blocks: Iterable[Block]) -> Iterator[Utterance]:
        """Yield each utterance. Speech on several channels is mixed and has `channel` None."""
        for utterance in self._segmenter.run(self._record_history(blocks)):
            deduplicated = self._deduplicate_utterance(utterance)
            if deduplicated is not None:
                yield deduplicated

    def _record_history(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Pass `blocks` through, keeping the recent multichannel ones."""
        for block in blocks:
            block_start = self._segmenter.position
            while len(self._history) > 1:
                second_block_start, _ = self._history[1]
                if second_block_start >= block_start - _HISTORY_SAMPLES:
                    break
                self._history.popleft()
            if not isinstance(block, Gap) and len(block) > 1:
                self._history.append((block_start, block))
            yield block

    def _read_history(self, start: int, end: int) -> Samples | None:
        """Return (channels, end - start) samples, or None if any are mono or the layout changes."""
        slices = [
            block[:, max(start - block_start, 0) : max(end - block_start, 0)]
            for block_start, block in self._history
        ]
        chunks = [chunk for chunk in slices if chunk.size]
        is_complete = sum(chunk.shape[1] for chunk in chunks) >= end - start
        channel_counts = {len(chunk) for chunk in chunks}
        if not is_complete or len(channel_counts) > 1:
            return None
        return np.concatenate(chunks, axis=1)

    def _deduplicate_utterance(self, utterance: Utterance) -> Utterance | None:
        """Return `utterance`, its mix with its duplicates, or None if another one represents it."""
        channel = utterance.channel or 0
        speech_start = len(utterance.leading_context)
        speech_end = speech_start + len(utterance.samples)
        window_start = utterance.first_sample - speech_start
        window_end = window_start + speech_end + len(utterance.trailing_context)
        window = self._read_history(window_start, window_end)
        if window is None:
            return utterance

        level_differences_db = _compute_level_differences_db(window, channel)
        audible_channels = np.flatnonzero(level_differences_db < _CROSSTALK_ATTENUATION_DB)
        matching_channels = [
            other
            for other in audible_channels.tolist()
            if other == channel
            or _compute_similarity(window[channel], window[other]) > _DUPLICATE_SIMILARITY
        ]
        is_crosstalk = level_differences_db[matching_channels].min() < -_CROSSTALK_ATTENUATION_DB
        if is_crosstalk or matching_channels[0] != channel:  # the lowest index emits the mix
            return None
        if len(matching_channels) == 1:
            return utterance
        mixed = downmix(window[matching_channels])
        return replace(
            utterance,
            channel=None,
            samples=mixed[speech_start:speech_end],
            leading_context=mixed[:speech_start],
            trailing_context=mixed[speech_end:],
        )


def create_segmenter(
    channel_mode: ChannelMode, origin: int = 0
) -> CrosstalkSegmenter | ChannelSegmenter:
    """Return the offline segmenter for `channel_mode`, starting at sample index `origin`."""
    if channel_mode == "auto":
        return CrosstalkSegmenter(origin)
    return ChannelSegmenter(channel_mode, origin=origin)


def resolve_channel_assignment[S: Span](
    segments: Sequence[S], user_spans: Sequence[Span] | None
) -> list[S]:
    """Set `channel` to None unless at least two channels carry different speech.

    Args:
        segments: The segments of one recording, found in "auto" mode.
        user_spans: The user-supplied spans that `segment.id` indexes, if any. The decision is then
            made per span, and a span that specifies a channel keeps it.

    Returns:
        The segments, in the same order.
    """
    milliseconds_by_id: dict[int | None, Counter[int | None]] = defaultdict(Counter)
    for segment in segments:
        milliseconds_by_id[segment.id][segment.channel] += round(1000 * segment.duration)
    separated_ids: set[int | None] = {
        span_id for span_id, span in enumerate(user_spans or ()) if span.channel is not None
    }
    for span_id, milliseconds_by_channel in milliseconds_by_id.items():
        mixed_milliseconds = milliseconds_by_channel.pop(None, 0)
        if (
            len(milliseconds_by_channel) > 1
            and milliseconds_by_channel.total() >= _MIN_SINGLE_CHANNEL_RATIO * mixed_milliseconds
        ):
            separated_ids.add(span_id)
    return [
        segment if segment.id in separated_ids else replace(segment, channel=None)
        for segment in segments
    ]


def _compute_level_differences_db(window: Samples, reference_channel: int) -> Array:
    """Return the reference level minus each channel's, averaged with reference power as weight."""
    channel_count, sample_count = window.shape
    frame_count = max(1, sample_count // _LEVEL_FRAME_SAMPLES)
    complete_length = sample_count // frame_count * frame_count
    frames = window[:, :complete_length].reshape(channel_count, frame_count, -1)
    power = frames.var(axis=2) + 1e-20
    reference_power = power[reference_channel]
    log_ratios = np.log10(reference_power) - np.log10(power)
    return 10 * np.average(log_ratios, axis=1, weights=reference_power)


def _compute_similarity(first: Samples, second: Samples) -> float:
    """Return a correlation that ignores level, polarity, frequency response and small delays."""
    if len(first) < _MIN_SPECTROGRAM_SAMPLES or _is_near_identical(first, second):
        return abs(float(np.corrcoef(first, second)[0, 1]))
    spectrograms = [_compute_centered_log_mel(first), _compute_centered_log_mel(second)]
    norm_product = np.prod(np.linalg.norm(spectrograms, axis=1))
    return float(spectrograms[0] @ spectrograms[1] / (norm_product + 1e-9))


def _is_near_identical(first: Samples, second: Samples) -> bool:
    threshold = _NEAR_IDENTICAL_SQUARED_COSINE * (first @ first) * (second @ second)
    return bool((first @ second) ** 2 > threshold)


def _compute_centered_log_mel(samples: Samples) -> Array:
    """Return the flattened log-mel spectrogram, with band means and frame means removed."""
    mel_power = compute_vad_features(samples)
    log_mel = np.log(mel_power + 1e-3 * mel_power.mean(axis=0) + 1e-20)
    log_mel -= log_mel.mean(axis=0)
    return (log_mel - log_mel.mean(axis=1, keepdims=True)).ravel()
