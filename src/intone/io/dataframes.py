"""Conversion of pandas, Polars, Arrow, Parquet and Hugging Face data to rows of text.

Cells become text so that a data frame is interpreted by the same code as a table file.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from intone.audio.audio_cells import get_cell_path, is_audio_cell
from intone.audio.column_stores import (
    AudioEntry,
    FrameStore,
    build_embedded_path,
    has_audio_cells,
    may_contain_audio,
    open_parquet_reader,
    open_parquet_store,
)
from intone.errors import CorpusError
from intone.io.cells import format_cell
from intone.io.table_errors import translate_table_errors
from intone.io.table_limits import check_table_shape, check_table_size
from intone.utils.filesystem import escape_surrogates

_FRAME_NAME = "the data frame"
_PARQUET_BATCH_ROW_COUNT = 256
_AUDIO_BATCH_ROW_COUNT = 16

type Grid = list[list[str]]
type _Column = tuple[str, Sequence[Any]]  # A list of these can have a name twice.


@dataclass(frozen=True, eq=False)
class FrameTable:
    """An in-memory copy of a data frame, which is accepted wherever a table file is.

    Attributes:
        grid: The column names, followed by one list of cells for each row.
        embedded_paths: The path of the embedded audio that each cell of the `path` column names.
        audio_store: The frame's audio, which must be referenced while those paths are in use.
    """

    grid: Grid = field(repr=False)
    embedded_paths: Mapping[str, Path] = field(default_factory=dict, repr=False)
    audio_store: FrameStore | None = field(default=None, repr=False)

    def __str__(self) -> str:
        return _FRAME_NAME

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the cells, for use in cache keys."""
        return hashlib.sha256(json.dumps(self.grid).encode()).hexdigest()


type TableSource = Path | FrameTable


class _ArrowCells(Sequence[Any]):
    """Converts an Arrow column's cells on access, so that memory-mapped audio is not copied."""

    def __init__(self, column: Any) -> None:
        self.column = column

    def __len__(self) -> int:
        return len(self.column)

    def __getitem__(self, index: Any) -> Any:
        return self.column[index].as_py()

    def __iter__(self) -> Iterator[Any]:
        return (cell.as_py() for cell in self.column)


class _ChainedCells(Sequence[Any]):
    """The concatenation of several columns, without a copy of their cells."""

    def __init__(self, parts: list[Sequence[Any]]) -> None:
        self._parts = parts

    def __len__(self) -> int:
        return sum(map(len, self._parts))

    def __getitem__(self, index: Any) -> Any:
        for part in self._parts:
            if index < len(part):
                return part[index]
            index -= len(part)
        raise IndexError(index)

    def __iter__(self) -> Iterator[Any]:
        return (cell for part in self._parts for cell in part)


def is_data_frame(value: object) -> bool:
    """Return whether `value` is a data frame, an Arrow table, or a dataset or its audio column.

    The check uses attributes, so that none of these libraries has to be imported.
    """
    if isinstance(value, Mapping) and hasattr(value, "column_names"):
        return True
    if hasattr(type(value), "columns") or hasattr(type(value), "column_names"):
        return True
    return _is_dataset_audio_column(value)


def to_table_source(value: Any) -> Any:
    """Convert a data frame to a `FrameTable`, and return any other value unchanged.

    Raises:
        CorpusError: If `value` is a streaming dataset, exceeds a limit, or has an invalid cell.
    """
    if not is_data_frame(value):
        return value
    with translate_table_errors(_FRAME_NAME):
        columns = _extract_columns(value)
        for audio_index, (_, cells) in enumerate(columns):
            if has_audio_cells(cells):
                store = FrameStore(cells).register()
                del columns[audio_index]
                return _build_audio_table(columns, store.entries, store.root, store)
        return FrameTable(_build_grid(columns))


def read_parquet_table(path: Path) -> FrameTable:
    """Read a Parquet file's cells as text. Its embedded audio stays in the file.

    Raises:
        UsageError: If the [parquet] extra is not installed.
    """
    with path.open("rb") as file:
        reader = open_parquet_reader(file)
        schema = reader.schema_arrow
        check_table_shape(reader.metadata.num_rows, len(schema.names))
        store = open_parquet_store(path)
        columns: list[_Column] = []
        size_bytes = 0
        for column in schema:
            if column.name == store.column_name:
                continue
            is_media = may_contain_audio(column.type)
            batch_size = _AUDIO_BATCH_ROW_COUNT if is_media else _PARQUET_BATCH_ROW_COUNT
            values: list[Any] = []
            for batch in reader.iter_batches(batch_size, columns=[column.name], use_threads=False):
                batch_values = batch.column(0).to_pylist()
                if is_media:
                    batch_values = list(map(_format_value, batch_values))
                size_bytes += sum(map(len, batch_values)) if is_media else batch.nbytes
                check_table_size(size_bytes)
                values += batch_values
            columns.append((column.name, values))
    columns = _name_classes(columns, _read_features(schema))
    if store.column_name is None:
        return FrameTable(_build_grid(columns))
    return _build_audio_table(columns, store.entries, path, None)


def write_parquet(rows: Sequence[Mapping[str, Any]], path: Path) -> None:
    """Write `rows`, each a mapping from column name to value, to the Parquet file `path`.

    Lone surrogates are escaped, as in text output.
    """
    import pyarrow
    from pyarrow import parquet

    def escape_value(value: Any) -> Any:
        return escape_surrogates(value) if isinstance(value, str) else value

    rows = [{escape_value(name): escape_value(row[name]) for name in row} for row in rows]
    parquet.write_table(pyarrow.Table.from_pylist(rows), path)


def _is_dataset_audio_column(value: Any) -> bool:
    """Return whether `value` is `dataset["audio"]`, whose iteration would require torchcodec."""
    if not hasattr(value, "column_name") or not hasattr(value, "source"):
        return False
    return type(value.features).__name__ == "Audio" and is_data_frame(value.source)


def _extract_columns(frame: Any) -> list[_Column]:
    if isinstance(frame, Mapping):  # datasets.DatasetDict
        return _concatenate_dataset_splits(frame)
    if hasattr(frame, "iloc"):
        return _extract_pandas_columns(frame)
    if _is_dataset_audio_column(frame):
        frame = frame.source.select_columns(frame.column_name)
    if hasattr(frame, "with_format"):  # datasets.Dataset
        if not hasattr(frame, "__len__"):
            raise CorpusError("streaming datasets are not supported; load with streaming=False")
        # The Arrow format leaves audio columns undecoded.
        return _extract_arrow_columns(frame.with_format("arrow")[:], frame.features.to_dict())
    if hasattr(frame, "to_pydict"):  # pyarrow.Table
        return _extract_arrow_columns(frame, _read_features(frame.schema))
    if hasattr(frame, "collect"):  # polars.LazyFrame
        frame = frame.collect()
    check_table_shape(*frame.shape)
    return list(frame.to_dict(as_series=False).items())


def _extract_pandas_columns(frame: Any) -> list[_Column]:
    check_table_shape(*frame.shape)
    # A named index is often the file name. `set_index(name, drop=False)` also keeps its column.
    columns = [
        (name, frame.index.get_level_values(level).to_series())
        for level, name in enumerate(frame.index.names)
        if name and name not in frame.columns
    ]
    return [
        (name, series.astype(object).where(series.notna().to_numpy(), None).tolist())
        for name, series in (*columns, *frame.items())
    ]


def _concatenate_dataset_splits(datasets: Mapping[str, Any]) -> list[_Column]:
    splits = []
    for split_name, dataset in datasets.items():
        columns = dict(_extract_columns(dataset))
        splits.append({"split": [split_name] * len(dataset), **columns})
    names = dict.fromkeys(name for split in splits for name in split)
    return [
        (name, _ChainedCells([split.get(name, [None] * len(split["split"])) for split in splits]))
        for name in names
    ]


def _extract_arrow_columns(table: Any, features: Mapping[str, Any]) -> list[_Column]:
    check_table_shape(table.num_rows, table.num_columns)
    columns: list[_Column] = [
        (name, _ArrowCells(column) if may_contain_audio(column.type) else column.to_pylist())
        for name, column in zip(table.column_names, table.columns, strict=True)
    ]
    return _name_classes(columns, features)


def _read_features(schema: Any) -> Mapping[str, Any]:
    """Return the Hugging Face feature of each column, from an Arrow schema's metadata."""
    metadata = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    return metadata.get("info", {}).get("features", {})


def _name_classes(columns: list[_Column], features: Mapping[str, Any]) -> list[_Column]:
    """Map `ClassLabel` indices, also in lists, to names, and -1 (no label) to None."""

    def get_name(value: Any, class_names: Mapping[int, str]) -> Any:
        if isinstance(value, list):
            return [name for element in value if (name := get_name(element, class_names))]
        return class_names.get(value)

    named_columns = []
    for name, values in columns:
        if class_names := _find_class_names(features.get(name)):
            values = [get_name(value, class_names) for value in values]
        named_columns.append((name, values))
    return named_columns


def _find_class_names(feature: Any) -> dict[int, str]:
    if isinstance(feature, list) and feature:  # The list notation of datasets before 4.0.
        return _find_class_names(feature[0])
    if not isinstance(feature, Mapping):
        return {}
    if isinstance(feature.get("names"), list):
        return dict(enumerate(feature["names"]))
    return _find_class_names(feature.get("feature")) if "_type" in feature else {}


def _build_audio_table(
    other_columns: list[_Column],
    entries: Sequence[AudioEntry],
    root: Path,
    audio_store: FrameStore | None,
) -> FrameTable:
    """Make the audio the `path` column, renaming an existing one to `input_path`."""
    digests_by_name = defaultdict(set)
    for entry in entries:
        digests_by_name[entry.name.strip()].add(entry.digest)
    cells = []
    embedded_paths = {}
    for entry in entries:
        cell = entry.name.strip()
        if entry.digest:
            path = build_embedded_path(root, entry)
            if not cell or len(digests_by_name[cell]) > 1:
                cell = f"{entry.digest}/{path.name}".strip()
            embedded_paths[cell] = path
        cells.append(cell)
    columns = [("input_path" if name == "path" else name, values) for name, values in other_columns]
    return FrameTable(_build_grid([("path", cells), *columns]), embedded_paths, audio_store)


def _build_grid(columns: list[_Column]) -> Grid:
    rows = zip(*(values for _, values in columns), strict=True)
    header = [str(name).strip() for name, _ in columns]
    return [header, *([_format_value(value) for value in row] for row in rows)]


def _format_value(value: object) -> str:
    # An image, or a second audio column, is represented by its file name.
    return get_cell_path(value) if is_audio_cell(value) else format_cell(value)
