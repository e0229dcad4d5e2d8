"""Detection of the column that has each role in a table, such as path, label or start."""

import logging
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path

from intone.errors import CorpusError, UsageError
from intone.io.cells import parse_channel, parse_seconds
from intone.io.dataframes import FrameTable, TableSource
from intone.io.path_resolution import PathResolver
from intone.io.tables import STDIN_PATH, RawTable, Row, normalize_column_name, read_raw_table
from intone.results import Span

logger = logging.getLogger(__name__)

# Recognized column names, separated by spaces, in order of precedence.
_COLUMN_NAMES_BY_ROLE = {
    "path": "path file filename file_name filepath file_path audio audio_path audio_file "
    "audio_filepath audiofile wav wav_path wav_file wav_filename recording clip file_id "
    "begin_path begin_file",
    "label": "label emotion class emotion_label category emo target labels emotions",
    "speaker": "speaker speaker_id speakerid speaker_name spk spk_id spkr spkrid actor actor_id "
    "actorid subject subject_id participant participant_id talker client_id",
    "start": "start begin beginning onset tmin xmin t_start tstart",
    "end": "end stop finish tmax xmax t_end tend",
    "duration": "duration dur delta",
    "channel": "channel chan",
    "split": "split set subset partition split_set",
    "gender": "gender sex",
    "votes": "votes",
}
_TIME_ROLES = ("start", "end", "duration")
# Unit suffixes of time column names, including those of Praat, ELAN and Raven.
_SECONDS_PER_UNIT = {
    **dict.fromkeys(("", "s", "sec", "secs", "seconds", "ss_msec", "hh_mm_ss_ms"), 1.0),
    **dict.fromkeys(("hh_mm_ss", "h_mm_ss", "mm_ss", "hms"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 1e-3),
    **dict.fromkeys(("min", "mins", "minutes"), 60.0),
}
_UNSUPPORTED_UNITS = ("sample", "samples", "frame", "frames", "pal", "ntsc")
_DATE_PATTERN = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d|\d [a-z]{3,} \d{4}", re.IGNORECASE
)
_CHANNEL_PATTERN = re.compile(r"^(ch[a-z]*\W?)?\d|^([ablr]|left|right)$", re.IGNORECASE)
_MISSING_VALUES = frozenset({"na", "n/a", "#n/a", "nan", "nat", "null", "-", "?"})


def _generate_time_keys(names: Iterable[str], units: Iterable[str]) -> list[str]:
    """Return the column keys of the form [segment_]NAME[_time][[_in]_UNIT]."""
    suffixes = []
    for unit in units:
        suffixes += [f"_{unit}", f"_in_{unit}"] if unit else [""]
    return [
        f"{prefix}{name}{infix}{suffix}"
        for name in names
        for suffix in suffixes
        for prefix in ("", "segment_")
        for infix in ("", "_time", "time")
    ]


def _generate_role_keys(role: str) -> list[str]:
    names = _COLUMN_NAMES_BY_ROLE[role].split()
    return _generate_time_keys(names, _SECONDS_PER_UNIT) if role in _TIME_ROLES else names


COLUMN_KEYS_BY_ROLE = {role: _generate_role_keys(role) for role in _COLUMN_NAMES_BY_ROLE}


class Table:
    """A table whose columns have been assigned roles.

    Args:
        source: A table file, a data frame, or a table that has already been read.
        column_roles: The user's column name for a role. An empty name disables the role, and
            roles that are not listed are detected.
        required_role: The role whose column identifies the header row.

    Attributes:
        raw: The header and rows as read.
        rows: `raw.rows` without missing-value markers such as "NA".
        key_by_role: The column key of each role that the table has.

    Raises:
        UsageError: If `column_roles` has an unknown role.
        CorpusError: If the table is unreadable, lacks a required or named column, or has time
            columns that cannot be interpreted.
    """

    def __init__(
        self,
        source: TableSource | RawTable,
        column_roles: Mapping[str, str],
        required_role: str = "path",
    ) -> None:
        if unknown_roles := set(column_roles) - set(COLUMN_KEYS_BY_ROLE):
            raise UsageError(
                f"--column: unknown role {min(unknown_roles)!r}; "
                f"expected one of {', '.join(COLUMN_KEYS_BY_ROLE)}"
            )
        if not isinstance(source, RawTable):
            source = _read_with_required_column(source, column_roles, required_role)
        self.raw = source
        column_roles = {**source.default_roles, **column_roles}
        self.rows = [(number, drop_missing_values(row)) for number, row in self.raw.rows]
        self.key_by_role = self._assign_roles(column_roles)
        self._assign_offset_column(column_roles)
        self._validate_time_columns()

    def log_roles(self, roles: Iterable[str], vote_keys: Sequence[str] = ()) -> None:
        """Log the column that each of `roles` is read from, and the vote columns, if any."""
        column_names = self.raw.column_names
        assignments = [
            f"{role} from {column_names[self.key_by_role[role]]!r}"
            for role in roles
            if role in self.key_by_role
        ]
        if vote_keys:
            vote_names = " and ".join(repr(column_names[key]) for key in vote_keys)
            assignments.append(f"votes from {vote_names}")
        source = self.raw.source
        if isinstance(source, FrameTable) or source == STDIN_PATH:
            short_name = self.raw.name
        else:
            short_name = source.name or self.raw.name
        logger.info("%s: reading %s", short_name, ", ".join(assignments))

    def get_role_cells(self, row: Row) -> dict[str, str]:
        """Return the cells of `row` by role, omitting missing values."""
        row = drop_missing_values(row)
        return {role: row[key] for role, key in self.key_by_role.items() if key in row}

    def get_extra_column_names(self, roles: Iterable[str]) -> dict[str, str]:
        """Return the name, by column key, of each column that has none of `roles`."""
        role_keys = {self.key_by_role.get(role) for role in roles}
        return {key: name for key, name in self.raw.column_names.items() if key not in role_keys}

    def get_column_key(self, column_name: str) -> str:
        """Return the key of a column that the user named.

        Raises:
            CorpusError: If the table has no such column.
        """
        key = normalize_column_name(column_name)
        if key not in self.raw.column_names:
            raise CorpusError(
                f"{self.raw.name} has no column {column_name!r}; "
                f"its columns are {', '.join(self.raw.column_names.values())}"
            )
        return key

    def get_unique_values(self, key: str) -> set[str]:
        """Return the distinct values in a column, omitting missing values."""
        return {row[key] for _, row in self.rows if key in row}

    def resolve_audio_path(self, row_number: int, row: Row) -> Path:
        """Return the audio that a row's path cell refers to, which may not exist.

        Raises:
            CorpusError: If the row has no path, or its audio is ambiguous or unusable.
        """
        if row_error := self.raw.row_errors.get(row_number):
            raise CorpusError(f"{self.raw.format_location(row_number)}: {row_error}")
        cell = row.get(self.key_by_role.get("path", ""))
        if cell is None:
            raise CorpusError(f"{self.raw.format_location(row_number)} has no path")
        return self.raw.audio_paths.get(cell) or self._path_resolver.resolve_path(cell)

    def parse_span(self, row_number: int, row: Row, *, allow_empty: bool = False) -> Span | None:
        """Parse the time range and channel of a row.

        Args:
            row_number: The row's number, for error messages.
            row: The row's cells by column key.
            allow_empty: Whether the end may equal the start.

        Returns:
            The span, with an infinite `end` if the row has no end or duration. None if the row
            has neither a start nor a channel, and so refers to the whole recording.

        Raises:
            CorpusError: If a time or the channel is invalid.
        """
        cells = self.get_role_cells(row)
        location = self.raw.format_location(row_number)

        def parse_time(role: str) -> float | None:
            if role not in cells:
                return None
            seconds_per_unit = _get_seconds_per_unit(self.key_by_role[role])
            return parse_seconds(cells[role], location, seconds_per_unit)

        start = parse_time("start")
        end = parse_time("end")
        channel = _parse_channel_list(cells["channel"], location) if "channel" in cells else None
        if channel and {"selection", "view"} <= self.raw.column_names.keys():
            channel -= 1  # A Raven selection table numbers channels from 1.
        if start is None:
            if end is not None:
                raise CorpusError(f"{location} has an end but no start")
            return None if channel is None else Span(0.0, math.inf, channel=channel)
        if end is None:
            duration = parse_time("duration")
            end = math.inf if duration is None else start + duration
        if end < start or (end == start and not allow_empty):
            raise CorpusError(f"{location}: end ({end:g} s) must be after start ({start:g} s)")
        return Span(start, end, channel=channel)

    @cached_property
    def _path_resolver(self) -> PathResolver:
        cells = self.get_unique_values(self.key_by_role["path"])
        return PathResolver(self.raw.base_directory, cells)

    def _assign_roles(self, column_roles: Mapping[str, str]) -> dict[str, str]:
        key_by_role = {}
        for role in COLUMN_KEYS_BY_ROLE:
            if role == "votes":  # Votes can span several columns; the corpus reader finds them.
                continue
            if role not in column_roles:
                key = self._detect_column(role)
            else:
                key = self.get_column_key(column_roles[role]) if column_roles[role] else None
            if key:
                key_by_role[role] = key
        return key_by_role

    def _detect_column(self, role: str) -> str | None:
        for key in COLUMN_KEYS_BY_ROLE[role]:
            if key in self.raw.column_names and self._has_plausible_values(role, key):
                return key
        return None

    def _has_plausible_values(self, role: str, key: str) -> bool:
        # In a call log, "start" can be a date and "channel" can be "phone" or "web".
        if role in _TIME_ROLES:
            return not any(map(_DATE_PATTERN.search, self.get_unique_values(key)))
        if role == "channel":
            return any(map(_CHANNEL_PATTERN.search, self.get_unique_values(key)))
        return True

    def _assign_offset_column(self, column_roles: Mapping[str, str]) -> None:
        """Treat "offset" as the end if there is a start (onset) column, else as the start."""
        role = "end" if "start" in self.key_by_role else "start"
        offset_key = self.raw.find_column(_generate_time_keys(["offset"], _SECONDS_PER_UNIT))
        if offset_key and role not in self.key_by_role and role not in column_roles:
            self.key_by_role[role] = offset_key
        # In a multi-file Raven table, Begin Time and End Time accumulate across the files.
        if "file_offset_s" in self.raw.column_names and "start" not in column_roles:
            self.key_by_role["start"] = "file_offset_s"
            end_key = self.key_by_role.pop("end", None)
            if end_key and "duration" not in self.key_by_role:
                raise CorpusError(
                    f"{self.raw.name} has Raven's 'File Offset' column, "
                    "which requires a 'Delta Time' column"
                )

    def _validate_time_columns(self) -> None:
        column_names = self.raw.column_names
        for role in ("start", "end"):
            if role in self.key_by_role:
                continue
            names = _COLUMN_NAMES_BY_ROLE[role].split()
            if key := self.raw.find_column(_generate_time_keys(names, _UNSUPPORTED_UNITS)):
                raise CorpusError(
                    f"{self.raw.name}: column {column_names[key]!r} must be "
                    "in seconds or milliseconds"
                )
        end_key = self.key_by_role.get("end")
        if end_key and "start" not in self.key_by_role and self.get_unique_values(end_key):
            raise CorpusError(
                f"{self.raw.name} has an end column, {column_names[end_key]!r}, but no start "
                "column; set one with --column start=NAME, or ignore the end with --column end="
            )


def drop_missing_values(row: Row) -> Row:
    """Return `row` without the cells that are missing-value markers, such as "NA" or "null"."""
    if _MISSING_VALUES.isdisjoint(map(str.lower, row.values())):
        return row  # Sharing the row halves a table's memory.
    return {key: cell for key, cell in row.items() if cell.lower() not in _MISSING_VALUES}


def _parse_channel_list(text: str, location: str) -> int | None:
    """Parse one channel. A list of several, such as lhotse's [0, 1], selects none."""
    channels = {parse_channel(element, location) for element in text.split(";")}
    return channels.pop() if len(channels) == 1 else None


def _read_with_required_column(
    source: TableSource, column_roles: Mapping[str, str], role: str
) -> RawTable:
    """Read a table whose header is the row that has a column for `role`."""
    if column_name := column_roles.get(role):
        header_keys = {normalize_column_name(column_name)}
        return read_raw_table(source, header_keys, f"column {column_name!r}")
    header_keys = set(COLUMN_KEYS_BY_ROLE[role])
    description = f"{role} column"
    if role == "start":
        header_keys.add("offset")
    if role == "path":
        description += " (set it with --column path=NAME)"
    return read_raw_table(source, header_keys, description)


@lru_cache
def _get_seconds_per_unit(key: str) -> float:
    # The longest suffix takes precedence: ELAN's "ss.msec" is seconds, not milliseconds.
    matching_units = [unit for unit in _SECONDS_PER_UNIT if key.endswith(f"_{unit}")]
    return _SECONDS_PER_UNIT[max(matching_units, key=len, default="")]
