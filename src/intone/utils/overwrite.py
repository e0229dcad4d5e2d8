"""The overwrite policy of every command, and locks on outputs.

A file is replaced only if it is empty, if it is an unmodified Intone output, or if the user passes
`--overwrite`. An input file is never replaced. An output is recognized by a marker: an empty file
in the cache directory, named by a hash of the output's path and content.
"""

import errno
import hashlib
import logging
import os
from collections.abc import Generator, Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path

from intone.errors import UsageError
from intone.utils.filesystem import (
    compute_file_digest,
    find_containing_file,
    get_cache_directory,
    open_text_output,
    to_bytes,
    write_atomically,
)

logger = logging.getLogger(__name__)

type _FileId = tuple[int, int]  # device and inode


class OutputGuard:
    """Applies the overwrite policy to the outputs of one command.

    Every method raises UsageError for a path that the policy does not allow.

    Args:
        input_paths: The command's inputs. They are iterated only when an output already exists.
        overwrite: Also allow replacing files that are not unmodified Intone outputs.
    """

    def __init__(self, input_paths: Iterable[str | os.PathLike[str]], *, overwrite: bool) -> None:
        self.overwrite = overwrite
        self._input_paths = input_paths
        self._reserved_paths: set[Path] = set()

    def reserve_paths(self, *targets: Path) -> None:
        """Check, before any work is done, that `targets` are distinct and may be written."""
        for target in targets:
            if target.is_dir():
                raise UsageError(f"output path {target} is a directory; expected a file path")
            resolved_target = target.resolve()
            if resolved_target in self._reserved_paths:
                raise UsageError(f"two different outputs would both be written to {target}")
            self._reserved_paths.add(resolved_target)
            self._check_replaceable(target)

    def check_not_input(self, target: Path) -> None:
        """Check only that `target` is not an input; models and profiles add stricter rules."""
        if target.is_file() and _get_file_id(target) in self._input_file_ids:
            raise UsageError(f"cannot overwrite {target}, which is one of the inputs")

    @contextmanager
    def guard_replacement(self, target: Path) -> Generator[None]:
        """Wrap the code that replaces `target`, and mark the result as an Intone output.

        The policy is checked again, because the user may have edited `target` during the run.
        """
        previous_marker = self._check_replaceable(target)
        yield
        if previous_marker:
            with suppress(OSError):
                previous_marker.unlink()
        mark_output(target)

    @contextmanager
    def write_atomically(self, target: Path) -> Generator[Path]:
        """Yield a temporary path that replaces `target` if the block raises no exception."""
        with self.guard_replacement(target), write_atomically(target) as temporary_path:
            yield temporary_path

    def write_text(self, target: Path, text: str) -> None:
        """Write `text` to `target` atomically, as UTF-8."""
        with self.write_atomically(target) as path, open_text_output(path) as file:
            file.write(text)

    def write_files(self, directory: Path, content_by_name: Mapping[str, str | bytes]) -> None:
        """Write several files to `directory`, or none if the policy rejects any of them."""
        for name in content_by_name:
            self._check_replaceable(directory / name)
        for name, content in content_by_name.items():
            with self.write_atomically(directory / name) as temporary_path:
                temporary_path.write_bytes(to_bytes(content))

    def _check_replaceable(self, target: Path) -> Path | None:
        """Apply the policy; return the marker path for the current content, if there is any."""
        self.check_not_input(target)
        if not is_nonempty_file(target):
            return None
        marker = _get_marker_path(target)
        if not marker.exists() and not self.overwrite:
            raise UsageError(
                f"{target} exists and is not an unmodified Intone output; "
                "choose another path or use --overwrite"
            )
        return marker

    @cached_property
    def _input_file_ids(self) -> set[_FileId | None]:
        return {_get_file_id(path) for path in self._input_paths}


def lock_directory(directory: Path) -> AbstractContextManager[None]:
    """Lock a run's working directory. On contention, the error names its parent, the output."""
    return acquire_file_lock(directory / ".lock", directory.parent)


@contextmanager
def acquire_file_lock(lock_path: Path, protected_path: Path) -> Generator[None]:
    """Hold an exclusive lock, which the operating system releases if the process is killed.

    On a file system without locks, it logs a warning and continues without one.

    Args:
        lock_path: The lock file. It and its parent directories are created if missing.
        protected_path: The file or directory to name in the error message.

    Raises:
        UsageError: If the lock is already held.
    """
    from filelock import FileLock, Timeout

    lock_path.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            # A soft lock is a marker file, which outlives a killed process.
            stack.enter_context(FileLock(lock_path, fallback_to_soft=False).acquire(blocking=False))
        except Timeout:
            raise UsageError(f"{protected_path} is locked by another run") from None
        except OSError as error:
            if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                raise
            logger.warning(
                "%s cannot be locked, because its file system has no locks; "
                "do not start a second run with the same output",
                protected_path,
            )
        yield


def mark_output(path: Path) -> None:
    """Record that Intone wrote the current content of `path`, if it is a regular file."""
    # If the cache is not writable, the only consequence is that a rerun needs --overwrite.
    with suppress(OSError):
        if path.is_file():
            marker = _get_marker_path(path)
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()


def is_unmodified_output(path: Path) -> bool:
    """Return whether Intone wrote the current, non-empty content of `path` at that path."""
    return is_nonempty_file(path) and _get_marker_path(path).exists()


def is_nonempty_file(path: Path) -> bool:
    """Return whether `path` is a regular file of at least one byte."""
    return path.is_file() and path.stat().st_size > 0


def _get_file_id(path: str | os.PathLike[str]) -> _FileId | None:
    """Return an ID that all links to a file share, or None if `path` cannot be accessed.

    Embedded audio has the ID of the file that contains it.
    """
    try:
        status = Path(path).stat()
    except FileNotFoundError, NotADirectoryError:
        container = find_containing_file(Path(path))
        return _get_file_id(container) if container else None
    except OSError, ValueError:
        return None
    return status.st_dev, status.st_ino


def _get_marker_path(target: Path) -> Path:
    key = os.fsencode(target.resolve()) + compute_file_digest(target).encode()
    digest = hashlib.sha256(key).hexdigest()
    return get_cache_directory() / "outputs" / digest[:2] / digest[2:40]
