"""Random access, by content digest, to the audio column of a Parquet file or data frame."""

import hashlib
import threading
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from intone.audio.audio_cells import encode_cell_audio, get_cell_path, is_audio_cell
from intone.errors import AudioError
from intone.utils.validation import require_extra

_DIGEST_LENGTH = 16
_DEFAULT_FILE_NAME = "audio"
_PROBE_ROW_COUNT = 50
_BATCH_ROW_COUNT = 16
_READ_BUFFER_BYTES = 2**20

_frame_stores: WeakValueDictionary[str, FrameStore] = WeakValueDictionary()
_parquet_lock = threading.Lock()  # Otherwise each scoring thread would read the same row group.


class AudioEntry(NamedTuple):
    """One row of an audio column.

    Attributes:
        name: The path that the cell records, or "".
        digest: Identifies the embedded audio. It is "" if the cell has none.
    """

    name: str
    digest: str


class ColumnStore(ABC):
    """An audio column, indexed in one pass over `cells`.

    Attributes:
        root: The first part of each embedded path.
        entries: One for each row.
    """

    root: Path

    def __init__(self, cells: Iterable[object]) -> None:
        self.entries = [_build_entry(cell) for cell in cells]
        self._row_by_digest = {entry.digest: row for row, entry in enumerate(self.entries)}

    def read_audio(self, digest: str) -> bytes:
        """Return the audio that has `digest`, as the content of a file.

        Raises:
            AudioError: If no row has that audio.
        """
        if digest not in self._row_by_digest:
            raise AudioError(f"no row of {self.root.name} has this audio; it was edited or removed")
        return encode_cell_audio(self._read_cell(self._row_by_digest[digest])) or b""

    @abstractmethod
    def _read_cell(self, row_index: int) -> object: ...


class FrameStore(ColumnStore):
    """A data frame's audio column. Its paths are valid while this object is referenced."""

    def __init__(self, cells: Sequence[object]) -> None:
        super().__init__(cells)
        self._cells = cells
        self.root = Path(f"frame-{_compute_digest(ascii(self.entries).encode())}")

    def register(self) -> FrameStore:
        """Make the paths resolvable, and return the store to keep: this one, or an equal one."""
        return _frame_stores.setdefault(self.root.name, self)

    def _read_cell(self, row_index: int) -> object:
        return self._cells[row_index]


class ParquetStore(ColumnStore):
    """A Parquet file's first audio column.

    Attributes:
        column_name: None if the file has no audio column.
    """

    def __init__(self, path: Path) -> None:
        self.root = path
        with path.open("rb") as file:
            reader = open_parquet_reader(file)
            self.column_name = _find_audio_column(reader)
            super().__init__(_iter_cells(reader, self.column_name) if self.column_name else ())
            groups = map(reader.metadata.row_group, range(reader.num_row_groups))
            self._group_starts = [0, *accumulate(group.num_rows for group in groups)]

    def _read_cell(self, row_index: int) -> object:
        group_index = bisect_right(self._group_starts, row_index) - 1
        with _parquet_lock:
            cells = _read_row_group(self, group_index)
        return cells[row_index - self._group_starts[group_index]].as_py()


def build_embedded_path(root: Path, entry: AudioEntry) -> Path:
    """Return the path of `entry`'s audio in the container `root`."""
    return (
        root / entry.digest / (PureWindowsPath(entry.name).name.lstrip(".") or _DEFAULT_FILE_NAME)
    )


def find_frame_store(path: Path) -> FrameStore | None:
    """Return the data frame column that `path` is in, or None."""
    return _frame_stores.get(path.parts[-3]) if len(path.parts) >= 3 else None


def open_parquet_store(path: Path) -> ParquetStore:
    """Return the audio column of a Parquet file, which is indexed once for each modification.

    Raises:
        OSError: If the file cannot be read.
        ValueError: If it is not a valid Parquet file.
        AudioError: If a cell has an invalid array.
        UsageError: If the [parquet] extra is not installed.
    """
    status = path.stat()
    with _parquet_lock:
        return _index_parquet_file(path.resolve(), status.st_size, status.st_mtime_ns)


def open_parquet_reader(file: Any) -> Any:
    """Return a `ParquetFile` that streams `file` instead of buffering whole row groups.

    Raises:
        UsageError: If the [parquet] extra is not installed.
    """
    with require_extra("parquet"):
        from pyarrow import parquet
    return parquet.ParquetFile(file, buffer_size=_READ_BUFFER_BYTES, pre_buffer=False)


def has_audio_cells(cells: Iterable[object]) -> bool:
    """Return whether the first non-null values of a column include audio."""
    non_null_cells = (cell for cell in cells if cell is not None)
    probed_cells = zip(range(_PROBE_ROW_COUNT), non_null_cells, strict=False)
    return any(is_audio_cell(cell) for _, cell in probed_cells)


def may_contain_audio(arrow_type: Any) -> bool:
    """Return whether an Arrow column's type is a struct or binary."""
    return str(arrow_type).startswith(("struct", "binary", "large_binary"))


@lru_cache(maxsize=1024)  # A large dataset has hundreds of shards.
def _index_parquet_file(path: Path, size_bytes: int, modified_ns: int) -> ParquetStore:
    return ParquetStore(path)


@lru_cache(maxsize=2)
def _read_row_group(store: ParquetStore, group_index: int) -> Any:
    with store.root.open("rb") as file:
        reader = open_parquet_reader(file)
        return reader.read_row_group(group_index, [store.column_name], use_threads=False).column(0)


def _find_audio_column(reader: Any) -> str | None:
    for column in reader.schema_arrow:
        if may_contain_audio(column.type) and has_audio_cells(_iter_cells(reader, column.name)):
            return column.name
    return None


def _iter_cells(reader: Any, column_name: str) -> Iterator[object]:
    for batch in reader.iter_batches(_BATCH_ROW_COUNT, columns=[column_name], use_threads=False):
        for cell in batch.column(0):
            yield cell.as_py()


def _build_entry(cell: object) -> AudioEntry:
    content = encode_cell_audio(cell)
    return AudioEntry(get_cell_path(cell), "" if content is None else _compute_digest(content))


def _compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_DIGEST_LENGTH]
