"""Progress reporting: periodic log records, or a terminal bar if the application enables it."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator, Sized

logger = logging.getLogger(__name__)

_LOG_INTERVAL_SECONDS = 30
_NO_BREAK_SPACE = "\xa0"

_progress_bars_enabled = False


def enable_progress_bars() -> None:
    """Let `show_progress` draw a bar when standard error is a terminal.

    Only an application's entry point calls this, so that library calls print nothing.
    """
    global _progress_bars_enabled
    _progress_bars_enabled = True


def show_progress[T](items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Iterate over `items` while reporting progress.

    Progress is logged at INFO level every 30 s. After `enable_progress_bars`, a bar replaces the
    log records if standard error is a terminal and that level is enabled.

    Args:
        items: The iterable to wrap.
        description: Label of the operation, such as "Predicting".
        total: Number of items. Defaults to `len(items)` if `items` has a length.

    Yields:
        Each item, unchanged.
    """
    if total is None and isinstance(items, Sized):
        total = len(items)
    if _progress_bars_enabled and sys.stderr.isatty() and logger.isEnabledFor(logging.INFO):
        yield from _iter_with_bar(items, description, total)
    else:
        yield from _iter_with_logging(items, description, total)


def _iter_with_bar[T](items: Iterable[T], description: str, total: int | None) -> Iterator[T]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        yield from bar.track(items, total, description=escape(description))


def _iter_with_logging[T](items: Iterable[T], description: str, total: int | None) -> Iterator[T]:
    total_suffix = f" of {total}" if total else ""
    last_log_time = time.monotonic()
    for completed_count, item in enumerate(items, 1):
        yield item
        if time.monotonic() - last_log_time > _LOG_INTERVAL_SECONDS:
            logger.info("%s: %d%s", description, completed_count, total_suffix)
            last_log_time = time.monotonic()


def escape_control_characters(value: object) -> str:
    """Return `str(value)` with each non-printable character replaced by its backslash escape.

    This stops a file name or label from sending control sequences to the terminal.
    """
    return "".join(map(_escape_character, str(value)))


def _escape_character(character: str) -> str:
    if character.isprintable() or character == _NO_BREAK_SPACE:
        return character
    return character.encode("unicode_escape").decode("ascii")
