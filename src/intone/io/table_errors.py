"""Conversion of the errors of file parsers to a `CorpusError` that names the table."""

import csv
import zipfile
import zlib
from collections.abc import Generator
from contextlib import contextmanager

from intone.errors import AudioError, CorpusError

# An XML syntax error in a workbook is a SyntaxError.
_PARSER_ERRORS = (csv.Error, zipfile.BadZipFile, zlib.error, EOFError, SyntaxError, ValueError)


class MissingColumnError(CorpusError):
    """A table has no header row with the required column."""


class TableError(Exception):
    """A problem with a table's content. `translate_table_errors` adds the table's name."""


@contextmanager
def translate_table_errors(table_name: str) -> Generator[None]:
    """Re-raise a file or parser error from the block as a `CorpusError` that names the table."""
    try:
        yield
    except (TableError, AudioError) as error:
        separator = "," if str(error).startswith("line ") else ":"
        raise CorpusError(f"{table_name}{separator} {error}") from error
    except OSError as error:
        raise CorpusError(f"{table_name}: {(error.strerror or str(error)).lower()}") from error
    except UnicodeDecodeError as error:
        raise CorpusError(
            f"{table_name} is not UTF-8 text; save it as CSV UTF-8 or xlsx"
        ) from error
    except RecursionError:
        raise CorpusError(f"{table_name} has a value that is nested too deeply") from None
    except _PARSER_ERRORS as error:
        raise CorpusError(f"{table_name} cannot be parsed as a table: {error}") from error
