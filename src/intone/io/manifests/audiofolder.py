"""Reader of Hugging Face audiofolders: audio files with a `metadata` table in each split."""

import re
from collections.abc import Iterator
from pathlib import Path

from intone.io.manifests.common import Manifest
from intone.io.subsets import parse_subset_name
from intone.io.table_errors import MissingColumnError
from intone.io.table_limits import check_table_shape
from intone.io.tables import RawTable, Row, read_raw_table

_METADATA_FILE_NAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
_PATH_KEYS = ("file_name", "audio_file_name")
_WORD_SEPARATOR_PATTERN = re.compile(r"[-._ ]+")


def read_audiofolder(manifest: Manifest) -> RawTable | None:
    """Join the metadata tables, with paths relative to the directory and a `split` column."""
    if not manifest.path.is_dir():
        return None
    column_names = {"file_name": "file_name"}
    rows: list[tuple[int, Row]] = []
    row_names = {}
    for metadata_path in _iter_metadata_paths(manifest.path):
        try:
            table = read_raw_table(metadata_path, _PATH_KEYS, "file_name column")
        except MissingColumnError:  # Other corpora also have a metadata.csv.
            continue
        path_key = table.find_column(_PATH_KEYS)
        column_names |= {key: name for key, name in table.column_names.items() if key != path_key}
        relative_path = metadata_path.relative_to(manifest.path)
        for row_number, row in table.rows:
            if path_key in row:
                audio_path = relative_path.parent / row.pop(path_key).replace("\\", "/")
                row["file_name"] = audio_path.as_posix()
                if split := _find_split(audio_path.parent):
                    column_names.setdefault("split", "split")
                    row.setdefault("split", split)
            row_names[len(rows)] = f"{relative_path}, {table.format_row_number(row_number)}"
            rows.append((len(rows), row))
        check_table_shape(len(rows), len(column_names))
    if not rows:
        return None
    return RawTable(
        manifest.path, column_names, rows, row_names=row_names, default_roles={"path": "file_name"}
    )


def _iter_metadata_paths(root: Path) -> Iterator[Path]:
    """Yield the tables in `root`, and in directories such as `train` and `data/train`."""
    subdirectories = sorted([*root.glob("[!.]*/"), *root.glob("data/[!.]*/")])
    split_directories = [path for path in subdirectories if _find_split(Path(path.name))]
    for directory in (root, root / "data", *split_directories):
        yield from filter(Path.is_file, (directory / name for name in _METADATA_FILE_NAMES))


def _find_split(relative_directory: Path) -> str | None:
    if relative_directory.is_absolute():
        return None
    words = (
        word for part in relative_directory.parts for word in _WORD_SEPARATOR_PATTERN.split(part)
    )
    return next(filter(None, map(parse_subset_name, words)), None)
