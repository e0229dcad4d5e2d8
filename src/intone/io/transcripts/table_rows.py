"""Reader of tables and data frames with one word, phrase or segment in each row."""

import math
import statistics
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from intone.errors import CorpusError
from intone.io.columns import Table
from intone.io.dataframes import TableSource
from intone.io.tables import Row, get_source_suffix
from intone.io.transcripts import limits
from intone.io.transcripts.cues import Cue, NoTranscriptError, ReadRequest
from intone.io.transcripts.tiers import group_tiers, select_tier_cues

_ROLES = ("path", "start", "end", "duration", "speaker", "channel")
_TEXT_KEYS = (
    *("word", "text", "words", "token"),
    *("transcript", "transcription", "sentence", "annotation"),
)
_ELAN_NON_TIER_PREFIXES = ("begin_time", "end_time", "duration", "file")
_WHISPER_HEADERS = (["start", "end", "text"], ["start", "end", "speaker", "text"])
# The median duration, in the table's unit, from which a table with Whisper's header is in
# milliseconds: in the dialect of Whisper or whisper.cpp, and in any other.
_MIN_WHISPER_DURATION = 100
_MIN_RESAVED_WHISPER_DURATION = 1000
_BINARY_SUFFIXES = (".xlsx", ".parquet", ".gz")


def read_table_rows(source: TableSource, request: ReadRequest) -> Iterator[Cue]:
    """Read a table's header, and return an iterator over the cues of its rows."""
    if isinstance(source, Path) and source.suffix.lower() not in _BINARY_SUFFIXES:
        limits.check_delimiter_count(source, b"\n", limits.MAX_CUE_COUNT + 1, "lines")
    table = Table(source, request.column_roles, required_role="start")
    if "path" not in request.column_roles and "recording_id" in table.raw.column_names:
        table.key_by_role.setdefault("path", "recording_id")  # lhotse
    if not request.is_transcript:
        table.log_roles(_ROLES)
        return _iter_segments(table)

    text_key = table.raw.find_column(_TEXT_KEYS)
    if table.key_by_role.get("start", "").startswith("begin_time_") and text_key != "annotation":
        tiers = group_tiers(_iter_tier_columns(table))  # ELAN's export with a column per tier
        return select_tier_cues(tiers, table.raw.name, request)
    if not text_key:
        error_type = NoTranscriptError if "emotion" in table.raw.column_names else CorpusError
        raise error_type(f"{table.raw.name} has no text column; name it 'word' or 'text'")
    rows = _iter_timed_rows(table, {text_key})
    if "tier" in table.raw.column_names:  # Praat's "Down to Table"
        named_cues = ((row.get("tier", ""), cue._replace(text=row[text_key])) for row, cue in rows)
        return select_tier_cues(group_tiers(named_cues), table.raw.name, request)
    return (cue._replace(text=row[text_key]) for row, cue in rows)


def _iter_segments(table: Table) -> Iterator[Cue]:
    extra_column_names = table.get_extra_column_names(_ROLES)
    units_per_second = _detect_units_per_second(table)
    for row_number, row in table.raw.rows:
        cue = _parse_row(table, row_number, row, units_per_second, allow_empty=False)
        if cue is None or cue.end == math.inf:
            raise CorpusError(
                f"{table.raw.format_location(row_number)}: "
                "a segment requires a start, and an end or a duration"
            )
        columns = {name: row.get(key, "") for key, name in extra_column_names.items()}
        yield cue._replace(columns=columns)


def _iter_timed_rows(table: Table, text_keys: set[str]) -> Iterator[tuple[Row, Cue]]:
    """Yield each row that has a cell in one of `text_keys`, with its cue, which has no text."""
    units_per_second = _detect_units_per_second(table)
    for row_number, row in table.raw.rows:
        if text_keys.isdisjoint(row):
            continue
        cue = _parse_row(table, row_number, row, units_per_second, allow_empty=True)
        if cue is None:
            raise CorpusError(f"{table.raw.format_location(row_number)} has no start time")
        yield row, cue._replace(end=cue.start) if cue.end == math.inf else cue


def _iter_tier_columns(table: Table) -> Iterator[tuple[str, Cue]]:
    tier_names = {
        key: name
        for key, name in table.get_extra_column_names(_ROLES).items()
        if not key.startswith(_ELAN_NON_TIER_PREFIXES)
    }
    for row, cue in _iter_timed_rows(table, set(tier_names)):
        for key, text in row.items():
            if key in tier_names:
                yield tier_names[key], cue._replace(text=text)


def _parse_row(
    table: Table, row_number: int, row: Row, units_per_second: int, *, allow_empty: bool
) -> Cue | None:
    """Return the row's cue, or None if it has no start."""
    cells = table.get_role_cells(row)
    span = table.parse_span(row_number, row, allow_empty=allow_empty)
    if span is None or "start" not in cells:
        return None
    return Cue(
        span.start / units_per_second,
        span.end / units_per_second,
        speaker=cells.get("speaker"),
        channel=span.channel,
        recording=cells.get("path", ""),
    )


def _detect_units_per_second(table: Table) -> int:
    """Return 1000 for the tables of Whisper and whisper.cpp, whose header has no unit, or 1."""
    if list(table.raw.column_names) not in _WHISPER_HEADERS:
        return 1
    times = [(row.get("start", ""), row.get("end", "")) for _, row in table.raw.rows]
    if not all(start.isdecimal() and end.isdecimal() for start, end in times):
        return 1
    durations = [float(end) - float(start) for start, end in times if start != end]
    is_original = _has_whisper_dialect(table.raw.source)
    min_duration = _MIN_WHISPER_DURATION if is_original else _MIN_RESAVED_WHISPER_DURATION
    return 1000 if statistics.median(durations or [min_duration]) >= min_duration else 1


def _has_whisper_dialect(source: TableSource) -> bool:
    """Return whether `source` is a TSV file, or a CSV file that quotes text as whisper.cpp does."""
    if isinstance(source, Path) and source.suffix.lower() == ".csv":
        return any(',"' in line for _, line in islice(limits.iter_lines(source), 1, 2))
    return get_source_suffix(source) == ".tsv"
