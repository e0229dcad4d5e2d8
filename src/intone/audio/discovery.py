"""Recursive discovery of audio and video files."""

import codecs
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from intone.audio.stdin import STDIN_PATH
from intone.errors import AudioError
from intone.results import Failure
from intone.utils.validation import check_path

_AUDIO_EXTENSIONS = (
    "wav wave w64 rf64 flac mp3 mp2 m4a m4b aac ogg oga opus spx wma aif aiff aifc au snd "
    "caf amr awb gsm sph ac3 eac3 mka weba wv ape tta voc l16"
)
_VIDEO_EXTENSIONS = "mp4 m4v mov mkv webm avi wmv flv 3gp 3gpp 3g2 mpg mpeg ts mts m2ts ogv"
AUDIO_SUFFIXES = frozenset(
    f".{extension}" for extension in _AUDIO_EXTENSIONS.split() + _VIDEO_EXTENSIONS.split()
)
# Headerless files can be decoded only with a user-supplied encoding.
_RAW_EXTENSIONS = (
    "raw pcm ulaw mulaw ul ulw mu alaw al alw pcmu pcma g711 sln sln16 s16 s16le f32 f32le"
)
_RAW_SUFFIXES = frozenset(f".{extension}" for extension in _RAW_EXTENSIONS.split())
_TEXT_CHECK_BYTES = 2**16


def find_audio_files(directory: Path, failures: list[Failure] | None = None) -> Iterator[Path]:
    """Yield the audio and video files below `directory`, sorted by name, except hidden ones.

    Args:
        directory: The root of the search.
        failures: If given, receives a Failure for each directory that cannot be listed.

    Raises:
        AudioError: If a directory cannot be listed and `failures` is None.
    """
    for entry in _walk_directory(directory, AUDIO_SUFFIXES):
        if isinstance(entry, Path):
            yield entry
        elif failures is None:
            raise AudioError(entry.error, entry.file)
        else:
            failures.append(entry)


def expand_paths(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    include_raw: bool = False,
) -> Iterator[str | Failure]:
    """Replace each directory in `paths` by the audio files below it.

    Args:
        paths: Files and directories.
        include_raw: Whether a directory also yields headerless audio, such as `.ulaw` and `.pcm`.

    Yields:
        Each path, with the caller's spelling preserved, or a Failure for a directory that cannot
        be listed or contains no audio files. "-" (standard input) is passed through.

    Raises:
        UsageError: If an element of `paths` is not a path.
    """
    if isinstance(paths, str | os.PathLike):
        paths = [paths]
    suffixes = AUDIO_SUFFIXES | _RAW_SUFFIXES if include_raw else AUDIO_SUFFIXES
    for path_like in paths:
        check_path(path=path_like)
        path = os.fspath(path_like)
        if path == STDIN_PATH or not os.path.isdir(path):  # noqa: PTH112 (Path("") equals ".")
            yield path
            continue
        entries = list(_walk_directory(Path(path), suffixes))
        if not entries:
            yield Failure(path, _describe_empty_directory(Path(path)))
        for entry in entries:
            if isinstance(entry, Failure):
                yield entry
            else:
                yield os.path.join(path, entry.relative_to(path))  # noqa: PTH118 (Path drops "./")


def _describe_empty_directory(directory: Path) -> str:
    if any(_walk_directory(directory, _RAW_SUFFIXES)):
        return "the directory contains only headerless audio; specify its format with --encoding"
    return "the directory contains no audio files"


def _walk_directory(
    directory: Path, suffixes: frozenset[str], ancestors: frozenset[Path] = frozenset()
) -> Iterator[Path | Failure]:
    resolved_directory = directory.resolve()
    if resolved_directory in ancestors:  # a symbolic link cycle
        return
    try:
        # Hidden files are skipped because macOS writes a `._take.wav` next to each `take.wav`.
        entries = sorted(entry for entry in directory.iterdir() if not entry.name.startswith("."))
    except OSError as error:
        yield Failure(str(directory), f"the directory cannot be read ({error.strerror})".lower())
        return
    for entry in entries:
        if os.path.isdir(entry):  # noqa: PTH112 (never raises PermissionError)
            yield from _walk_directory(entry, suffixes, ancestors | {resolved_directory})
        elif entry.suffix.lower() in suffixes and not _is_typescript(entry):
            yield entry


def _is_typescript(path: Path) -> bool:
    """Return whether `path` has a suffix of TypeScript, and is text rather than MPEG-TS."""
    if path.suffix.lower() not in (".ts", ".mts"):
        return False
    try:
        with path.open("rb") as file:
            header = file.read(_TEXT_CHECK_BYTES)
    except OSError:
        return False  # the decoder reports the error
    # A transport stream has null bytes, whatever its packet size and wherever it was cut.
    return b"\0" not in header or header.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
