"""Parsing of CSV, TSV, xlsx, JSON, Parquet and data frames into a header and text rows."""

import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path

from intone.audio.column_stores import FrameStore
from intone.errors import CorpusError
from intone.io.cells import format_cell
from intone.io.dataframes import FrameTable, TableSource, read_parquet_table
from intone.io.delimited import DELIMITERS, GridRow, find_line_terminator, iter_delimited_rows
from intone.io.json_records import JSON_SUFFIXES, Record, get_record_noun, iter_json_records
from intone.io.table_errors import MissingColumnError, TableError, translate_table_errors
from intone.io.table_limits import check_table_shape, read_stream_text, read_table_text
from intone.io.workbooks import iter_worksheet_rows, open_worksheets

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".ndjson", ".parquet")
STDIN_PATH = Path("-")
_HEADER_SEARCH_ROW_COUNT = 30
_WORKSHEET_PREVIEW_ROW_COUNT = 100  # Enough to tell whether a header has data below it.
_MAX_PREVIEW_CHARACTERS = 200

type Row = dict[str, str]


@dataclass(frozen=True)
class TextLayout:
    """What a row must match to be appended to delimited text.

    Attributes:
        delimiter: One of `DELIMITERS`.
        header: Every cell of the header row, including empty ones.
        line_terminator: The first one in the text.
    """

    delimiter: str
    header: list[str]
    line_terminator: str


@dataclass(frozen=True)
class RawTable:
    """A table's header and rows, before roles are assigned to its columns.

    A column key is a column name after `normalize_column_name`.

    Attributes:
        source: The file, manifest directory or data frame that was read.
        column_names: Each column's name as written, by column key.
        rows: Each row's number, and its non-empty cells by column key. Blank rows and repeated
            headers are omitted.
        row_noun: What a row number counts: a "line" or array "record" from 1, or a "row" of a data
            frame or Parquet file from 0.
        layout: The layout of delimited text, or None for any other source.
        audio_paths: The audio of the path cells that the reader has already resolved.
        row_names: A manifest's own name for a row, such as "task 7", by row number.
        row_errors: Why a manifest's row has no usable audio, by row number.
        id_key: The column of a manifest's utterance IDs.
        default_roles: The column that a manifest has for a role, unless the user names another.
    """

    source: TableSource
    column_names: dict[str, str]
    rows: list[tuple[int, Row]]
    row_noun: str = "line"
    layout: TextLayout | None = None
    audio_paths: Mapping[str, Path] = field(default_factory=dict)
    row_names: Mapping[int, str] = field(default_factory=dict)
    row_errors: Mapping[int, str] = field(default_factory=dict)
    id_key: str | None = None
    default_roles: Mapping[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The source's name in messages."""
        return format_source(self.source)

    @cached_property
    def base_directory(self) -> Path:
        """The directory against which relative paths in the table are resolved."""
        if isinstance(self.source, FrameTable) or self.source == STDIN_PATH:
            return Path()
        return self.source if self.source.is_dir() else self.source.parent

    @property
    def audio_store(self) -> FrameStore | None:
        """A data frame's embedded audio, which must be referenced while its paths are in use."""
        return self.source.audio_store if isinstance(self.source, FrameTable) else None

    def find_column(self, keys: Iterable[str]) -> str | None:
        """Return the first of `keys` that is a column, or None."""
        return next((key for key in keys if key in self.column_names), None)

    def format_row_number(self, row_number: int) -> str:
        """Return a row's name in messages, such as "line 3"."""
        return self.row_names.get(row_number) or f"{self.row_noun} {row_number}"

    def format_location(self, row_number: int) -> str:
        """Return the source and row number, as the prefix of an error message."""
        return f"{self.name}, {self.format_row_number(row_number)}"


@dataclass(frozen=True)
class _HeaderCandidate:
    grid_name: str  # The worksheet's title, or the delimiter.
    row_index: int
    cells: list[str]
    has_data_rows: bool

    @property
    def width(self) -> int:
        return sum(1 for cell in self.cells if cell)


@dataclass(frozen=True)
class _HeaderSearch:
    """Finds the header row among the leading rows of each possible parse of a table."""

    table_name: str
    header_keys: Collection[str]
    column_description: str

    def find_candidates(self, previews: Mapping[str, list[GridRow]]) -> list[_HeaderCandidate]:
        """Return the best header row of each preview that has one; at least one in all."""
        headers = []
        for grid_name, rows in previews.items():
            candidates = [
                _HeaderCandidate(grid_name, index, row.cells, _has_cells(rows[index + 1 :]))
                for index, row in enumerate(rows[:_HEADER_SEARCH_ROW_COUNT])
                if any(
                    cell and normalize_column_name(cell) in self.header_keys for cell in row.cells
                )
            ]
            if candidates:
                # A title such as "Audio" also matches a column key, but the header row is wider.
                headers.append(max(candidates, key=lambda candidate: candidate.width))
        if not headers:
            first_rows = next(iter(previews.values()), [])
            raise self.build_error(next((row.cells for row in first_rows if any(row.cells)), []))
        return headers

    def check_columns(self, table: RawTable) -> RawTable:
        """Return `table`, whose header is given, if it has a required column."""
        if not table.find_column(self.header_keys):
            raise self.build_error(list(table.column_names.values()))
        return table

    def build_error(self, first_row: list[str]) -> CorpusError:
        preview = ", ".join(first_row)[:_MAX_PREVIEW_CHARACTERS]
        content = f"its first row is {preview!r}" if first_row else "it is empty"
        return MissingColumnError(f"{self.table_name} has no {self.column_description}; {content}")


def normalize_column_name(name: str) -> str:
    """Return the column key, which is the same for `File Name`, `file-name` and `FILE_NAME`."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFC", name).lower()).strip("_")


def format_source(source: TableSource) -> str:
    """Return the name of `source` in messages."""
    return "standard input" if source == STDIN_PATH else str(source)


def get_source_suffix(source: TableSource) -> str:
    """Return a file's lowercase extension, ignoring a final `.gz`, or "" for a data frame."""
    if isinstance(source, FrameTable):
        return ""
    return Path(source.name.lower().removesuffix(".gz")).suffix


def read_raw_table(
    source: TableSource, header_keys: Collection[str], column_description: str
) -> RawTable:
    """Read a table, detecting its delimiter or worksheet and skipping any title rows.

    Args:
        source: A table file, a data frame, or `STDIN_PATH` for delimited text on standard input.
        header_keys: Column keys, of which the header row must contain at least one.
        column_description: The required column, for the error message.

    Raises:
        CorpusError: If the table is unreadable, malformed or too large, or has none of
            `header_keys`.
    """
    search = _HeaderSearch(format_source(source), header_keys, column_description)
    suffix = get_source_suffix(source)
    with translate_table_errors(search.table_name):
        if isinstance(source, FrameTable):
            return search.check_columns(_build_frame_table(source, source))
        if source == STDIN_PATH:
            return _parse_delimited_text(source, read_stream_text(sys.stdin.buffer), search)
        if suffix == ".xlsx":
            return _read_workbook(source, search)
        if suffix == ".parquet":
            return search.check_columns(_build_frame_table(source, read_parquet_table(source)))
        text = read_table_text(source)
        if suffix not in JSON_SUFFIXES:
            return _parse_delimited_text(source, text, search)
        return search.check_columns(build_json_table(source, text))


def build_json_table(source: Path, text: str) -> RawTable:
    """Build a table from JSON Lines or a JSON array.

    Raises:
        TableError: If `text` is malformed or exceeds a limit.
    """
    table = build_record_table(source, iter_json_records(text))
    return replace(table, row_noun=get_record_noun(text))


def build_record_table(source: Path, records: Iterable[tuple[int, Record]]) -> RawTable:
    """Build a table from numbered mappings, which may have different keys.

    Raises:
        TableError: If the table exceeds a limit.
    """
    get_key = lru_cache(normalize_column_name)
    column_names: dict[str, str] = {}
    rows: list[tuple[int, Row]] = []
    for row_number, record in records:
        row = {}
        for name, value in record.items():
            if key := get_key(name):
                key = column_names.setdefault(key, key)
                if cell := format_cell(value):
                    row[key] = cell
        if row:
            rows.append((row_number, row))
        check_table_shape(len(rows), len(column_names))
    return RawTable(source, column_names, rows)


def _has_cells(rows: Iterable[GridRow]) -> bool:
    return any(any(row.cells) for row in rows)


def _build_frame_table(source: TableSource, frame: FrameTable) -> RawTable:
    rows = (GridRow(number, cells) for number, cells in enumerate(frame.grid, -1))
    return replace(_build_raw_table(source, rows), row_noun="row", audio_paths=frame.embedded_paths)


def _parse_delimited_text(source: Path, text: str, search: _HeaderSearch) -> RawTable:
    previews = {
        delimiter: list(islice(iter_delimited_rows(text, delimiter), _HEADER_SEARCH_ROW_COUNT))
        for delimiter in DELIMITERS
    }
    headers = search.find_candidates(previews)
    header = min(headers, key=lambda header: (-header.width, header.row_index))
    rows = islice(iter_delimited_rows(text, header.grid_name), header.row_index, None)
    layout = TextLayout(header.grid_name, header.cells, find_line_terminator(text))
    return replace(_build_raw_table(source, rows), layout=layout)


def _read_workbook(path: Path, search: _HeaderSearch) -> RawTable:
    with open_worksheets(path) as worksheets:
        previews = {
            title: list(islice(iter_worksheet_rows(worksheet), _WORKSHEET_PREVIEW_ROW_COUNT))
            for title, worksheet in worksheets.items()
        }
        headers = search.find_candidates(previews)
        header, *other_headers = [header for header in headers if header.has_data_rows] or headers
        if other_headers:
            titles = " and ".join(repr(other.grid_name) for other in (header, *other_headers))
            raise CorpusError(
                f"{path} has a matching table in each of the worksheets {titles}; "
                "merge them into one worksheet, or save each as a separate file"
            )
        rows = iter_worksheet_rows(worksheets[header.grid_name], len(header.cells))
        return _build_raw_table(path, islice(rows, header.row_index, None))


def _build_raw_table(source: TableSource, grid_rows: Iterator[GridRow]) -> RawTable:
    """Build a table from a header row and the rows below it."""
    header_row = next(grid_rows)
    header = header_row.cells
    check_table_shape(0, len(header))
    _check_row_quoting(header_row, len(header))
    keys = [normalize_column_name(name) for name in header]
    for key, count in Counter(keys).items():
        if key and count > 1:
            raise CorpusError(f"{format_source(source)} has two columns named {key!r}; rename one")
    column_names = {key: name for key, name in zip(keys, header, strict=True) if key}

    rows: list[tuple[int, Row]] = []
    for grid_row in grid_rows:
        cells = grid_row.cells
        _check_row_quoting(grid_row, len(keys))
        if any(cells) and cells != header:
            row = {key: cell for key, cell in zip(keys, cells, strict=False) if key and cell}
            rows.append((grid_row.number, row))
            check_table_shape(len(rows), len(column_names))
    return RawTable(source, column_names, rows)


def _check_row_quoting(row: GridRow, column_count: int) -> None:
    if row.has_unclosed_quote or (row.has_stray_quote and len(row.cells) < column_count):
        raise TableError(
            f"line {row.number}: an unclosed quote would merge the following cells into one; "
            "close or remove it"
        )
    if any(row.cells[column_count:]):
        raise TableError(
            f"line {row.number} has more cells than the header; "
            "quote any cell that contains the delimiter, such as a decimal comma"
        )
