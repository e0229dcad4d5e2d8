"""Limits on transcript and segment files, and file access that enforces them before parsing."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from intone.errors import CorpusError

MAX_FILE_BYTES = 100_000_000
MAX_CUE_COUNT = 1_000_000
MAX_RECORDING_WORD_COUNT = 1_000_000
MAX_CUE_CHARACTERS = 1_000_000
# A parser's memory grows with the number of these delimiters, and not with the file's size.
MAX_LINE_COUNT = 5_000_000
MAX_JSON_TOKEN_COUNT = 15_000_000
MAX_XML_TOKEN_COUNT = 5_000_000
_CHUNK_BYTES = 1 << 20


def check_file_size(path: Path) -> None:
    """Raise CorpusError if `path` is larger than MAX_FILE_BYTES."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise CorpusError(f"{path} exceeds the size limit of {MAX_FILE_BYTES / 1e6:g} MB")


def check_count(count: int, limit: int, item_name: str, source: object) -> None:
    """Raise CorpusError if `count`, the number of `item_name` in `source`, exceeds `limit`."""
    if count > limit:
        raise CorpusError(f"{source} exceeds the limit of {limit:,} {item_name}")


def check_delimiter_count(path: Path, delimiters: bytes, limit: int, item_name: str) -> None:
    """Raise CorpusError if a regular file has more than `limit` of the bytes in `delimiters`."""
    if not path.is_file() or path.stat().st_size <= limit:
        return
    count = 0
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            count += sum(map(chunk.count, delimiters))
            check_count(count, limit, item_name, path)


def limit_cues[T](cues: Iterable[T], source: object) -> Iterator[T]:
    """Yield `cues`, and raise CorpusError as soon as there are more than MAX_CUE_COUNT."""
    for count, cue in enumerate(cues, 1):
        check_count(count, MAX_CUE_COUNT, "words, cues or rows", source)
        yield cue


def iter_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the number, from 1, and the text of each line of a UTF-8 file."""
    with path.open(encoding="utf-8-sig") as file:
        lines = iter(partial(file.readline, MAX_CUE_CHARACTERS + 1), "")
        for line_number, line in enumerate(lines, 1):
            check_count(line_number, MAX_LINE_COUNT, "lines", path)
            check_count(len(line), MAX_CUE_CHARACTERS, "characters in a line", path)
            yield line_number, line.removesuffix("\n")
