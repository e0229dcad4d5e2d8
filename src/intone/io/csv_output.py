"""CSV formatting with protection against formula injection in spreadsheets."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
_NUMBER_PATTERN = re.compile(r"[-+]?(?:\d*+[.,])?\d++")
_FLOAT_DECIMALS = 4


def format_csv_row(cells: Iterable[object]) -> str:
    """Format one CSV row, ending in a line feed.

    Floats are rounded to four decimals, NaN is empty, and strings go through `escape_formula`.
    """
    buffer = io.StringIO()
    # The writer quotes a cell only for the line-break characters that are in its terminator.
    csv.writer(buffer, lineterminator="\r\n").writerow(map(_prepare_cell, cells))
    return buffer.getvalue().removesuffix("\r\n") + "\n"


def format_csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """Format `header` and `rows` as CSV text, with each row as in `format_csv_row`."""
    return format_csv_row(header) + "".join(map(format_csv_row, rows))


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    if _NUMBER_PATTERN.fullmatch(text):
        return text
    if text.startswith(_FORMULA_PREFIXES) or text.lstrip().startswith(_FORMULA_PREFIXES):
        return f"'{text}"
    return text


def _prepare_cell(value: object) -> object:
    if isinstance(value, float):
        return "" if math.isnan(value) else round(value, _FLOAT_DECIMALS)
    return escape_formula(value) if isinstance(value, str) else value
