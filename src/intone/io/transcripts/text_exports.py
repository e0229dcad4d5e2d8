"""Readers of tab-delimited text with no header: Audacity labels and ELAN's text export."""

import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from intone.errors import CorpusError
from intone.io.cells import parse_seconds
from intone.io.transcripts.captions import parse_timeline
from intone.io.transcripts.cues import Cue, NoTranscriptError, ReadRequest, validate_times
from intone.io.transcripts.limits import iter_lines, limit_cues
from intone.io.transcripts.table_rows import read_table_rows
from intone.io.transcripts.tiers import group_tiers, select_tier_cues

_TIME_PATTERN = re.compile(r"(?:\d++:){0,3}\d++(?:[.,]\d+)?")
# ELAN can start with the media files, and Audacity writes a frequency range after a backslash.
_SKIPPED_LINE_PREFIXES = ("#", '"#', "\\\t")
_MAX_FIELD_COUNT = 20  # ELAN writes two names, three times in four formats, a value and a path.

type _Row = tuple[str, list[str]]  # the location and the fields


def read_text_export(path: Path, request: ReadRequest) -> Iterable[Cue]:
    """Read Audacity labels, an ELAN export or, if the first line has no times, a table."""
    with closing(_iter_rows(path)) as rows:
        _, first_fields = next(rows, ("", []))
    time_flags = [_is_time(field) for field in first_fields]
    if time_flags[:2] == [True, True] and len(time_flags) <= 3 and path.suffix.lower() == ".txt":
        return _read_audacity_labels(path, request)
    if sum(time_flags) >= 2 and (len(time_flags) > 3 or not time_flags[0]):
        return _read_elan_export(path, request)
    return _read_headed_table(path, request)


def _iter_rows(path: Path) -> Generator[_Row]:
    for line_number, line in iter_lines(path):
        if line.strip() and not line.startswith(_SKIPPED_LINE_PREFIXES):
            fields = [field.strip() for field in line.split("\t", _MAX_FIELD_COUNT)]
            yield f"{path}, line {line_number}", fields


def _is_time(field: str) -> bool:
    return _TIME_PATTERN.fullmatch(field) is not None


def _read_headed_table(path: Path, request: ReadRequest) -> Iterable[Cue]:
    try:
        return read_table_rows(path, request)
    except CorpusError as error:
        if not request.is_transcript or path.suffix.lower() != ".txt":
            raise
        # Recognizers write plain text beside their timed formats.
        raise NoTranscriptError(f"a transcript requires timestamps, but {error}") from error


def _read_audacity_labels(path: Path, request: ReadRequest) -> list[Cue]:
    cues = []
    for location, fields in limit_cues(_iter_rows(path), path):
        if len(fields) < 2:
            raise CorpusError(f"{location}: expected a start, an end and a label, between tabs")
        start, end = (parse_seconds(field, location) for field in fields[:2])
        cues.append(validate_times(Cue(start, end, " ".join(fields[2:])), location))
    return parse_timeline(cues, path, request) or cues


def _read_elan_export(path: Path, request: ReadRequest) -> Iterator[Cue]:
    """Read rows of [tier] [participant] BEGIN... END... [DURATION...] annotation [file...]."""
    rows = list(limit_cues(_iter_rows(path), path))
    column_count = max(len(fields) for _, fields in rows)
    for _, fields in rows:
        fields += [""] * (column_count - len(fields))
    first_fields = rows[0][1]
    text_index = column_count - 1
    while not _is_time(first_fields[text_index - 1]) and not any(
        fields[text_index] for _, fields in rows
    ):
        text_index -= 1  # Every line has a trailing tab.
    has_file_name = first_fields[text_index].lower().endswith(".eaf")
    while first_fields[text_index].lower().endswith(".eaf"):
        text_index -= 1
    start_index, end_index, seconds_per_unit = _find_time_columns(rows, text_index)

    named_cues = []
    for location, fields in rows:
        tier_name, participant = [*fields[:start_index], "", ""][:2]
        cue = Cue(
            parse_seconds(fields[start_index], location, seconds_per_unit),
            parse_seconds(fields[end_index], location, seconds_per_unit),
            fields[text_index],
            participant,
            recording=fields[text_index + 1][:-4] if has_file_name else "",
        )
        named_cues.append((tier_name, validate_times(cue, location)))
    return select_tier_cues(group_tiers(named_cues), path, request)


def _find_time_columns(rows: Sequence[_Row], text_index: int) -> tuple[int, int, float]:
    """Return the indices of the begin and end columns, and the seconds per unit of both."""
    location, first_fields = rows[0]
    indices = [index for index in range(text_index) if _is_time(first_fields[index])]
    notations = {index: _detect_notation(fields[index] for _, fields in rows) for index in indices}
    # Tiers and participants can have numbers as names.
    while len(indices) > 2 and indices[0] < 2 and notations[indices[0]] == "milliseconds":
        times = [first_fields[index] for index in indices]
        if len(times) == 3 and all(map(str.isdecimal, times)):
            begin, end, duration = map(float, times)
            if begin + duration == end:
                break
        del indices[0]
    if len(indices) < 2:
        raise CorpusError(
            f"{location}: expected a begin time and an end time before the annotation"
        )

    # Each time is repeated in every notation that was selected for the export.
    start_index, *other_indices = indices
    end_index = next(
        (index for index in other_indices if notations[index] == notations[start_index]),
        other_indices[0],
    )
    is_milliseconds = notations[start_index] == notations[end_index] == "milliseconds"
    return start_index, end_index, 1e-3 if is_milliseconds else 1.0


def _detect_notation(times: Iterable[str]) -> str:
    for time in times:
        if not time.isdecimal():
            return "clock" if ":" in time else "seconds"
    return "milliseconds"
