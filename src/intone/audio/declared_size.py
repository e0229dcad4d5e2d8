"""Detects truncation from the byte count in a file's header.

For these formats, FFmpeg shortens the duration to fit the file and reports nothing. `wav` handles
RIFF WAVE.
"""

import os
import re
import struct
from collections.abc import Callable
from typing import BinaryIO

_HEADER_BYTES = 2**14
# An encoder that writes to a pipe declares 0, or about the field's largest value.
_MIN_PLACEHOLDER_32 = 0x7FFF0000
_MIN_PLACEHOLDER_64 = 2**62
_ASF_FILE_PROPERTIES_GUID = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_CAF_FILE_HEADER_BYTES = 8
_CAF_CHUNK_HEADER = struct.Struct(">4sq")

type _Extent = tuple[int, int]  # (offset, declared byte count); a count of 0 means unknown


def compute_available_fraction(file: BinaryIO, format_name: str) -> float | None:
    """Return the fraction of the declared bytes that `file` has. Moves the file position.

    Args:
        file: A seekable file.
        format_name: FFmpeg's name of its container format.

    Returns:
        A number from 0 to 1, or None if the header declares no size.
    """
    parse_extent = _EXTENT_PARSERS.get(format_name)
    if parse_extent is None:
        return None
    file_size = file.seek(0, os.SEEK_END)
    file.seek(0)
    offset, byte_count = parse_extent(file.read(_HEADER_BYTES))
    if not 0 < byte_count < _MIN_PLACEHOLDER_64:
        return None
    return min(max((file_size - offset) / byte_count, 0), 1)


def _parse_rf64_extent(header: bytes) -> _Extent:
    if header[12:16] != b"ds64":
        return 0, 0
    return 8, int.from_bytes(header[20:28], "little")


def _parse_wave64_extent(header: bytes) -> _Extent:
    return 0, int.from_bytes(header[16:24], "little")


def _parse_avi_extent(header: bytes) -> _Extent:
    byte_count = int.from_bytes(header[4:8], "little")
    return 8, byte_count if byte_count < _MIN_PLACEHOLDER_32 else 0


def _parse_au_extent(header: bytes) -> _Extent:
    byte_count = int.from_bytes(header[8:12])
    return int.from_bytes(header[4:8]), byte_count if byte_count < _MIN_PLACEHOLDER_32 else 0


def _parse_asf_extent(header: bytes) -> _Extent:
    # The file size follows the object's own size (8 bytes) and the file ID (16 bytes).
    _, _, properties = header.partition(_ASF_FILE_PROPERTIES_GUID)
    return 0, int.from_bytes(properties[24:32], "little")


def _parse_caf_extent(header: bytes) -> _Extent:
    offset = _CAF_FILE_HEADER_BYTES
    while offset + _CAF_CHUNK_HEADER.size <= len(header):
        chunk_type, byte_count = _CAF_CHUNK_HEADER.unpack_from(header, offset)
        offset += _CAF_CHUNK_HEADER.size
        if chunk_type == b"data":
            return offset, byte_count
        offset += max(byte_count, 0)
    return 0, 0


def _parse_sphere_extent(header: bytes) -> _Extent:
    header_size = re.match(rb"NIST_1A\s+(\d{1,9})", header)
    text = header.partition(b"end_head")[0]
    if not header_size or b"embedded-" in text:  # compressed samples have no declared size
        return 0, 0
    fields = {name: int(value) for name, value in re.findall(rb"(\w+) -i (\d{1,18})", text)}
    frame_bytes = fields.get(b"sample_n_bytes", 0) * fields.get(b"channel_count", 1)
    return int(header_size[1]), fields.get(b"sample_count", 0) * frame_bytes


_EXTENT_PARSERS: dict[str, Callable[[bytes], _Extent]] = {
    "wav": _parse_rf64_extent,
    "w64": _parse_wave64_extent,
    "avi": _parse_avi_extent,
    "au": _parse_au_extent,
    "asf": _parse_asf_extent,
    "caf": _parse_caf_extent,
    "nistsphere": _parse_sphere_extent,
}
