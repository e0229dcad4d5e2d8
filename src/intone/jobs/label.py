"""`intone label`: prepares an active-learning session on the user's recordings."""

import os
import shlex
import subprocess
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from intone.adaptation.classes import resolve_labels, save_labels
from intone.adaptation.label_table import LabelTable
from intone.adaptation.pool import build_pool
from intone.adaptation.session import LabelingSession
from intone.audio import STDIN_PATH
from intone.errors import UsageError
from intone.io.inputs import InputItem, list_input_items
from intone.recognizer import Recognizer
from intone.results import Failure
from intone.utils.overwrite import acquire_file_lock


@contextmanager
def open_labeling_session(
    paths: Sequence[str],
    output_path: Path,
    recognizer: Recognizer,
    *,
    labels: Sequence[str] = (),
    channel: str = "auto",
    column_roles: Mapping[str, str] | None = None,
) -> Generator[LabelingSession]:
    """Lock the label table, score the recordings, and yield a session for the caller to serve.

    Args:
        paths: Recordings, directories or tables of recordings.
        output_path: The label table. If it exists, the session resumes from it.
        recognizer: The model that selects the segments.
        labels: The classes to offer; by default, the previous run's or the model's.
        channel: The channel mode, as for `Recognizer.predict`.
        column_roles: The input tables' column name for each role.

    Raises:
        UsageError: If `output_path` is not a .csv file, is another kind of table or is locked by
            another process; if `labels` is invalid; or if `paths` includes standard input.
        CorpusError: If the table has an invalid row, or the recordings contain no speech.
    """
    if STDIN_PATH in paths:
        raise UsageError(
            "cannot label standard input (-): the label table refers to audio files by path"
        )
    if output_path.suffix.lower() != ".csv" or output_path.is_dir():
        raise UsageError(f"--output must be a .csv file, got {output_path}")
    table = LabelTable(output_path)
    session_labels = resolve_labels(labels, table, recognizer.labels)
    lock_path = output_path.resolve().with_name(f".{output_path.name}.lock")
    with acquire_file_lock(lock_path, output_path):
        items = list_input_items(paths, column_roles or {})
        pool = build_pool(recognizer, [_check_path(item, table) for item in items], channel)
        table.create_if_missing()
        save_labels(session_labels, table)
        yield LabelingSession(pool, table, session_labels, recognizer.config)


def format_adapt_command(table_path: Path, model: str) -> str:
    """Return the command that adapts `model` to a label table, quoted for the user's shell."""
    table_argument, model_argument = (
        f"./{argument}" if argument.startswith("-") else argument
        for argument in (str(table_path), model)
    )
    arguments = ["intone", "adapt", table_argument, "--model", model_argument, "--out", "my-model"]
    return subprocess.list2cmdline(arguments) if os.name == "nt" else shlex.join(arguments)


def _check_path(item: InputItem | Failure, table: LabelTable) -> InputItem | Failure:
    """Return `item`, or a failure if its labels could not be traced back to the recording."""
    if isinstance(item, Failure) or table.can_store_path(Path(item.path)):
        return item
    return Failure(
        item.file,
        "a label table cannot store a path with a backslash, a line break, surrounding whitespace "
        "or invalid UTF-8; rename the file",
    )
