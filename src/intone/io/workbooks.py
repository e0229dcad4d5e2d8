"""Reading of the worksheets of an xlsx file."""

import warnings
import zipfile
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from intone.io.cells import format_cell
from intone.io.delimited import GridRow
from intone.io.table_errors import TableError
from intone.io.table_limits import check_table_shape, check_table_size


@contextmanager
def open_worksheets(path: Path) -> Generator[dict[str, Any]]:
    """Yield each worksheet by title, for `iter_worksheet_rows`.

    Raises:
        TableError: If the workbook is malformed, or exceeds a limit when decompressed.
    """
    import openpyxl

    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # About styles and extensions.
        # `zipfile` never returns more than a member's declared size.
        members = zipfile.ZipFile(file).infolist()
        check_table_size(sum(member.file_size for member in members), path.stat().st_size)
        try:
            workbook = openpyxl.load_workbook(
                file, read_only=True, data_only=True, keep_links=False
            )
            with closing(workbook):
                yield {worksheet.title: worksheet for worksheet in workbook.worksheets}
        except (LookupError, TypeError, OverflowError, NotImplementedError) as error:
            raise TableError(f"the workbook is malformed ({error})") from error


def iter_worksheet_rows(worksheet: Any, column_count: int | None = None) -> Iterator[GridRow]:
    """Yield a worksheet's rows without their trailing empty cells.

    Args:
        worksheet: A value from `open_worksheets`.
        column_count: How many columns to read. With None, one formatted cell in the last column
            makes a row cost 16,384 cells.
    """
    worksheet.reset_dimensions()  # Some programs store dimensions that are too small.
    rows = worksheet.iter_rows(max_col=column_count, values_only=True)
    previous_values = None
    stored_row_count = 0
    for row_number, values in enumerate(rows, 1):
        check_table_shape(row_number - 1, 0)
        if values is previous_values:  # openpyxl repeats one object for rows that are not stored.
            yield GridRow(row_number, [])
            continue
        previous_values = values
        stored_row_count += 1
        check_table_shape(stored_row_count - 1, column_count or 0)
        value_count = len(values) - values.count(None)
        cells = []
        for value in values:
            if not value_count:
                break
            value_count -= value is not None
            cells.append(format_cell(value))
        yield GridRow(row_number, cells)
