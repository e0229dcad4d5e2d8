"""The CSV file that `intone label` appends to, with one row per labeled or skipped segment."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from intone.adaptation.active_learning import SAMPLING_COLUMN, is_random_sample
from intone.adaptation.csv_editing import append_csv_row, remove_csv_row
from intone.corpora import Clip
from intone.errors import CorpusError, UsageError
from intone.io.columns import Table
from intone.io.csv_output import format_csv_row
from intone.io.path_resolution import PathResolver
from intone.io.tables import Row, TextLayout, normalize_column_name
from intone.labels import normalize_label
from intone.results import Span
from intone.utils.filesystem import write_text
from intone.utils.overwrite import is_nonempty_file

_ROLE_COLUMNS = ("path", "start", "end", "channel", "speaker", "label")
_FORMULA_PREFIXES = ("=", "+", "-", "@", " ")
# A path cell is UTF-8, is stripped, and may use Windows separators.
_UNSTORABLE_PATH_PATTERN = re.compile(r"[\\\r\n\ud800-\udfff]|^\s|\s$")


@dataclass(frozen=True)
class LabelRow:
    """One row of a label table.

    Attributes:
        path: The resolved path of the recording.
        span: The time range and channel.
        label: The normalized class name, or "" for a skipped segment.
        is_random: Whether the segment was sampled at random.
    """

    path: Path
    span: Span
    label: str
    is_random: bool


class LabelTable:
    """A label file, which the user may edit at any time. Existing cells are never rewritten."""

    def __init__(self, path: Path) -> None:
        # Path cells are relative to the file itself, not to a link to it.
        self.path = path.resolve() if path.is_symlink() else path
        self._resolved_paths: dict[str, Path] = {}  # by path cell
        self._parsed_content = b""
        self._rows: list[LabelRow] = []
        self._layout: TextLayout | None = None
        self._has_decimal_comma = False

    def exists(self) -> bool:
        """Return whether the file exists and is not empty."""
        return is_nonempty_file(self.path)

    def create_if_missing(self) -> None:
        """Write the header row, unless the file has any content."""
        if not self.exists():
            write_text(self.path, format_csv_row([*_ROLE_COLUMNS, SAMPLING_COLUMN]))

    def read_rows(self) -> list[LabelRow]:
        """Return the rows that have a path; none if the file is missing.

        Raises:
            UsageError: If the file is malformed, or is not a label table.
            CorpusError: If a row has an invalid time or channel.
        """
        content = self.path.read_bytes() if self.exists() else b""
        if content != self._parsed_content:
            self._rows = self._parse_rows() if content else []
            self._parsed_content = content
        return self._rows

    def append_row(self, clip: Clip, label: str, sampling_strategy: str) -> Row:
        """Append the row for `clip`, and sync it to disk. If this raises, nothing was appended.

        Returns:
            The cells as written, which is the argument of `remove_row`.

        Raises:
            UsageError: If the file is malformed, or is not a label table.
            CorpusError: If a row is invalid, or the file lacks a column that identifies `clip`.
        """
        self.create_if_missing()
        layout = self._read_layout()
        # A spreadsheet with a decimal comma would read 20.440 as 20440.
        decimal_separator = "," if self._has_decimal_comma else "."
        row = {
            "path": self._format_path(clip.path),
            "start": f"{clip.start:.3f}".replace(".", decimal_separator),
            "end": f"{clip.end:.3f}".replace(".", decimal_separator),
            "channel": "" if clip.channel is None else str(clip.channel),
            "speaker": " ".join((clip.speaker or "").split()),
            "label": label,
            SAMPLING_COLUMN: sampling_strategy,
        }
        for key in ("end", "channel"):
            if row[key] and key not in map(normalize_column_name, layout.header):
                raise CorpusError(f"{self.path} has no column {key!r}; add it to the header")
        return append_csv_row(self.path, layout, row)

    def remove_row(self, row: Row) -> bool:
        """Remove a row that `append_row` returned, unless it was edited, copied or deleted.

        Returns:
            Whether the row was removed.
        """
        return self.exists() and remove_csv_row(self.path, self._read_layout(), row)

    def can_store_path(self, audio_path: Path) -> bool:
        """Return whether the cell for `audio_path` would be read back as the same file."""
        return not _UNSTORABLE_PATH_PATTERN.search(self._format_path(audio_path))

    def _read_layout(self) -> TextLayout:
        self.read_rows()
        assert self._layout is not None
        return self._layout

    def _parse_rows(self) -> list[LabelRow]:
        try:
            table = Table(self.path, {role: role for role in ("path", "start", "label")})
            table.get_column_key(SAMPLING_COLUMN)
        except CorpusError as error:
            raise UsageError(f"{error}; fix the label table, or choose another --output") from error
        # Role detection ignores a column with an implausible cell, such as a date in `end`.
        table.key_by_role = {role: role for role in _ROLE_COLUMNS if role in table.raw.column_names}
        self._layout = table.raw.layout
        self._has_decimal_comma = any("," in cell for cell in table.get_unique_values("start"))
        path_cells = table.get_unique_values("path")
        resolver = PathResolver(self.path.parent, path_cells)
        for cell in path_cells - self._resolved_paths.keys():
            self._resolved_paths[cell] = resolver.resolve_path(cell).resolve()
        return [
            LabelRow(
                path=self._resolved_paths[row["path"]],
                span=table.parse_span(row_number, row) or Span(0.0, math.inf),
                label=normalize_label(row.get("label", "")),
                is_random=is_random_sample(row),
            )
            for row_number, row in table.rows
            if "path" in row
        ]

    def _format_path(self, audio_path: Path) -> str:
        """Return `audio_path` relative to the table, in a form that is not a formula."""
        path = audio_path.resolve()
        directory = self.path.resolve().parent
        if path.anchor == directory.anchor:  # Windows has no relative path between drives
            path = path.relative_to(directory, walk_up=True)
        cell = path.as_posix()
        return f"./{cell}" if cell.startswith(_FORMULA_PREFIXES) else cell
