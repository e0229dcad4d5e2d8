"""A job's text output: standard output, a pipe, or a file that is replaced on completion."""

import logging
import sys
from collections.abc import Callable, Generator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from intone.batch.journal import Journal, get_journal_path, open_journal
from intone.utils.filesystem import is_special_file, open_text_output, replace_file
from intone.utils.overwrite import OutputGuard, is_nonempty_file

logger = logging.getLogger(__name__)


@dataclass
class TextOutput:
    """An open output that counts successful and failed inputs. Only a file has a `journal`."""

    file: TextIO
    journal: Journal | None = None
    success_count: int = 0
    failure_count: int = 0

    def write(self, text: str) -> None:
        """Write a header, separator or footer."""
        self.file.write(text)

    def write_entry(self, text: str, *, failed: bool) -> None:
        """Write and flush the text of one input."""
        self.file.write(text)
        self.file.flush()
        if failed:
            self.failure_count += 1
        else:
            self.success_count += 1


@contextmanager
def open_output(
    output_path: Path | None,
    guard: OutputGuard,
    job_key: object,
    convert: Callable[[Path], None] | None = None,
    *,
    incremental: bool = False,
) -> Generator[TextOutput]:
    """Open a job's output.

    A regular file is written as NAME.partial, which replaces `output_path` when the block exits
    without an exception. Every run rewrites NAME.partial from the start, using the journal, so a
    line that was truncated by a kill cannot survive.

    Args:
        output_path: A file or a pipe, or None for standard output.
        guard: Enforces the overwrite policy.
        job_key: As for `open_journal`.
        convert: Rewrites the complete text file in place, in its final format.
        incremental: As for `open_journal`.

    Raises:
        UsageError: If `output_path` must not be overwritten, or another run is writing it.
    """
    if output_path is None:
        yield TextOutput(sys.stdout)
        return
    guard.reserve_paths(output_path)
    if is_special_file(output_path):
        with open_text_output(output_path) as file:
            yield TextOutput(file)
        return
    output_path = output_path.resolve()
    partial_path = output_path.with_name(f"{output_path.name}.partial")
    with open_journal(get_journal_path(output_path), job_key, incremental=incremental) as journal:
        if journal.resumed:
            guard.check_not_input(partial_path)
        else:
            guard.reserve_paths(partial_path)
        journal.mark_running()
        try:
            if output_path.exists():
                partial_path.touch(0o600)  # the existing output may be private
            with open_text_output(partial_path) as file:
                output = TextOutput(file, journal)
                yield output
            if output.success_count or not is_nonempty_file(output_path):
                if convert:
                    convert(partial_path)
                with guard.guard_replacement(output_path):
                    replace_file(partial_path, output_path)
                journal.finished = True
            else:
                logger.warning("every input failed, so %s was not overwritten", output_path.name)
                partial_path.unlink()
        finally:
            if journal.is_empty():
                partial_path.unlink(missing_ok=True)


@contextmanager
def open_per_recording_output(output_path: Path, job_key: object) -> Generator[TextOutput]:
    """Open the journal of an incremental job whose writer creates a file per recording.

    Args:
        output_path: The directory of those files, or the only file.
        job_key: As for `open_journal`.
    """
    output_path = output_path.resolve()
    if output_path.is_dir():
        output_path /= "intone"
    with open_journal(get_journal_path(output_path), job_key, incremental=True) as journal:
        output = TextOutput(sys.stdout, journal)
        yield output
        journal.finished = bool(output.success_count)
