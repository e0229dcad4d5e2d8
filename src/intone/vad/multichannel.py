"""Voice activity detection on a downmix, on one channel, or on each channel separately."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal, cast

import numpy as np

from intone.audio import SAMPLE_RATE, Block, Downmixer, Gap, Samples, select_channel
from intone.errors import UsageError
from intone.vad.segmenter import SpeechSegmenter
from intone.vad.utterance import Utterance

# "mix" downmixes, "each" segments every channel separately, and an integer selects one channel by
# its zero-based index. "auto" separates channels that carry different speech; see `crosstalk`.
ChannelMode = Literal["auto", "mix", "each"] | int

_MAX_INDEX_DIGITS = 3


def parse_channel_mode(channel: str | int) -> ChannelMode:
    """Parse the `channel` option, ignoring case and surrounding whitespace.

    Raises:
        UsageError: If `channel` is not "auto", "mix", "each" or a non-negative integer.
    """
    text = str(channel).strip().lower()
    if text.isdecimal() and len(text) <= _MAX_INDEX_DIGITS:
        return int(text)
    if text not in ("auto", "mix", "each"):
        raise UsageError(f"channel must be auto, mix, each or an index from 0, not {channel!r}")
    return cast("ChannelMode", text)


class ChannelSegmenter:
    """Streaming endpointer for 16 kHz audio with any number of channels.

    Args:
        channel_mode: See ChannelMode. In this class, "auto" is equivalent to "mix".
        origin: Sample index, in the recording, of the first sample that will be pushed.
        detect_speech: See SpeechSegmenter.
        live: See SpeechSegmenter.

    Attributes:
        position: Sample index of the next sample to be pushed.
    """

    def __init__(
        self,
        channel_mode: ChannelMode,
        *,
        origin: int = 0,
        detect_speech: bool = True,
        live: bool = False,
    ) -> None:
        self.position = origin
        self._channel_mode = channel_mode
        self._detect_speech = detect_speech
        self._live = live
        self._downmixer = Downmixer()
        self._segmenters: dict[int | None, SpeechSegmenter] = {}  # the key None is the downmix

    def run(self, blocks: Iterable[Block]) -> Iterator[Utterance]:
        """Push every block, then flush, yielding each utterance as it is completed."""
        for block in blocks:
            yield from self.push(block)
        yield from self.flush()

    def push(self, block: Block) -> list[Utterance]:
        """Add a block of any size and return the utterances that it completes.

        Args:
            block: Shape (channels, samples), or (samples,) for mono. A Gap ends every utterance.

        Raises:
            AudioError: If the selected channel index is out of range.
        """
        if isinstance(block, Gap):
            utterances = self.flush()
            self.position += block.sample_count
            return utterances
        signals = self._select_signals(np.atleast_2d(block))
        utterances = self._close_channels(self._segmenters.keys() - signals.keys())
        for channel, samples in signals.items():
            if channel not in self._segmenters:
                self._segmenters[channel] = SpeechSegmenter(
                    origin=self.position, detect_speech=self._detect_speech, live=self._live
                )
            for utterance in self._segmenters[channel].push(samples):
                utterances.append(replace(utterance, channel=channel))
        self.position += block.shape[-1]
        return utterances

    def flush(self) -> list[Utterance]:
        """End and return all unfinished utterances. Later audio continues from `position`."""
        utterances = []
        if None in self._segmenters:
            utterances = self._segmenters[None].push(self._downmixer.flush())
        return utterances + self._close_channels(set(self._segmenters))

    def iter_partial_utterances(self) -> Iterator[Utterance]:
        """Yield the unfinished utterance of each channel that has one."""
        for channel, segmenter in self._segmenters.items():
            if utterance := segmenter.get_partial_utterance():
                yield utterance if channel is None else replace(utterance, channel=channel)

    def get_next_start(self, channel: int | None) -> float:
        """Return a lower bound on the start of the next utterance of `channel`, in seconds."""
        segmenter = self._segmenters.get(channel)
        return (segmenter.get_next_start_sample() if segmenter else self.position) / SAMPLE_RATE

    def count_samples_until_endpoint(self) -> int:
        """Return a lower bound on the samples to push before another utterance can end."""
        sample_counts = [
            segmenter.count_samples_until_endpoint() for segmenter in self._segmenters.values()
        ]
        return max(1, min(sample_counts, default=0) - self._downmixer.buffered_sample_count)

    def _select_signals(self, block: Samples) -> dict[int | None, Samples]:
        """Return the mono signals to segment, keyed by channel index."""
        if not isinstance(self._channel_mode, str):
            return {self._channel_mode: select_channel(block, self._channel_mode)}
        if self._channel_mode == "each":
            return dict(enumerate(block))
        return {None: self._downmixer.push(block)}

    def _close_channels(self, channels: set[int | None]) -> list[Utterance]:
        """Flush and remove the segmenters of `channels`."""
        return [
            replace(utterance, channel=channel)
            for channel in sorted(channels, key=lambda channel: channel or 0)
            for utterance in self._segmenters.pop(channel).flush()
        ]
