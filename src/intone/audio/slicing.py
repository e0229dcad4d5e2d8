"""Extraction of many spans from one recording in a single decoding pass."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from intone.audio.blocks import Block, Gap, count_samples
from intone.audio.samples import SAMPLE_RATE, Samples
from intone.errors import AudioError
from intone.results import Span

MAX_SPAN_SECONDS = 1800  # all of a span's samples are in memory at once


def extract_spans(
    blocks: Iterable[Block], spans: Sequence[Span]
) -> Iterator[tuple[int, Samples | AudioError]]:
    """Yield the samples of each span as soon as its end has been decoded.

    Args:
        blocks: The output of `Recording.iter_blocks`.
        spans: Time intervals, in any order. They may overlap.

    Yields:
        An index into `spans`, with that span's samples as (channels, samples). The array is empty
        if the span starts after the end of the recording. An AudioError replaces it if the span's
        audio is longer than MAX_SPAN_SECONDS.
    """
    # A stack, with the earliest start on top.
    pending_indices = sorted(range(len(spans)), key=lambda index: spans[index].start, reverse=True)
    chunks_by_index: dict[int, list[Samples]] = {}
    block_start = 0
    for block in blocks:
        block_length = count_samples(block)
        block_end = block_start + block_length
        while pending_indices and spans[pending_indices[-1]].start * SAMPLE_RATE < block_end:
            chunks_by_index[pending_indices.pop()] = []
        for index in list(chunks_by_index):
            # Offsets are relative to this block. `end_offset` may be infinite.
            start_offset = spans[index].start * SAMPLE_RATE - block_start
            end_offset = spans[index].end * SAMPLE_RATE - block_start
            clipped_end = min(end_offset, block_length)
            if round(clipped_end - start_offset) > MAX_SPAN_SECONDS * SAMPLE_RATE:
                del chunks_by_index[index]
                message = (
                    f"longer than the {MAX_SPAN_SECONDS} s limit for one clip or segment; "
                    "specify start and end"
                )
                yield index, AudioError(message)
                continue
            chunk = _slice_block(block, round(max(start_offset, 0)), round(clipped_end))
            chunks_by_index[index].append(chunk)
            if end_offset <= block_length:
                yield index, _concatenate_chunks(chunks_by_index.pop(index))
        block_start = block_end
    for index, chunks in chunks_by_index.items():
        yield index, _concatenate_chunks(chunks)
    for index in reversed(pending_indices):
        yield index, np.zeros(0, np.float32)


def _slice_block(block: Block, start: int, end: int) -> Samples:
    if isinstance(block, Gap):
        return np.zeros((block.channel_count, max(end - start, 0)), np.float32)
    return block[:, start:end]


def _concatenate_chunks(chunks: list[Samples]) -> Samples:
    """Concatenate in time, adding silent channels where the channel count changes mid-file."""
    channel_count = max(len(chunk) for chunk in chunks)
    padded = [np.pad(chunk, ((0, channel_count - len(chunk)), (0, 0))) for chunk in chunks]
    return np.concatenate(padded, axis=1)
