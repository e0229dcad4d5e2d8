"""The forms that audio has in a cell of a data frame or Parquet file."""

import struct
from collections.abc import Mapping
from typing import Any

from intone.audio.arrays import to_channels_first, to_raw_bytes
from intone.audio.signatures import has_container_signature
from intone.errors import AudioError

_WAVE_FORMAT_IEEE_FLOAT = 3
_SAMPLE_BYTES = 4
_MAX_SAMPLE_RATE = 10**6


def is_audio_cell(cell: object) -> bool:
    """Return whether `cell` is a Hugging Face `Audio` value, decoded or not, or an audio file."""
    if isinstance(cell, Mapping):
        return "bytes" in cell or "array" in cell or cell.keys() == {"path"}
    if hasattr(cell, "get_all_samples"):  # torchcodec's AudioDecoder
        return True
    return isinstance(cell, bytes) and has_container_signature(cell)


def get_cell_path(cell: object) -> str:
    """Return the file name or path that `cell` records, or ""."""
    if isinstance(cell, Mapping):
        return str(cell.get("path") or "")
    if isinstance(cell, str):
        return cell
    return str(getattr(getattr(cell, "metadata", None), "path", None) or "")


def encode_cell_audio(cell: Any) -> bytes | None:
    """Return the audio in `cell` as the content of a file, or None if it has at most a path.

    Raises:
        AudioError: If the cell has an invalid array, or an array with no valid sample rate.
    """
    if hasattr(cell, "get_all_samples"):
        decoded = cell.get_all_samples()
        return _encode_float_wav(decoded.data, decoded.sample_rate)
    if not isinstance(cell, Mapping):
        return to_raw_bytes(cell)
    if content := to_raw_bytes(cell.get("bytes")):
        return content
    if cell.get("array") is None:
        return content
    return _encode_float_wav(cell["array"], cell.get("sampling_rate"))


def _encode_float_wav(array: Any, sample_rate: Any) -> bytes:
    if not sample_rate:
        raise AudioError("an audio cell has an 'array' but no 'sampling_rate'")
    if isinstance(sample_rate, str) or not 1 <= sample_rate <= _MAX_SAMPLE_RATE:
        raise AudioError(f"an audio cell has the invalid 'sampling_rate' {sample_rate!r}")
    rate = round(sample_rate)
    samples = to_channels_first(array)
    data = samples.T.astype("<f4").tobytes()
    frame_bytes = len(samples) * _SAMPLE_BYTES
    sample_format = (_WAVE_FORMAT_IEEE_FLOAT, len(samples), rate, rate * frame_bytes, frame_bytes)
    chunks = struct.pack("<4sIHHIIHH", b"fmt ", 16, *sample_format, 8 * _SAMPLE_BYTES)
    chunks += struct.pack("<4sI", b"data", len(data))
    return struct.pack("<4sI4s", b"RIFF", 4 + len(chunks) + len(data), b"WAVE") + chunks + data
