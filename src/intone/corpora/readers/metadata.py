"""Reading of the metadata tables that are distributed with published corpora."""

import csv
from pathlib import Path


def read_metadata_rows(path: Path, delimiter: str = ",") -> list[dict[str, str]]:
    """Return each row of a delimited file, keyed by the exact column names of its first line."""
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))
