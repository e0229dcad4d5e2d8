"""The output formats of `intone embed`."""

import base64
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from intone.io.csv_output import format_csv_row
from intone.io.dataframes import write_parquet
from intone.io.rows import Row
from intone.jobs.writers import check_binary_output, check_parquet_output
from intone.results import MODEL_COLUMNS

FORMATS_BY_SUFFIX = {f".{name}": name for name in ("npz", "parquet", "csv", "json", "jsonl")}
_EMBEDDING_DIGITS = 6
_PACKED_DTYPE = "<f4"


@dataclass(frozen=True)
class RowFormat:
    """Formats rows whose "embedding" is an array or None. The other fields are as in `Writer`."""

    format_row: Callable[[Row], str]
    header: str = ""
    separator: str = ""
    footer: str = ""
    convert: Callable[[Path], None] | None = None


def create_row_format(
    name: str,
    column_names: Sequence[str],
    embedding_size: int,
    output: Path | None,
    *,
    frames: bool,
) -> RowFormat:
    """Return the format `name`, for rows with `column_names` and an embedding.

    Raises:
        UsageError: If the format is binary and `output` is not a regular file.
    """
    match name:
        case "csv":
            embedding_columns = [f"embedding_{index}" for index in range(embedding_size)]
            header = format_csv_row([*column_names, *embedding_columns])
            return RowFormat(partial(_format_csv, embedding_size), header)
        case "json":
            return RowFormat(_format_json, "[\n", ",\n", "\n]\n")
        case "parquet":
            check_parquet_output(output)
            return RowFormat(_pack_row, convert=_convert_to_parquet)
        case "npz":
            check_binary_output(output, "NPZ")
            return RowFormat(_pack_row, convert=partial(_convert_to_npz, embedding_size, frames))
    return RowFormat(lambda row: _format_json(row) + "\n")


def _list_rounded_values(row: Row) -> list[float] | None:
    embedding = row["embedding"]
    return None if embedding is None else embedding.astype(float).round(_EMBEDDING_DIGITS).tolist()


def _format_json(row: Row) -> str:
    return json.dumps(row | {"embedding": _list_rounded_values(row)})


def _format_csv(embedding_size: int, row: Row) -> str:
    cells = [value for name, value in row.items() if name != "embedding"]
    values = _list_rounded_values(row) or [np.nan] * embedding_size  # NaN is an empty cell
    return format_csv_row([*cells, *values])


def _pack_row(row: Row) -> str:
    """Return a JSON line with the embedding in Base64, which is far cheaper than decimal text."""
    if row["embedding"] is not None:
        content = row["embedding"].astype(_PACKED_DTYPE).tobytes()
        row = row | {"embedding": base64.b64encode(content).decode()}
    return json.dumps(row) + "\n"


def _iter_packed_rows(path: Path) -> Iterator[Row]:
    with path.open(encoding="utf-8") as file:
        for row in map(json.loads, file):
            if row["embedding"] is not None:
                row["embedding"] = np.frombuffer(base64.b64decode(row["embedding"]), _PACKED_DTYPE)
            yield row


def _convert_to_parquet(path: Path) -> None:
    write_parquet(list(_iter_packed_rows(path)), path)


def _convert_to_npz(embedding_size: int, has_frames: bool, path: Path) -> None:
    """Rewrite `path` in place. A missing value becomes NaN, so the arrays stay aligned."""
    with path.open("rb") as file:
        row_count = sum(1 for _ in file)
    embeddings = np.full((row_count, embedding_size), np.nan, np.float32)
    frame_columns = ("channel", "start", "end") if has_frames else ()
    frame_arrays = {name: np.empty(row_count) for name in frame_columns}
    files = []
    model_cells = {}
    for index, row in enumerate(_iter_packed_rows(path)):
        files.append(row["file"])
        model_cells = {name: row[name] for name in MODEL_COLUMNS}
        for name, values in frame_arrays.items():
            values[index] = row[name]
        if row["embedding"] is not None:
            embeddings[index] = row["embedding"]
    arrays = {f"{name}s": values for name, values in frame_arrays.items()} | model_cells
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, files=files, embeddings=embeddings, **arrays)
