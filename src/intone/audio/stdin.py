"""Standard input as a recording."""

import shutil
import sys
import threading
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from intone.errors import AudioError

STDIN_PATH = "-"

_SPOOL_FILE_NAME = "stdin"
_spool_lock = threading.Lock()


def spool_stdin() -> Path:
    """Copy standard input to a private temporary file, once, and return that file's path.

    A pipe is not enough: MP4 demuxing and the truncation checks seek, and transcription and
    plotting decode the recording a second time. The file is deleted when the process exits.

    Raises:
        AudioError: If standard input is closed or is a terminal.
    """
    if sys.stdin is None or sys.stdin.isatty():
        raise AudioError("no audio is piped or redirected to standard input")
    with _spool_lock:
        return Path(_copy_to_temporary_directory(sys.stdin.buffer).name, _SPOOL_FILE_NAME)


@cache  # also keeps the directory from being garbage-collected, which would delete it
def _copy_to_temporary_directory(stream: BinaryIO) -> TemporaryDirectory[str]:
    directory = TemporaryDirectory(prefix="intone-", ignore_cleanup_errors=True)
    with Path(directory.name, _SPOOL_FILE_NAME).open("wb") as spool_file:
        shutil.copyfileobj(stream, spool_file)
    return directory
