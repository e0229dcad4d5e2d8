"""Atomic writes, file digests and the cache directory."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from platformdirs import user_cache_path


def is_special_file(path: Path) -> bool:
    """Return whether `path` is a pipe or device, such as /dev/stdout, which cannot be replaced."""
    return path.exists() and not path.is_file() and not path.is_dir()


def find_containing_file(path: Path) -> Path | None:
    """Return the regular file that `path` continues, such as a.zip for a.zip/b.wav, or None."""
    # Unlike Path.is_file, os.path.isfile never raises.
    return next((parent for parent in path.parents if os.path.isfile(parent)), None)  # noqa: PTH113


@contextmanager
def write_atomically(target: Path) -> Generator[Path]:
    """Yield a temporary path that replaces `target` if the block completes without an exception.

    Missing parent directories are created, and symbolic links are followed. If `target` is a pipe
    or device, it is yielded itself.
    """
    if is_special_file(target):
        yield target
        return
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target.with_name(f".{secrets.token_hex(6)}{target.suffix}")
    try:
        if target.exists():
            temporary_path.touch(0o600)  # `target` may be private, so its new content must be too
        yield temporary_path
        replace_file(temporary_path, target)
    finally:
        temporary_path.unlink(missing_ok=True)


def replace_file(source: Path, target: Path) -> None:
    """Rename `source` to `target`, keeping the mode and, if permitted, the group of `target`."""
    if target.exists():
        shutil.copymode(target, source)
        with suppress(OSError, AttributeError):  # Windows has no os.chown
            os.chown(source, -1, target.stat().st_gid)
    source.replace(target)


def compute_file_digest(path: Path) -> str:
    """Return the SHA-256 digest of the file's content, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def open_text_output(path: Path) -> TextIO:
    """Open `path` for writing as UTF-8, with no newline translation.

    Surrogates are escaped, so that a file name that is not valid Unicode can still be written.
    """
    return path.open("w", encoding="utf-8", errors="backslashreplace", newline="")


def to_bytes(content: str | bytes) -> bytes:
    """Encode a string as `open_text_output` does; return bytes unchanged."""
    return content if isinstance(content, bytes) else content.encode(errors="backslashreplace")


def escape_surrogates(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot encode, as `open_text_output` does."""
    return text if text.isascii() else to_bytes(text).decode()


def write_text(target: Path, text: str) -> None:
    """Write `text` to `target` atomically, as UTF-8."""
    with write_atomically(target) as temporary_path, open_text_output(temporary_path) as file:
        file.write(text)


def get_cache_directory() -> Path:
    """Return $INTONE_CACHE, or the platform's user cache directory (~/.cache/intone on Linux)."""
    if override := os.environ.get("INTONE_CACHE"):
        return Path(override)
    return user_cache_path("intone", appauthor=False)
