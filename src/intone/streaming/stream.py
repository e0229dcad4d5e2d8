"""The Stream class: buffers live audio and schedules provisional and final events."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from intone.audio import (
    SAMPLE_RATE,
    ArrayResampler,
    PcmFormat,
    Samples,
    to_channels_first,
    to_raw_bytes,
)
from intone.audio.samples import check_sample_values
from intone.errors import AudioError, UsageError
from intone.streaming.events import EventBuilder, StreamEvent
from intone.utils.validation import check_iterable, check_number
from intone.vad.multichannel import ChannelSegmenter
from intone.vad.utterance import Utterance

_UPDATE_INTERVAL_SAMPLES = SAMPLE_RATE // 2  # between provisional events


def check_rescore_seconds(rescore_seconds: float) -> None:
    """Raise UsageError if `rescore_seconds` is below the interval between provisional events."""
    check_number(rescore_seconds=rescore_seconds)
    min_seconds = _UPDATE_INTERVAL_SAMPLES / SAMPLE_RATE
    if not rescore_seconds >= min_seconds:
        raise UsageError(f"rescore_seconds must be at least {min_seconds}, not {rescore_seconds}")


class Stream:
    """Incremental prediction on live audio; create one with `Recognizer.stream`.

    It emits provisional events during speech, and a final event at each endpoint. It is not
    thread-safe.

    Per-call overhead dominates every stage, so chunks are buffered until they could produce an
    event. The buffering adds no latency.
    """

    def __init__(
        self,
        pcm_format: PcmFormat,
        segmenter_factory: Callable[[], ChannelSegmenter],
        event_builder_factory: Callable[[], EventBuilder],
    ) -> None:
        self._pcm_format = pcm_format
        self._frame_bytes = pcm_format.frame_bytes
        self._segmenter_factory = segmenter_factory
        self._event_builder_factory = event_builder_factory
        self.reset()

    def reset(self) -> None:
        """Discard unfinished speech, and restart timestamps and event IDs from 0."""
        self._resampler = ArrayResampler(self._pcm_format.sample_rate, self._pcm_format.channels)
        self._segmenter = self._segmenter_factory()
        self._event_builder = self._event_builder_factory()
        self._buffered_bytes = bytearray()  # they follow the buffered chunks
        self._buffered_chunks: list[Samples] = []
        self._bytes_to_wait = self._frame_bytes

    @property
    def bytes_to_wait(self) -> int:
        """The fewest new bytes that could produce an event; `push` only buffers fewer."""
        return self._bytes_to_wait

    def push(self, chunk: ArrayLike | bytes) -> list[StreamEvent]:
        """Add audio to the stream.

        Args:
            chunk: An array of samples, or bytes in the stream's encoding, of any length.

        Returns:
            The events that the chunk completes, in order; often none.

        Raises:
            AudioError: If `chunk` has invalid samples or the wrong channel count. The stream
                remains usable.
        """
        content = chunk if isinstance(chunk, bytes) else to_raw_bytes(chunk)
        if content is None:
            self._buffer_array(chunk)
        else:
            if self._pcm_format.encoding == "f32le":  # any bytes are valid in the other encodings
                self._check_float_bytes(content)
            self._buffered_bytes += content
            self._bytes_to_wait -= len(content)
        if self._bytes_to_wait > 0:
            return []
        return self._process_blocks(self._drain_buffer())

    def end_turn(self) -> list[StreamEvent]:
        """Finalize any open segment without waiting for a pause. The stream remains usable.

        An episode continues across turns; `close` ends it.

        Returns:
            The remaining events, in order.
        """
        events = self._process_blocks(self._drain_buffer() + self._resampler.flush())
        events += self._finalize_utterances(self._segmenter.flush())
        events += self._event_builder.end_turn()
        self._wait_for_frames(1)
        return events

    def close(self) -> list[StreamEvent]:
        """End the turn and every open episode. Call it at the end of the audio.

        Returns:
            The remaining events, in order. Without `alert`, they are those of `end_turn`.
        """
        return self.end_turn() + self._event_builder.advance_time(lambda _: math.inf)

    def run(self, chunks: Iterable[ArrayLike | bytes]) -> Iterator[StreamEvent]:
        """Push every chunk, then call `close`.

        Args:
            chunks: Arrays or bytes, as for `push`.

        Yields:
            Each event, as soon as it is complete.

        Raises:
            AudioError: As for `push`.
        """
        check_iterable(chunks=chunks)
        for chunk in chunks:
            yield from self.push(chunk)
        yield from self.close()

    def _check_float_bytes(self, content: bytes) -> None:
        complete_length = len(self._buffered_bytes) // self._frame_bytes * self._frame_bytes
        samples, _ = self._pcm_format.decode(
            bytes(self._buffered_bytes[complete_length:]) + content
        )
        check_sample_values(samples)

    def _buffer_array(self, chunk: ArrayLike) -> None:
        channel_count = self._pcm_format.channels
        samples = to_channels_first(chunk, channel_count)
        if not samples.size:
            return
        if len(samples) != channel_count:
            raise AudioError(
                f"the stream was opened with channels={channel_count}, but a chunk has "
                f"{len(samples)}"
            )
        check_sample_values(samples)
        self._decode_buffered_bytes()
        self._buffered_chunks.append(samples.copy())  # the caller may reuse its buffer
        self._bytes_to_wait -= samples.shape[1] * self._frame_bytes

    def _decode_buffered_bytes(self) -> None:
        if len(self._buffered_bytes) >= self._frame_bytes:
            samples, partial_frame = self._pcm_format.decode(bytes(self._buffered_bytes))
            self._buffered_chunks.append(samples)
            self._buffered_bytes = bytearray(partial_frame)

    def _wait_for_frames(self, frame_count: int) -> None:
        self._bytes_to_wait = frame_count * self._frame_bytes - len(self._buffered_bytes)

    def _drain_buffer(self) -> list[Samples]:
        """Empty the buffer, and return its audio resampled to SAMPLE_RATE."""
        self._decode_buffered_bytes()
        chunks, self._buffered_chunks = self._buffered_chunks, []
        if len(chunks) > 1:
            chunks = [np.concatenate(chunks, axis=1)]
        if self._pcm_format.sample_rate == SAMPLE_RATE or not chunks:
            return chunks
        return self._resampler.push(chunks[0])

    def _process_blocks(self, blocks: list[Samples]) -> list[StreamEvent]:
        events = []
        for block in blocks:
            while block.size:
                update_index = self._count_samples_until_update()
                events += self._finalize_utterances(self._segmenter.push(block[:, :update_index]))
                if block.shape[1] >= update_index:
                    for utterance in self._segmenter.iter_partial_utterances():
                        events.append(self._event_builder.process_partial_utterance(utterance))
                    events += self._event_builder.advance_time(self._segmenter.get_next_start)
                block = block[:, update_index:]
        samples_to_wait = min(
            self._count_samples_until_update(), self._segmenter.count_samples_until_endpoint()
        )
        input_rate = self._pcm_format.sample_rate
        self._wait_for_frames(math.ceil(samples_to_wait * input_rate / SAMPLE_RATE))
        return events

    def _count_samples_until_update(self) -> int:
        # Updates are on a fixed grid, so provisional events are independent of the chunking.
        return _UPDATE_INTERVAL_SAMPLES - self._segmenter.position % _UPDATE_INTERVAL_SAMPLES

    def _finalize_utterances(self, utterances: list[Utterance]) -> list[StreamEvent]:
        return [
            event
            for utterance in utterances
            for event in self._event_builder.process_complete_utterance(utterance)
        ]
