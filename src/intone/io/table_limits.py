"""Limits on the size of tables, and reading of their text within those limits."""

import gzip
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO

from intone.io.table_errors import TableError

MAX_TABLE_BYTES = 500 * 10**6  # After decompression. Embedded audio does not count.
MAX_ROW_COUNT = 2_000_000
MAX_COLUMN_COUNT = 16_384  # As in Excel.
MAX_CELL_COUNT = 30_000_000  # Rows times columns, because results have every column.
MAX_LINE_CHARACTERS = 10**7
# Real manifests and workbooks expand by a factor of 5 to 40.
MAX_EXPANSION_RATIO = 100
_MIN_EXPANSION_LIMIT_BYTES = 4 * 10**6
_CHUNK_BYTES = 2**20


def check_table_shape(row_count: int, column_count: int) -> None:
    """Raise TableError if a table of this shape exceeds a limit."""
    for count, limit, noun in (
        (row_count, MAX_ROW_COUNT, "rows"),
        (column_count, MAX_COLUMN_COUNT, "columns"),
        (row_count * column_count, MAX_CELL_COUNT, "cells"),
    ):
        if count > limit:
            raise TableError(f"the table exceeds the limit of {limit:,} {noun}; split it")


def check_table_size(size_bytes: int, compressed_bytes: int | None = None) -> None:
    """Raise TableError if `size_bytes` is too large, in total or for a compressed file's size."""
    if size_bytes > MAX_TABLE_BYTES:
        raise TableError(f"the table exceeds the limit of {MAX_TABLE_BYTES / 1e6:g} MB; split it")
    if compressed_bytes is None or size_bytes <= _MIN_EXPANSION_LIMIT_BYTES:
        return
    if size_bytes > MAX_EXPANSION_RATIO * compressed_bytes:
        raise TableError(
            f"the file expands to more than the limit of {MAX_EXPANSION_RATIO} times its size; "
            "save it as uncompressed text"
        )


def check_line_length(line_number: int, character_count: int) -> None:
    """Raise TableError if a line is too long."""
    if character_count > MAX_LINE_CHARACTERS:
        raise TableError(
            f"line {line_number} exceeds the limit of {MAX_LINE_CHARACTERS:,} characters"
        )


def read_table_text(path: Path) -> str:
    """Read a UTF-8 file, which is gzipped if its name ends in `.gz`, as `read_stream_text` does."""
    size_bytes = path.stat().st_size
    check_table_size(size_bytes)
    if path.suffix.lower() == ".gz":
        with gzip.open(path) as gzip_file:
            return read_stream_text(gzip_file, size_bytes)
    with path.open("rb") as file:
        return read_stream_text(file)


def read_stream_text(stream: BinaryIO | BufferedIOBase, compressed_bytes: int | None = None) -> str:
    """Read UTF-8 text without its byte-order mark, and with its line terminators unchanged.

    Raises:
        TableError: As soon as the text exceeds the limit on size or on rows.
    """
    content = bytearray()
    line_count = 0
    while chunk := stream.read(_CHUNK_BYTES):
        content += chunk
        check_table_size(len(content), compressed_bytes)
        line_count += max(chunk.count(b"\n"), chunk.count(b"\r"))
        check_table_shape(line_count - 1, 0)  # The header is not a row.
    return content.decode("utf-8-sig")
