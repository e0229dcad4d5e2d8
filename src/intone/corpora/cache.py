"""A size-limited LRU disk cache of arrays that are computed from clips."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from intone.audio.embedded import get_audio_version
from intone.corpora.corpus import Clip
from intone.errors import UsageError
from intone.utils.filesystem import get_cache_directory, write_atomically

DEFAULT_MAX_SIZE_GB = 20
# Evicting to below the limit prevents a full cache from being rescanned on every write.
_EVICTION_TARGET_FRACTION = 0.8


class _Entry(NamedTuple):
    last_access_ns: int
    size_bytes: int
    path: str


class ClipCache:
    """Arrays on disk, keyed by a clip and by a `kind` string that identifies the computation.

    The key includes the audio file's size and timestamps, so a modified file is a cache miss.
    Above $INTONE_CACHE_GB gigabytes, the least recently used entries are evicted. Concurrent
    processes can share the cache.

    Raises:
        UsageError: If $INTONE_CACHE_GB is not a number.
    """

    def __init__(self) -> None:
        self._directory = get_cache_directory() / "clips"
        # Decoded speech is personal data, so only the owner has access.
        self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        max_size_gb = os.environ.get("INTONE_CACHE_GB", DEFAULT_MAX_SIZE_GB)
        try:
            self._max_size_bytes = float(max_size_gb) * 1e9
        except ValueError:
            raise UsageError(
                f"INTONE_CACHE_GB must be a number of gigabytes, not {max_size_gb!r}"
            ) from None
        self._size_bytes: int | None = None  # Measured on the first write.

    def get(self, kind: str, clip: Clip) -> NDArray[Any] | None:
        """Return the cached array, or None if the entry is missing or corrupt."""
        try:
            path = self._get_entry_path(kind, clip)
            array = np.load(path)
            os.utime(path)
        except OSError, ValueError, EOFError:
            return None
        return array

    def has(self, kind: str, clip: Clip) -> bool:
        """Return whether the entry exists, without loading it."""
        return self._get_entry_path(kind, clip).exists()

    def put(self, kind: str, clip: Clip, array: NDArray[Any]) -> None:
        """Store `array` atomically, and evict entries if the cache exceeds its size limit."""
        path = self._get_entry_path(kind, clip)
        if self._size_bytes is None:
            self._size_bytes = sum(entry.size_bytes for entry in self._iter_entries())
        with write_atomically(path) as temporary_path:
            np.save(temporary_path, array)
            self._size_bytes += temporary_path.stat().st_size
        if self._size_bytes > self._max_size_bytes:
            self._evict_entries()

    def _get_entry_path(self, kind: str, clip: Clip) -> Path:
        file_version = get_audio_version(clip.path)
        key = repr((kind, str(clip.path.absolute()), file_version, clip.start, clip.end))
        if clip.channel is not None:
            key += f" {clip.channel}"
        digest = hashlib.blake2b(key.encode(), digest_size=16).hexdigest()
        return self._directory / digest[:2] / f"{digest}.npy"

    def _iter_entries(self) -> Iterator[_Entry]:
        # Another process can be writing a hidden temporary file, or can evict an entry at any time.
        for path in self._directory.glob("*/[!.]*.npy"):
            with suppress(FileNotFoundError):
                stat = path.stat()
                yield _Entry(stat.st_mtime_ns, stat.st_size, str(path))

    def _evict_entries(self) -> None:
        entries = sorted(self._iter_entries())
        self._size_bytes = sum(entry.size_bytes for entry in entries)
        for entry in entries:
            if self._size_bytes <= self._max_size_bytes * _EVICTION_TARGET_FRACTION:
                break
            Path(entry.path).unlink(missing_ok=True)
            self._size_bytes -= entry.size_bytes
