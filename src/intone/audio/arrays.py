"""Audio supplied as in-memory arrays."""

from collections.abc import Iterable, Iterator

import av
import numpy as np
from numpy.typing import ArrayLike

from intone.audio.blocks import BLOCK_SECONDS
from intone.audio.recording import Recording
from intone.audio.resample import FrameResampler
from intone.audio.samples import (
    MAX_CHANNEL_COUNT,
    SAMPLE_RATE,
    Samples,
    check_sample_values,
    check_stream_parameters,
)
from intone.errors import AudioError


def to_channels_first(samples: ArrayLike, channel_count: int | None = None) -> Samples:
    """Convert float or integer PCM samples to float32 of shape (channels, samples).

    Args:
        samples: Shape (samples,), (samples, channels) or (channels, samples). Integers are scaled
            to the range -1 to 1.
        channel_count: Identifies the channel axis. By default it is the shorter axis.

    Raises:
        AudioError: If `samples` is not a numeric array of one of those shapes, or has too many
            channels.
    """
    try:
        array = np.asarray(samples)
    except (ValueError, TypeError, RuntimeError) as error:  # ragged lists, or a tensor on a GPU
        raise AudioError(f"the samples cannot be converted to an array ({error})") from error
    if array.dtype.kind not in "fiu" or array.ndim not in (1, 2):
        raise AudioError(
            "expected a path, or a numeric array of shape (samples,), (samples, channels) or "
            f"(channels, samples); got {array.dtype} of shape {array.shape}"
        )
    if array.ndim == 1:
        array = array[None]
    elif _is_channels_last(array.shape, channel_count):
        array = array.T
    if len(array) > MAX_CHANNEL_COUNT:
        raise AudioError(
            f"an array of shape {array.shape} has more than {MAX_CHANNEL_COUNT} channels"
        )
    if array.dtype.kind == "f":
        return array.astype(np.float32, copy=False)
    # NumPy converts a list of Python ints to int64, and in practice such a list is 16-bit PCM.
    bit_depth = 8 * array.dtype.itemsize if array.dtype.itemsize < 8 else 16
    offset = 1.0 if array.dtype.kind == "u" else 0.0
    return array.astype(np.float32) / 2.0 ** (bit_depth - 1) - offset


def _is_channels_last(shape: tuple[int, ...], channel_count: int | None) -> bool:
    row_count, column_count = shape
    if column_count == channel_count:
        return True
    if row_count == channel_count:
        return False
    return row_count == 0 or row_count >= column_count


def to_raw_bytes(value: object) -> bytes | None:
    """Return the content of an untyped byte buffer, or None for any other value.

    A memoryview with a numeric item format, such as "h", is an array and gives None.
    """
    if isinstance(value, memoryview) and value.format in ("B", "b", "c"):
        return value.tobytes()
    return bytes(value) if isinstance(value, bytes | bytearray) else None


class ArrayResampler:
    """Streaming resampler to 16 kHz whose output is independent of the chunk sizes.

    Raises:
        AudioError: If `sample_rate` or `channel_count` is outside the supported range.
    """

    def __init__(self, sample_rate: float, channel_count: int = 1) -> None:
        check_stream_parameters(sample_rate, channel_count)
        self._source_rate = round(sample_rate)
        self._frame_resampler = FrameResampler()

    def push(self, chunk: Samples) -> list[Samples]:
        """Resample a (channels, samples) chunk to zero or more arrays with the same axes.

        Raises:
            AudioError: If `chunk` contains NaN, infinite or out-of-range values.
        """
        check_sample_values(chunk)
        if not chunk.size:
            return []
        if self._source_rate == SAMPLE_RATE:
            return [chunk.copy()]  # callers reuse their buffers
        interleaved = np.ascontiguousarray(chunk.T).reshape(1, -1)
        layout = f"{len(chunk)} channels"
        frame = av.AudioFrame.from_ndarray(interleaved, format="flt", layout=layout)
        frame.sample_rate = self._source_rate
        return self._frame_resampler.push(frame)

    def flush(self) -> list[Samples]:
        """Return the samples that remain in the resampling filter."""
        return self._frame_resampler.flush()

    def run(self, chunks: Iterable[Samples]) -> Iterator[Samples]:
        """Push every chunk, then flush."""
        for chunk in chunks:
            yield from self.push(chunk)
        yield from self.flush()


class AudioArray(Recording):
    """A recording backed by an array.

    Args:
        samples: Any array that `to_channels_first` accepts.
        sample_rate: Sample rate of `samples`, in Hz.
        channel_count: Identifies the channel axis. By default it is the shorter axis.

    Raises:
        AudioError: If the shape, type or sample rate is not supported.
    """

    def __init__(
        self, samples: ArrayLike, sample_rate: float = SAMPLE_RATE, channel_count: int | None = None
    ) -> None:
        super().__init__(None)
        self._samples = to_channels_first(samples, channel_count)
        check_stream_parameters(sample_rate, len(self._samples) or 1)
        self._source_rate = sample_rate
        self.duration = self._samples.shape[1] / sample_rate

    def iter_blocks(self) -> Iterator[Samples]:
        block_size = round(BLOCK_SECONDS * self._source_rate)
        starts = range(0, self._samples.shape[1], block_size)
        chunks = (self._samples[:, start : start + block_size] for start in starts)
        return ArrayResampler(self._source_rate).run(chunks)
