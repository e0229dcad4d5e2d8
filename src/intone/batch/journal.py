"""A journal of completed inputs, from which an interrupted or incremental job continues."""

import hashlib
import sqlite3
from collections.abc import Generator
from contextlib import closing, contextmanager
from pathlib import Path

from intone.audio import STDIN_PATH
from intone.audio.embedded import get_audio_version
from intone.errors import UsageError
from intone.utils.filesystem import is_special_file

# Values of SQLite's user_version.
_STATE_RUNNING = 0
_STATE_FINISHED = 1


class Journal:
    """Stores a text for each input, keyed by the job's settings and the file's metadata.

    Attributes:
        resumed: Whether an earlier run created the journal and did not finish.
        finished: Set by the job once its output is complete.
    """

    def __init__(self, database: sqlite3.Connection, job_key: object, *, resumed: bool) -> None:
        self.resumed = resumed
        self.finished = False
        self._database = database
        self._job_hash = hashlib.blake2b(ascii(job_key).encode(), digest_size=16)
        self._current_keys: set[bytes] = set()

    def compute_key(self, path: str, item_key: object) -> bytes | None:
        """Return the entry key of an input, or None if a change to it could not be detected.

        Args:
            path: The recording. Its size, modification time and change time are part of the key.
            item_key: A value whose repr identifies anything else that its result depends on.
        """
        try:
            if path in ("", STDIN_PATH) or is_special_file(Path(path)):
                return None
            identity = str(Path(path).absolute()), get_audio_version(path), item_key
        except OSError, ValueError:
            return None
        digest = self._job_hash.copy()
        digest.update(ascii(identity).encode())
        self._current_keys.add(digest.digest())
        return digest.digest()

    def __contains__(self, key: bytes | None) -> bool:
        return bool(self._database.execute("SELECT 1 FROM done WHERE key = ?", [key]).fetchone())

    def get(self, key: bytes | None) -> str:
        """Return the text stored under `key`, which must be present."""
        row = self._database.execute("SELECT lines FROM done WHERE key = ?", [key]).fetchone()
        return row[0].decode()

    def put(self, key: bytes | None, text: str) -> None:
        """Store `text` under `key`, unless `key` is None or is already present."""
        content = text.encode(errors="backslashreplace")
        self._database.execute("INSERT OR IGNORE INTO done VALUES (?, ?)", [key, content])

    def is_empty(self) -> bool:
        """Return whether no entry is stored."""
        return not self._database.execute("SELECT 1 FROM done LIMIT 1").fetchone()

    def mark_running(self) -> None:
        """Make `resumed` true for the next run, unless this one finishes."""
        self._database.execute(f"PRAGMA user_version = {_STATE_RUNNING}")

    def mark_finished(self) -> None:
        """Delete the entries of removed or changed inputs, and those of other settings."""
        self._database.create_function("is_current", 1, self._current_keys.__contains__)
        self._database.execute("DELETE FROM done WHERE NOT is_current(key)")
        self._database.execute(f"PRAGMA user_version = {_STATE_FINISHED}")


def get_journal_path(output_path: Path) -> Path:
    """Return the path of the hidden journal next to `output_path`."""
    return output_path.with_name(f".{output_path.name}.journal")


@contextmanager
def open_journal(
    journal_path: Path, job_key: object, *, incremental: bool = False
) -> Generator[Journal]:
    """Open and lock a journal. It is deleted on exit if it is empty.

    Args:
        journal_path: The journal's file. It is created if it does not exist.
        job_key: A value whose repr identifies the job's settings. Entries that were stored
            under another value are not found.
        incremental: Whether to reuse the entries of a finished run, and to keep the journal when
            this run finishes.

    Raises:
        UsageError: If another run holds the lock, the file is not a journal, or it cannot be
            written.
    """
    existed = journal_path.exists()
    if not existed:
        journal_path.parent.mkdir(parents=True, exist_ok=True)
        journal_path.touch(0o600)  # it contains results, which may be private
    try:
        # A generator that holds the journal can be advanced by different threads in turn.
        connection = sqlite3.connect(
            journal_path, timeout=0, isolation_level=None, check_same_thread=False
        )
        with closing(connection) as database:
            _initialize_database(database)
            was_finished = database.execute("PRAGMA user_version").fetchone()[0] == _STATE_FINISHED
            if was_finished and not incremental:
                database.execute("DELETE FROM done")
            journal = Journal(database, job_key, resumed=existed and not was_finished)
            try:
                yield journal
            finally:
                if journal.finished and incremental:
                    journal.mark_finished()
                if (journal.finished and not incremental) or journal.is_empty():
                    database.close()
                    journal_path.unlink()
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise UsageError(
                f"another run is writing this output, and has locked {journal_path}"
            ) from error
        raise UsageError(f"cannot use {journal_path} as the journal: {error}") from error


def _initialize_database(database: sqlite3.Connection) -> None:
    database.execute("PRAGMA locking_mode = EXCLUSIVE")
    if database.execute("SELECT 1 FROM sqlite_master WHERE tbl_name != 'done'").fetchone():
        raise sqlite3.DatabaseError("it is another application's database")
    # With secure_delete, the result of a removed recording does not remain in a free page.
    database.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;"
        "CREATE TABLE IF NOT EXISTS done (key BLOB PRIMARY KEY NOT NULL, lines BLOB);"
        "BEGIN EXCLUSIVE; COMMIT"
    )
