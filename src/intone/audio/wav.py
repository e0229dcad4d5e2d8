"""WAV headers: checks of the declared length, which FFmpeg omits, and reading of plain PCM."""

import os
import re
import struct
from dataclasses import dataclass
from typing import BinaryIO

from intone.audio.pcm import PcmFormat

_RIFF_HEADER_BYTES = 12
_CHUNK_HEADER_BYTES = 8
_MIN_PLACEHOLDER_BYTES = 0x7FFF0000  # an encoder that writes to a pipe declares about 2 or 4 GiB
_MAX_TRAILER_BYTES = 1024  # up to this much after the last chunk is a tag or padding
_NON_AUDIO_SIGNATURES = (b"RIFF", b"ID3", b"APETAGEX")
_PLAIN_HEADER = struct.Struct("<4s4x8sIHHI4xHH")  # the RIFF header and the format chunk
_MAX_PLAIN_HEADER_BYTES = 4096
_ENCODINGS_BY_TAG_AND_BIT_DEPTH = {
    (1, 16): "s16le",
    (3, 32): "f32le",
    (6, 8): "alaw",
    (7, 8): "mulaw",
}
_MIN_DISGUISED_CODEC_RATE = 32_000  # S/PDIF declares AC-3 and DTS as stereo PCM at such rates


@dataclass(frozen=True)
class WavPart:
    """One RIFF WAVE structure in a file; `cat a.wav b.wav` produces a file with two.

    Attributes:
        offset: Position of the RIFF header, in bytes.
        available_fraction: Fraction of the declared data size that the file contains.
        exceeds_declared_length: Whether audio continues past the declared data size.
    """

    offset: int = 0
    available_fraction: float = 1.0
    exceeds_declared_length: bool = False


def find_plain_pcm(file: BinaryIO) -> tuple[PcmFormat, int] | None:
    """Find the samples of a WAV that needs neither a demuxer nor a codec.

    Opening a file with FFmpeg costs several times as much as reading a short clip directly.

    Returns:
        The sample format and the byte count, with `file` positioned at the first sample. None
        unless the samples are in an encoding of PcmFormat, and fill the rest of the file.
    """
    file_size = file.seek(0, os.SEEK_END)
    header = _read_bytes(file, 0, _MAX_PLAIN_HEADER_BYTES)
    if len(header) < _PLAIN_HEADER.size:
        return None
    signature, names, format_size, tag, channel_count, sample_rate, frame_bytes, bit_depth = (
        _PLAIN_HEADER.unpack_from(header)
    )
    encoding = _ENCODINGS_BY_TAG_AND_BIT_DEPTH.get((tag, bit_depth))
    if (signature, names) != (b"RIFF", b"WAVEfmt ") or encoding is None:
        return None
    if channel_count > 1 and sample_rate >= _MIN_DISGUISED_CODEC_RATE:
        return None
    pcm = PcmFormat.from_encoding(encoding, sample_rate, channel_count)
    position = _RIFF_HEADER_BYTES + _CHUNK_HEADER_BYTES + format_size
    while position + _CHUNK_HEADER_BYTES < len(header):
        chunk_id, chunk_size = struct.unpack_from("<4sI", header, position)
        position += _CHUNK_HEADER_BYTES
        if chunk_id == b"data":
            file.seek(position)
            is_plain = position + chunk_size == file_size and frame_bytes == pcm.frame_bytes
            return (pcm, chunk_size) if is_plain else None
        position += chunk_size + chunk_size % 2
    return None


def find_wav_parts(file: BinaryIO) -> list[WavPart]:
    """Return the parts of `file`, or an empty list if it is not a WAV. Moves the file position."""
    file_size = file.seek(0, os.SEEK_END)
    parts: list[WavPart] = []
    offset = 0
    while re.match(rb"RIFF....WAVE", _read_bytes(file, offset, _RIFF_HEADER_BYTES), re.DOTALL):
        part, offset = _scan_part(file, offset, file_size)
        parts.append(part)
    return parts


def _scan_part(file: BinaryIO, offset: int, file_size: int) -> tuple[WavPart, int]:
    """Walk the chunks of the part at `offset`; return the part and the position after it."""
    position = offset + _RIFF_HEADER_BYTES
    has_data_chunk = False
    while True:
        header = _read_bytes(file, position, _CHUNK_HEADER_BYTES)
        if len(header) < _CHUNK_HEADER_BYTES:
            break
        chunk_id, chunk_size = struct.unpack("<4sI", header)
        remaining_bytes = file_size - position - _CHUNK_HEADER_BYTES
        if chunk_id == b"data" and not has_data_chunk:
            if chunk_size == 0 or chunk_size >= remaining_bytes:  # audio up to the end of the file
                is_size_valid = 0 < chunk_size < _MIN_PLACEHOLDER_BYTES
                available_fraction = remaining_bytes / chunk_size if is_size_valid else 1.0
                return WavPart(offset, available_fraction), file_size
            has_data_chunk = True
        elif (
            chunk_id == b"RIFF"
            or chunk_size > remaining_bytes
            or not re.fullmatch(rb"[\w ]{4}", chunk_id)
        ):
            break
        position += _CHUNK_HEADER_BYTES + chunk_size
        # A chunk of odd size is followed by a pad byte, which some encoders omit.
        if chunk_size % 2 and _read_bytes(file, position, 1) == b"\0":
            position += 1
    has_trailing_audio = (
        has_data_chunk
        and not header.startswith(_NON_AUDIO_SIGNATURES)
        and file_size - position > _MAX_TRAILER_BYTES
    )
    return WavPart(offset, exceeds_declared_length=has_trailing_audio), position


def _read_bytes(file: BinaryIO, position: int, byte_count: int) -> bytes:
    file.seek(position)
    return file.read(byte_count)
