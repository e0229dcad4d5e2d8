"""Expansion of a command's inputs (files, directories and tables) into one item per result."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from intone.audio import expand_paths, find_audio_files
from intone.audio.column_stores import FrameStore
from intone.errors import CorpusError, IntoneError
from intone.io.columns import Table
from intone.io.dataframes import FrameTable, TableSource
from intone.io.json_records import JSON_SUFFIXES
from intone.io.manifests import read_manifest, read_recording_table
from intone.io.manifests.kaldi import RECORDINGS_FILE_NAME
from intone.io.tables import STDIN_PATH, TABLE_SUFFIXES, Row, get_source_suffix
from intone.results import Failure, Span

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class InputItem:
    """A recording, or a span of one, that yields one result.

    Attributes:
        file: The path as the user wrote it.
        path: The resolved path to open.
        span: The time range and channel from a table row, or None for the whole recording.
        columns: The other cells of the table row, by column name.
        speaker: The cell of the table row's speaker column, if any.
        audio_store: Keeps `path` valid if the audio is embedded in a data frame.
    """

    file: str
    path: str
    span: Span | None = None
    columns: dict[str, str] = field(default_factory=dict)
    speaker: str | None = None
    audio_store: FrameStore | None = field(default=None, repr=False, compare=False)


def is_table_input(source: object) -> bool:
    """Return whether `source` lists recordings, as a table, manifest or `FrameTable` does.

    A directory that contains audio files stands for those files, even if it has a manifest.
    """
    if not isinstance(source, str | os.PathLike):
        return isinstance(source, FrameTable)
    path = Path(os.fsdecode(source))
    if source and path.is_dir():
        has_manifest = (path / RECORDINGS_FILE_NAME).is_file()
        return has_manifest and not any(find_audio_files(path, []))
    suffix = get_source_suffix(path)
    return path.name == RECORDINGS_FILE_NAME or suffix in TABLE_SUFFIXES or suffix in JSON_SUFFIXES


def list_input_items(
    sources: Iterable[str | os.PathLike[str] | FrameTable],
    column_roles: Mapping[str, str],
    *,
    include_raw: bool = False,
) -> list[InputItem | Failure]:
    """Expand directories and tables into input items.

    Args:
        sources: Audio files, directories, tables, manifests and data frames.
        column_roles: The user's column name for a role, as for `Table`.
        include_raw: Whether directories also yield headerless audio, as for `expand_paths`.

    Returns:
        One entry for each audio file and each table row, in order. An invalid row is a `Failure`
        that keeps the row's other columns. A table or directory that cannot be read is one
        `Failure`. Blank lines in a file are not rows.

    Raises:
        UsageError: If a source is not a path, or `column_roles` has an unknown role.
    """
    items: list[InputItem | Failure] = []
    for source in sources:
        if isinstance(source, FrameTable):
            items += _list_table_items(source, str(source), column_roles)
        elif is_table_input(source):
            items += _list_table_items(Path(source), os.fspath(source), column_roles)
        else:
            file_items = [
                path if isinstance(path, Failure) else InputItem(file=path, path=path)
                for path in expand_paths([source], include_raw=include_raw)
            ]
            if source and source != str(STDIN_PATH) and Path(source).is_dir():
                file_items = _add_manifest_columns(file_items, Path(source), column_roles)
            items += file_items
    return items


def get_item_paths(items: Sequence[InputItem | Failure]) -> list[str]:
    """Return the resolved path of each item that is not a failure."""
    return [item.path for item in items if isinstance(item, InputItem)]


def group_items_by_recording(items: Sequence[InputItem | Failure]) -> list[dict[int, InputItem]]:
    """Group the spans of each recording, by index in `items`. Any other item is its own group."""
    groups: dict[str | int, dict[int, InputItem]] = defaultdict(dict)
    for index, item in enumerate(items):
        if isinstance(item, InputItem):
            groups[item.path if item.span else index][index] = item
    return list(groups.values())


def map_recordings[T](
    process_groups: Callable[[list[list[InputItem]]], Iterable[Sequence[T]]],
    items: Sequence[InputItem | Failure],
) -> Iterator[T | Failure]:
    """Process items in groups, so that all spans of one recording share one decoding pass.

    Args:
        process_groups: Receives the groups, and yields one result per item for each group.
        items: The inputs. An item with no span is a group of its own.

    Yields:
        Each item's result, in the order of `items`. A `Failure` is passed through.
    """
    groups = group_items_by_recording(items)
    results = process_groups([list(group.values()) for group in groups])
    processed_groups = zip(groups, results, strict=True)

    pending_results: dict[int, T] = {}
    for index, item in enumerate(items):
        if isinstance(item, Failure):
            yield item
            continue
        if index not in pending_results:
            group, group_results = next(processed_groups)
            pending_results.update(zip(group.keys(), group_results, strict=True))
        yield pending_results.pop(index)


def _add_manifest_columns(
    items: list[InputItem | Failure], directory: Path, column_roles: Mapping[str, str]
) -> list[InputItem | Failure]:
    """Give a directory's files the columns of the manifest rows that describe them as a whole."""
    try:
        table = read_manifest(directory, column_roles)
    except IntoneError as error:
        logger.warning("ignoring the manifest: %s", error)
        return items
    if table is None:
        return items
    row_items = [
        item for item in _convert_rows(table, str(directory)) if isinstance(item, InputItem)
    ]
    if any(item.span for item in row_items):
        logger.warning(
            "%s: scoring whole files; to score the segments, pass the manifest file", directory
        )
    row_by_path = {Path(item.path).absolute(): item for item in row_items if not item.span}

    def add_columns(item: InputItem) -> InputItem:
        row = row_by_path.get(Path(item.path).absolute())
        return replace(item, columns=row.columns, speaker=row.speaker) if row else item

    return [add_columns(item) if isinstance(item, InputItem) else item for item in items]


def _list_table_items(
    source: TableSource, name: str, column_roles: Mapping[str, str]
) -> list[InputItem | Failure]:
    try:
        table = read_recording_table(source, column_roles)
    except CorpusError as error:
        return [_build_failure(name, source, error, {})]
    return _convert_rows(table, name)


def _build_failure(
    name: str, source: TableSource, error: CorpusError, columns: dict[str, str]
) -> Failure:
    # The failure's `file` already names the table.
    message = re.sub(f"^{re.escape(str(source))}[:,]? ", "", str(error))
    return Failure(name, message, columns)


def _convert_rows(table: Table, name: str) -> list[InputItem | Failure]:
    table.log_roles(["path", "start", "end", "duration", "channel"])
    path_key = table.key_by_role["path"]
    extra_column_names = table.get_extra_column_names(["path"])

    items: list[InputItem | Failure] = []
    for row_number, row in _list_input_rows(table):
        columns = {column: row.get(key, "") for key, column in extra_column_names.items()}
        try:
            path = table.resolve_audio_path(row_number, row)
            span = table.parse_span(row_number, row)
        except CorpusError as error:
            items.append(_build_failure(name, table.raw.source, error, columns))
        else:
            # A bare "-" would make the decoder read standard input.
            path_text = "./-" if path == STDIN_PATH else str(path)
            speaker = table.get_role_cells(row).get("speaker")
            items.append(
                InputItem(row[path_key], path_text, span, columns, speaker, table.raw.audio_store)
            )
    return items or [Failure(name, "the table has no rows")]


def _list_input_rows(table: Table) -> list[tuple[int, Row]]:
    """Return the rows, including a data frame's all-null rows so that results align with it."""
    if not isinstance(table.raw.source, FrameTable):
        return table.raw.rows
    rows = dict(table.raw.rows)
    return [(number, rows.get(number, {})) for number in range(len(table.raw.source.grid) - 1)]
