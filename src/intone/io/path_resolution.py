"""Resolution of the paths in a table's cells to audio files."""

import os
import unicodedata
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path, PureWindowsPath

from intone.audio import AUDIO_SUFFIXES, find_audio_files
from intone.audio.embedded import (
    convert_zip_url,
    has_container_component,
    is_embedded_path,
    is_remote_url,
)
from intone.errors import CorpusError

type _PathParts = tuple[str, ...]


class PathResolver:
    """Resolves a table's path cells, including those written on another machine.

    A cell may omit leading directories or the extension. It may have extra leading directories
    only if all external paths share them, so that they cannot distinguish two recordings.

    Args:
        base_directory: The directory that relative paths start from, and that is searched.
        cells: All path cells of the table.
    """

    def __init__(self, base_directory: Path, cells: Iterable[str]) -> None:
        self._base_directory = base_directory
        self._path_by_cell: dict[str, Path] = {}  # Many rows can be spans of one recording.
        self._base_parts = _split_path(str(base_directory.resolve()))
        external_directories = [_split_path(cell)[:-1] for cell in cells if _is_external(cell)]
        # The inputs are tuples, so the prefix consists of whole path components.
        self._external_prefix = tuple(os.path.commonprefix(external_directories))  # noqa: RUF071

    def resolve_path(self, cell: str) -> Path:
        """Return the audio file that `cell` refers to.

        If no file matches, the literal path is returned, and decoding reports it as missing.

        Raises:
            CorpusError: If several files match.
        """
        if cell not in self._path_by_cell:
            self._path_by_cell[cell] = self._find_path(convert_zip_url(cell))
        return self._path_by_cell[cell]

    def _find_path(self, cell: str) -> Path:
        literal_path = self._base_directory / Path(cell.replace("\\", "/"))
        literal_path = _find_equivalent_path(literal_path)
        if literal_path.is_file() or is_embedded_path(literal_path):
            return literal_path
        if is_remote_url(cell):
            return Path(cell)
        if has_container_component(Path(cell)) and not literal_path.parent.is_dir():
            return literal_path  # A file with the same name is not the missing container's audio.
        # If an external directory exists, a file that is absent from it is really missing.
        if _is_external(cell) and literal_path.parent.is_dir():
            return literal_path

        parts = _split_path(cell)
        name = parts[-1] if parts else ""
        if Path(name).suffix not in AUDIO_SUFFIXES and name not in self._files_by_name:
            name = Path(name).stem  # The cell names a sidecar file, such as a TextGrid or .eaf.
        matches = {
            path
            for path in self._files_by_name.get(name, [])
            if self._has_matching_directory(cell, path)
        }
        if len(matches) > 1:
            raise CorpusError(
                f"path {cell!r} is ambiguous: it matches {min(matches)} and {max(matches)}; "
                "use the full path"
            )
        return matches.pop() if matches else literal_path

    def _has_matching_directory(self, cell: str, path: Path) -> bool:
        cell_parts = _split_path(cell)[:-1]
        file_parts = _split_path(str(path.relative_to(self._base_directory)))[:-1]
        if _has_suffix(self._base_parts + file_parts, cell_parts):
            return True
        if not (_is_external(cell) and _has_suffix(cell_parts, file_parts)):
            return False
        extra_parts = cell_parts[: len(cell_parts) - len(file_parts)]
        return self._external_prefix[: len(extra_parts)] == extra_parts

    @cached_property
    def _files_by_name(self) -> dict[str, list[Path]]:
        files_by_name: dict[str, list[Path]] = {}
        for path in find_audio_files(self._base_directory, []):
            for name in (path.name, path.stem):
                files_by_name.setdefault(normalize_file_name(name), []).append(path)
        return files_by_name


def normalize_file_name(name: str) -> str:
    """Return `name` in NFC and case-folded, for comparison across file systems."""
    return unicodedata.normalize("NFC", name).casefold()


def _find_equivalent_path(path: Path) -> Path:
    """Respell each component in the Unicode normal form that the file system has."""
    if str(path).isascii() or path.exists():
        return path
    equivalent_path = Path()
    for part in path.parts:
        forms = (part, unicodedata.normalize("NFC", part), unicodedata.normalize("NFD", part))
        candidates = [equivalent_path / form for form in forms]
        equivalent_path = next(filter(Path.exists, candidates), candidates[0])
    return equivalent_path


def _split_path(path: str) -> _PathParts:
    return tuple(map(normalize_file_name, PureWindowsPath(path).parts))


def _is_external(cell: str) -> bool:
    """Return whether the path is absolute or leaves the base directory."""
    return bool(PureWindowsPath(cell).anchor) or cell.startswith(("..", "~"))


def _has_suffix(parts: _PathParts, suffix: _PathParts) -> bool:
    return len(suffix) <= len(parts) and parts[len(parts) - len(suffix) :] == suffix
