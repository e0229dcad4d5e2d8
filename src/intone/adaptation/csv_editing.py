"""Appending and removing one row of a CSV file, with every other byte preserved."""

import csv
import io
import os
from pathlib import Path

from intone.errors import CorpusError
from intone.io.csv_output import escape_formula
from intone.io.delimited import iter_delimited_rows
from intone.io.tables import Row, TextLayout, normalize_column_name
from intone.utils.filesystem import to_bytes, write_atomically


def append_csv_row(path: Path, layout: TextLayout, row: Row) -> Row:
    """Append one line in the file's layout, and sync it to disk.

    Args:
        path: The file.
        layout: The file's current layout.
        row: Single-line cells by column key. Those for which the file has no column are omitted.

    Returns:
        The non-empty cells as written, which is the argument of `remove_csv_row`.

    Raises:
        CorpusError: If an unclosed quote would merge the line into an earlier row.
    """
    cells = [escape_formula(row.get(normalize_column_name(name), "")) for name in layout.header]
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=layout.delimiter, lineterminator="").writerow(cells)
    addition = to_bytes(buffer.getvalue() + layout.line_terminator)
    content = path.read_bytes()
    if not content.endswith((b"\r", b"\n")):
        addition = layout.line_terminator.encode() + addition

    new_content = content + addition
    *_, last_row = iter_delimited_rows(new_content.decode("utf-8-sig"), layout.delimiter)
    if last_row.number != len(new_content.splitlines()):
        raise CorpusError(f"{path}, line {last_row.number} has an unclosed quote")
    _append_bytes(path, addition)
    return _map_cells(last_row.cells, layout)


def remove_csv_row(path: Path, layout: TextLayout, row: Row) -> bool:
    """Remove the line whose non-empty cells are exactly `row`, if there is exactly one.

    Returns:
        Whether a line was removed.
    """
    content = path.read_bytes()
    line_numbers = [
        candidate.number
        for candidate in iter_delimited_rows(content.decode("utf-8-sig"), layout.delimiter)
        if _map_cells(candidate.cells, layout) == row
    ]
    if len(line_numbers) != 1:
        return False
    lines = content.splitlines(keepends=True)
    del lines[line_numbers[0] - 1]
    with write_atomically(path) as temporary_path:
        _append_bytes(temporary_path, b"".join(lines))
    return True


def _map_cells(cells: list[str], layout: TextLayout) -> Row:
    """Return the non-empty cells by column key, or by "#INDEX" if a column has no header."""
    keys = dict(enumerate(map(normalize_column_name, layout.header)))
    return {keys.get(index) or f"#{index}": cell for index, cell in enumerate(cells) if cell}


def _append_bytes(path: Path, content: bytes) -> None:
    """Append all of `content` and sync it to disk, or else restore the file's size and raise."""
    with path.open("ab", buffering=0) as file:
        original_size = file.tell()
        try:
            while content:
                content = content[file.write(content) :]
            os.fsync(file.fileno())
        except OSError:
            file.truncate(original_size)
            raise
