"""Splitting of delimited text into rows, in which an unbalanced quote never merges two rows."""

import csv
import re
from collections.abc import Iterator
from functools import cache
from pathlib import PurePath
from typing import NamedTuple

from intone.audio import AUDIO_SUFFIXES
from intone.io.table_limits import check_line_length

DELIMITERS = ",;\t|"
_LINE_PATTERN = re.compile(r"[^\r\n]*+")
_LINE_BREAK_PATTERN = re.compile(r"\r\n|\r|\n")
_NUMBER_PATTERN = re.compile(r"[-+]?\d[\d.,:]*+")
_IDENTIFIER_PATTERN = re.compile(r"[^\s\d/\\]*+[\d/\\]\S*+")


class GridRow(NamedTuple):
    """One row of a table, before its header is known.

    Attributes:
        number: The row's first line from 1, or a data frame's row position from 0.
        cells: The stripped text of each cell.
        has_unclosed_quote: Whether a quote is unclosed, so that `cells` is unreliable.
        has_stray_quote: Whether text follows a closing quote, so that `cells` may be too few.
    """

    number: int
    cells: list[str]
    has_unclosed_quote: bool = False
    has_stray_quote: bool = False


def iter_delimited_rows(text: str, delimiter: str) -> Iterator[GridRow]:
    """Yield the rows of `text`, which is quoted as in RFC 4180 or not at all.

    Whisper and Common Voice write tab-separated text with no quoting, so there a line that is not
    validly quoted is read literally. With other delimiters, such a row is flagged.
    """
    offset = 0
    line_number = 1
    while offset < len(text):
        line = _LINE_PATTERN.match(text, offset)[0]  # type: ignore[index]
        check_line_length(line_number, len(line))
        if '"' not in line:
            lines = [line]
            row = GridRow(line_number, _split_literally(line, delimiter))
        elif record := _match_quoted_record(text, offset, len(line), delimiter):
            line = record
            lines = _LINE_BREAK_PATTERN.split(record)
            row = GridRow(line_number, _split_quoted(record, delimiter))
        else:
            lines = [line]
            row = _split_malformed_line(line_number, line, delimiter)
        yield row
        line_number += len(lines)
        offset += len(line)
        offset += 2 if text.startswith("\r\n", offset) else 1


def find_line_terminator(text: str) -> str:
    """Return the first line terminator in `text`, or a line feed if it has none."""
    match = _LINE_BREAK_PATTERN.search(text)
    return match[0] if match else "\n"


@cache
def _compile_record_pattern(delimiter: str) -> re.Pattern[str]:
    separator = re.escape(delimiter)
    cell = rf'(?> *+"(?:[^"]++|"")*+" *+|(?! *")[^{separator}\r\n]*+)'
    return re.compile(rf"{cell}(?:{separator}{cell})*+(?![^\r\n])")


def _match_quoted_record(text: str, offset: int, line_length: int, delimiter: str) -> str | None:
    """Return the validly quoted record at `offset`, or None if its quotes are unbalanced."""
    search_end = offset + line_length + csv.field_size_limit()
    match = _compile_record_pattern(delimiter).match(text, offset, search_end)
    if match is None or match.end() == search_end:
        return None
    # A second stray quote, at the end of a later cell, makes the rows between them one valid cell.
    is_multiline = len(match[0]) > line_length
    if is_multiline and _has_merged_rows(_split_quoted(match[0], delimiter), delimiter):
        return None
    return match[0]


def _has_merged_rows(cells: list[str], delimiter: str) -> bool:
    """Return whether a cell's lines repeat the numbers or file names in the cells around it."""
    kinds = list(map(_classify_cell, cells))
    for index, cell in enumerate(cells):
        first_line, *later_lines = (
            list(map(_classify_cell, _split_literally(line, delimiter)))
            for line in cell.split("\n")
        )
        if not later_lines:
            continue
        if any(kinds[:index]):
            is_merged = any(_repeats_kinds(kinds[:index], line) for line in later_lines)
        else:
            is_merged = any(first_line) and kinds[:index] + first_line in later_lines
        # The same test from the right, where the end of the first row is inside the cell.
        if is_merged or _repeats_kinds(kinds[:index:-1], first_line[::-1]):
            return True
    return False


def _repeats_kinds(outer_kinds: list[str], line_kinds: list[str]) -> bool:
    """Return whether a line has more cells than `outer_kinds`, and its first number or file."""
    index = next((index for index, kind in enumerate(outer_kinds) if kind), None)
    if index is None or len(line_kinds) <= len(outer_kinds):
        return False
    return line_kinds[index] == outer_kinds[index]


def _classify_cell(cell: str) -> str:
    """Return "number", "file", or "" for any other text."""
    if _NUMBER_PATTERN.fullmatch(cell):
        return "number"
    is_file = PurePath(cell).suffix.lower() in AUDIO_SUFFIXES or _IDENTIFIER_PATTERN.fullmatch(cell)
    return "file" if is_file else ""


def _split_malformed_line(line_number: int, line: str, delimiter: str) -> GridRow:
    if delimiter == "\t":
        return GridRow(line_number, _split_literally(line, delimiter))
    # The reader consumes the second line only if a quote is still open.
    reader = csv.reader([line, ""], delimiter=delimiter, skipinitialspace=True)
    cells = [cell.strip() for cell in next(reader)]
    if reader.line_num > 1:
        return GridRow(line_number, _split_literally(line, delimiter), has_unclosed_quote=True)
    return GridRow(line_number, cells, has_stray_quote=True)


def _split_literally(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in line.split(delimiter)]


def _split_quoted(record: str, delimiter: str) -> list[str]:
    record = _LINE_BREAK_PATTERN.sub("\n", record)
    cells = next(csv.reader([record], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]
