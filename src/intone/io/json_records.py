"""Parsing of the records in JSON Lines, or in a JSON array of objects."""

import json
import re
from collections.abc import Iterator
from typing import Any

from intone.io.table_errors import TableError
from intone.io.table_limits import MAX_CELL_COUNT, check_line_length

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_ARRAY_START_PATTERN = re.compile(r"\s*+\[\s*+")
_ARRAY_SEPARATOR_PATTERN = re.compile(r"\s*+(?:,\s*+|(?P<end>\]\s*+\Z))")
_LINE_PATTERN = re.compile(r"([^\r\n]*+)(?:\r\n?|\n|\Z)")
_DECODER = json.JSONDecoder()

type Record = dict[str, Any]


def get_record_noun(text: str) -> str:
    """Return what the numbers of `iter_json_records` count: "record" in an array, else "line"."""
    return "record" if _ARRAY_START_PATTERN.match(text) else "line"


def iter_json_records(text: str) -> Iterator[tuple[int, Record]]:
    """Yield each object with its line number, or its position in the array, from 1.

    Raises:
        TableError: If a record is not a valid JSON object, or exceeds a limit.
    """
    noun = get_record_noun(text)
    values = _iter_array_elements(text) if noun == "record" else _iter_line_values(text)
    for number, value in values:
        if not isinstance(value, dict):
            raise TableError(f"{noun} {number} is not a JSON object")
        yield number, value


def _iter_line_values(text: str) -> Iterator[tuple[int, Any]]:
    for line_number, match in enumerate(_LINE_PATTERN.finditer(text), 1):
        check_line_length(line_number, match.end() - match.start())
        if line := match[1].strip():
            value, end = _decode_value(line, 0, f"line {line_number}")
            if end < len(line):
                raise TableError(f"line {line_number} is not valid JSON")
            yield line_number, value


def _iter_array_elements(text: str) -> Iterator[tuple[int, Any]]:
    """Decode one element at a time, so that only the current one is in memory."""
    if text.count(",") > MAX_CELL_COUNT:
        raise TableError(f"the array exceeds the limit of {MAX_CELL_COUNT:,} values; split it")
    separator = _ARRAY_START_PATTERN.match(text)
    number = 0
    while separator and not separator.lastgroup:
        if not number and text.startswith("]", separator.end()):
            return
        number += 1
        value, end = _decode_value(text, separator.end(), f"record {number}")
        yield number, value
        separator = _ARRAY_SEPARATOR_PATTERN.match(text, end)
    if not separator:
        raise TableError(f"the array is not valid JSON after record {number}")


def _decode_value(text: str, offset: int, location: str) -> tuple[Any, int]:
    try:
        return _DECODER.raw_decode(text, offset)
    except json.JSONDecodeError as error:
        raise TableError(f"{location} is not valid JSON") from error
    except ValueError as error:  # Python limits the number of digits in an integer.
        raise TableError(f"{location} has a number that is too large") from error
    except RecursionError:
        raise TableError(f"{location} is nested too deeply") from None
