"""The input of the manifest readers, and the lookup of the audio that a manifest names."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from intone.io.json_records import JSON_SUFFIXES, Record, iter_json_records
from intone.io.table_limits import read_table_text
from intone.io.tables import get_source_suffix


@dataclass(frozen=True)
class Manifest:
    """A file or directory whose format is not yet known. The readers share one read of it.

    Attributes:
        path: The file or directory.
        column_roles: The user's column name for a role.
    """

    path: Path
    column_roles: Mapping[str, str]

    @cached_property
    def json_text(self) -> str:
        """The content of a JSON or JSON Lines file, or "" for any other input."""
        is_json = get_source_suffix(self.path) in JSON_SUFFIXES and not self.path.is_dir()
        return read_table_text(self.path) if is_json else ""

    @cached_property
    def first_record(self) -> Record:
        """The first JSON object, or an empty one."""
        return next((record for _, record in self.iter_records()), {})

    def iter_records(self) -> Iterator[tuple[int, Record]]:
        """Yield each JSON object with its number."""
        return iter_json_records(self.json_text)


def find_recipe_relative_files(cells: Iterable[str], directory: Path) -> dict[str, Path]:
    """Locate the paths that are relative to the directory in which a recipe was run.

    That is an ancestor of `directory`, or the working directory. A bare file name is not looked
    up there, because an unrelated file is too likely to have it.

    Returns:
        The file of each cell that was found, unless it is relative to `directory` itself.
    """
    roots = [*directory.absolute().parents, Path()]
    path_by_cell = {}
    for cell in set(cells):
        path = Path(cell)
        if path.is_absolute() or len(path.parts) < 2 or (directory / path).is_file():
            continue
        if found_path := next(filter(Path.is_file, (root / path for root in roots)), None):
            path_by_cell[cell] = found_path
    return path_by_cell
