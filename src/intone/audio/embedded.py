"""Paths of audio that is embedded in a Parquet file, a zip archive or a data frame.

An embedded path continues the path of its container, as in Python's `zipimport`:

    clips.parquet/DIGEST/take.wav    a cell of a Parquet file
    clips.zip/day-1/take.wav         a member of a zip archive
    frame-DIGEST/DIGEST/take.wav     a cell of a data frame, in this process's memory

A cell is identified by the digest of its content, so its path stays valid if the rows are
reordered. The audio is read into memory, and is never copied to disk.
"""

import errno
import hashlib
import io
import os
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from intone.audio.column_stores import find_frame_store, open_parquet_store
from intone.errors import AudioError
from intone.utils.filesystem import find_containing_file

MAX_ZIP_MEMBER_BYTES = 10**9
# fsspec's chained URL, as `datasets` writes it. `Path` collapses "//" to "/".
_ZIP_URL_PATTERN = re.compile(r"zip:/+(?P<member>.+?)::(?:file://)?(?P<archive>.+)")
_REMOTE_URL_PATTERN = re.compile(r"(?:^|::)[a-z][a-z0-9+]+:/", re.IGNORECASE)
_CONTAINER_SUFFIXES = (".parquet", ".zip")

type _PathLike = str | os.PathLike[str]


def convert_zip_url(path: str) -> str:
    """Convert `zip://MEMBER::ARCHIVE` to `ARCHIVE/MEMBER`, and return any other path unchanged."""
    match = _ZIP_URL_PATTERN.fullmatch(path)
    return f"{match['archive']}/{match['member']}" if match else path


def is_remote_url(path: str) -> bool:
    """Return whether `path` is a URL, such as https://, s3:// or hf://, or is inside one."""
    return bool(_REMOTE_URL_PATTERN.search(convert_zip_url(path)))


def has_container_component(path: Path) -> bool:
    """Return whether a parent of `path` is named like a container, whether or not it exists."""
    return any(part.lower().endswith(_CONTAINER_SUFFIXES) for part in path.parts[:-1])


def is_embedded_path(path: _PathLike) -> bool:
    """Return whether `path` is inside a container, so that a browser or player cannot open it."""
    path = _to_path(path)
    return find_frame_store(path) is not None or _find_container_file(path) is not None


def open_audio_path(path: _PathLike) -> BinaryIO:
    """Open a file, or embedded audio, for binary reading.

    Raises:
        OSError: If the file cannot be opened.
        AudioError: If the container is unreadable or does not have the audio, or `path` is a URL.
        UsageError: If the container is a Parquet file and the [parquet] extra is not installed.
    """
    local_path = _to_path(path)
    if store := find_frame_store(local_path):
        return io.BytesIO(store.read_audio(local_path.parent.name))
    container = _find_container_file(local_path)
    if container is None:
        if is_remote_url(os.fspath(path)) and not local_path.exists():
            raise AudioError("URLs are not supported; download the file and pass its path")
        return local_path.open("rb")
    if container.suffix.lower() == ".zip":
        return io.BytesIO(_read_zip_member(container, local_path.relative_to(container).as_posix()))
    return io.BytesIO(open_parquet_store(container).read_audio(local_path.parent.name))


def get_audio_version(path: _PathLike) -> tuple[int, int, int]:
    """Return the size, mtime and ctime (in ns) of the file that stores `path`, for cache keys.

    They are 0 for a data frame's audio, whose path already identifies its content.

    Raises:
        OSError: If the file cannot be accessed.
    """
    path = _to_path(path)
    if find_frame_store(path):
        return 0, 0, 0
    status = (_find_container_file(path) or path).stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def compute_audio_digest(path: _PathLike) -> str:
    """Return the hexadecimal SHA-256 digest of a file's or embedded audio's encoded bytes."""
    with open_audio_path(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


def simplify_embedded_paths(paths: Sequence[Path]) -> list[Path]:
    """Drop each container's extension and digest, unless two paths would then be equal.

    The results are for naming outputs: `clips.parquet/DIGEST/take.wav` becomes `clips/take.wav`.
    """
    simple_paths = {path: _simplify_path(path) for path in paths}
    counts = Counter(str(path).casefold() for path in simple_paths.values())
    return [
        simple_paths[path] if counts[str(simple_paths[path]).casefold()] == 1 else path
        for path in paths
    ]


def _simplify_path(path: Path) -> Path:
    container = _find_container_file(path)
    if container is None:
        return path
    is_zip = container.suffix.lower() == ".zip"
    return container.with_suffix("") / (path.relative_to(container) if is_zip else path.name)


def _to_path(path: _PathLike) -> Path:
    return Path(convert_zip_url(os.fspath(path)))


def _find_container_file(path: Path) -> Path | None:
    if not has_container_component(path):
        return None  # Most paths need no system call.
    container = find_containing_file(path)
    return container if container and container.suffix.lower() in _CONTAINER_SUFFIXES else None


def _read_zip_member(archive_path: Path, member_name: str) -> bytes:
    try:
        archive = _open_zip(archive_path.absolute(), get_audio_version(archive_path), os.getpid())
        member = archive.getinfo(member_name)
        if member.file_size > MAX_ZIP_MEMBER_BYTES:
            raise AudioError(
                f"the zip member is larger than the limit of {MAX_ZIP_MEMBER_BYTES / 1e9:g} GB; "
                "extract the archive"
            )
        # `zipfile` bounds the output of its decompressor only for these methods.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise AudioError("the zip compression method is not supported; extract the archive")
        with archive.open(member) as file:
            return file.read(member.file_size)
    except KeyError:
        raise FileNotFoundError(errno.ENOENT, f"no such member in {archive_path.name}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise AudioError(f"the zip archive cannot be read ({error})") from error


@lru_cache(maxsize=8)
def _open_zip(path: Path, version: object, process_id: int) -> zipfile.ZipFile:
    """Parse the member list once per `version`, and per process: a fork shares file offsets."""
    return zipfile.ZipFile(path)
