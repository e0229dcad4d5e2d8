"""Conversion between table cells and numbers, times and channel indices."""

import math
import re
from datetime import timedelta

import numpy as np

from intone.errors import CorpusError

_SECONDS_PER_DAY = 86_400
_MAX_SECONDS = 1e12  # Above any Unix timestamp, and far below overflow as a sample index.
_MAX_TIME_CHARACTERS = 64
_MAX_PREVIEW_CHARACTERS = 80
# pandas writes "0 days 00:00:01.5", and Python writes "1 day, 0:00:01.5".
_TIME_PATTERN = re.compile(
    r"(?:(?P<days>\d+) days?,? )?"
    r"(?P<clock>(?:\d+:){0,2}\d*[.,]?\d+(?:e[-+]?\d+)?) ?(?P<unit>s|sec|ms)?",
    re.IGNORECASE,
)
_THOUSANDS_PATTERN = re.compile(r"[1-9]\d{0,2},\d{3}")
_CHANNEL_INDEX_BY_NAME = {"a": 0, "b": 1, "l": 0, "r": 1, "left": 0, "right": 1}


def format_cell(value: object) -> str:
    """Convert a typed cell to the text that a CSV file would contain.

    Null and binary data become "", a whole float loses its ".0", a timedelta becomes seconds, and
    the elements of a list are joined with ";".
    """
    if isinstance(value, str):
        return value.strip()
    if value is None:
        return ""
    if isinstance(value, bytes):  # Some Parquet writers store strings with no type annotation.
        try:
            return value.decode().strip()
        except UnicodeDecodeError:
            return ""
    if isinstance(value, list | np.ndarray):
        return ";".join(map(format_cell, value))
    if isinstance(value, timedelta):
        return str(value.total_seconds())
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).strip()


def parse_number(text: str, location: str) -> float:
    """Parse a finite number.

    A comma is a decimal separator: ratings and times are not written with thousands separators.

    Args:
        text: The cell's text.
        location: Prefix of the error message, such as "labels.csv, line 3".

    Raises:
        CorpusError: If `text` is not a finite number.
    """
    try:
        value = float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise CorpusError(f"{location}: {_preview(text)} is not a number")
    return value


def parse_seconds(text: str, location: str, seconds_per_unit: float = 1.0) -> float:
    """Parse a time written as a number, M:SS.s or H:MM:SS.s.

    Args:
        text: The cell's text.
        location: Prefix of the error message.
        seconds_per_unit: The column's unit. It applies only to a number without a unit suffix.

    Returns:
        The time in seconds.

    Raises:
        CorpusError: If `text` is not a time, or is milliseconds with an ambiguous comma.
    """
    match = _TIME_PATTERN.fullmatch(text) if len(text) <= _MAX_TIME_CHARACTERS else None
    if not match:
        raise CorpusError(
            f"{location}: {_preview(text)} is not a time; expected seconds or H:MM:SS.s"
        )
    clock_fields = match["clock"].split(":")
    unit_suffix = (match["unit"] or "").lower()
    if unit_suffix or len(clock_fields) > 1:
        seconds_per_unit = 1e-3 if unit_suffix == "ms" else 1.0
    elif seconds_per_unit < 1 and _THOUSANDS_PATTERN.fullmatch(text):
        raise CorpusError(
            f"{location}: the comma in {text!r} is ambiguous; "
            "write milliseconds without a separator"
        )
    value = sum(
        parse_number(clock_field, location) * 60**exponent
        for exponent, clock_field in enumerate(reversed(clock_fields))
    )
    seconds = int(match["days"] or 0) * _SECONDS_PER_DAY + value * seconds_per_unit
    if seconds > _MAX_SECONDS:
        raise CorpusError(f"{location}: the time {text!r} is too large")
    return seconds


def parse_channel(text: str, location: str) -> int:
    """Parse a channel, written as an index or as left/right, L/R or A/B.

    Args:
        text: The cell's text.
        location: Prefix of the error message.

    Raises:
        CorpusError: If `text` is none of these.
    """
    if match := re.fullmatch(r"([0-9]{1,2})([.,]0)?", text):
        return int(match[1])
    if text.lower() not in _CHANNEL_INDEX_BY_NAME:
        raise CorpusError(
            f"{location}: channel must be a zero-based index, 'left' or 'right', "
            f"not {_preview(text)}"
        )
    return _CHANNEL_INDEX_BY_NAME[text.lower()]


def _preview(text: str) -> str:
    """Quote `text` for an error message, truncating it if it is long."""
    is_long = len(text) > _MAX_PREVIEW_CHARACTERS
    return repr(f"{text[:_MAX_PREVIEW_CHARACTERS]}…" if is_long else text)
