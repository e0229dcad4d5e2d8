"""Conversion of decoded frames to 16 kHz blocks that follow the container's timestamps."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import av
import numpy as np

from intone.audio.blocks import BLOCK_SECONDS, Block, Gap
from intone.audio.resample import FrameFormat, FrameResampler, get_frame_format
from intone.audio.samples import SAMPLE_RATE, Samples

_BLOCK_SAMPLES = BLOCK_SECONDS * SAMPLE_RATE
_MAX_JITTER_SECONDS = 0.08  # timestamps are rounded, and those of a live recorder drift
_CLOCK_RESET_SECONDS = 1.0  # a backward jump of at least this much is a clock reset
_RESAMPLER_BATCH_SAMPLES = 2**17


def iter_aligned_blocks(
    frames: Iterable[av.AudioFrame], origin_seconds: float, max_gap_seconds: float
) -> Iterator[Block]:
    """Resample `frames` and group them into blocks, so that sample positions equal playback time.

    Args:
        frames: Decoded frames in presentation order.
        origin_seconds: The timestamp that corresponds to sample 0.
        max_gap_seconds: A longer forward jump between two frames is a clock reset, and is ignored.

    Yields:
        Arrays of shape (channels, samples). A forward jump in the timestamps becomes zeros or, if
        it is longer than one block, a Gap.
    """
    return _group_into_blocks(
        _resample_frames(_insert_gaps(frames, origin_seconds, max_gap_seconds))
    )


def _insert_gaps(
    frames: Iterable[av.AudioFrame], origin_seconds: float, max_gap_seconds: float
) -> Iterator[av.AudioFrame | Gap]:
    expected_time = origin_seconds
    for index, frame in enumerate(frames):
        frame_time = frame.time
        jump_seconds = 0 if frame_time is None else frame_time - expected_time
        if jump_seconds <= -_CLOCK_RESET_SECONDS or (index and jump_seconds > max_gap_seconds):
            expected_time += jump_seconds
        elif jump_seconds > _MAX_JITTER_SECONDS:
            yield Gap(frame.layout.nb_channels, round(jump_seconds * SAMPLE_RATE))
            expected_time += jump_seconds
        expected_time += frame.samples / frame.sample_rate
        yield frame


def _resample_frames(items: Iterable[av.AudioFrame | Gap]) -> Iterator[Block]:
    """Resample frames in batches: a frame lasts about 20 ms, and per-call overhead dominates."""
    resampler = FrameResampler()
    for _, same_format_items in groupby(items, _get_batch_key):
        fifo = av.AudioFifo()
        for item in same_format_items:
            if isinstance(item, Gap):
                yield from resampler.flush()
                yield _fill_short_gap(item)
                continue
            item.pts = None
            fifo.write(item)
            if fifo.samples >= _RESAMPLER_BATCH_SAMPLES:
                yield from _drain_fifo(fifo, resampler)
        yield from _drain_fifo(fifo, resampler)
    yield from resampler.flush()


def _get_batch_key(item: av.AudioFrame | Gap) -> FrameFormat | None:
    return None if isinstance(item, Gap) else get_frame_format(item)


def _drain_fifo(fifo: av.AudioFifo, resampler: FrameResampler) -> list[Samples]:
    frame = fifo.read()
    return [] if frame is None else resampler.push(frame)


def _fill_short_gap(gap: Gap) -> Block:
    if gap.sample_count > _BLOCK_SAMPLES:
        return gap
    return np.zeros((gap.channel_count, gap.sample_count), np.float32)


def _group_into_blocks(chunks: Iterable[Block]) -> Iterator[Block]:
    """Concatenate chunks. A Gap or a change in the channel count ends a block early."""
    pending: list[Samples] = []
    pending_length = 0
    for chunk in chunks:
        if pending and (isinstance(chunk, Gap) or len(chunk) != len(pending[0])):
            yield np.concatenate(pending, axis=1)
            pending = []
            pending_length = 0
        if isinstance(chunk, Gap):
            yield chunk
            continue
        pending.append(chunk)
        pending_length += chunk.shape[1]
        if pending_length >= _BLOCK_SAMPLES:
            yield np.concatenate(pending, axis=1)
            pending = []
            pending_length = 0
    if pending:
        yield np.concatenate(pending, axis=1)
