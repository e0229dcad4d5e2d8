"""Names for per-recording output files, such as timelines, below an output directory."""

import math
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from intone.audio import STDIN_PATH
from intone.audio.embedded import simplify_embedded_paths
from intone.results import Span

_STDIN_NAME = "stdin"


def build_mirrored_names(
    input_arguments: Sequence[str], recordings: Sequence[tuple[str, Span | None]]
) -> list[str]:
    """Name each recording by its path relative to the common ancestor of all inputs.

    No name depends on input order, so adding a recording never reassigns another one's file.

    Args:
        input_arguments: The files, directories and tables on the command line.
        recordings: Each recording's path, and its span if it is a table row that has one.

    Returns:
        Relative POSIX paths. The extension is kept only to distinguish files with the same stem.
    """
    paths = simplify_embedded_paths([_to_absolute_path(path) for path, _ in recordings])
    directories = {path.parent for path in paths}
    for argument in map(_to_absolute_path, input_arguments):
        directories.add(argument if argument.is_dir() else argument.parent)
    directory_parts = [directory.parts for directory in directories]
    common_depth = len(os.path.commonprefix(directory_parts))  # noqa: RUF071

    file_names_by_stem = defaultdict(set)
    for path in paths:
        file_names_by_stem[path.parent, path.stem.casefold()].add(path.name)

    names = []
    for path, (_, span) in zip(paths, recordings, strict=True):
        is_stem_unique = len(file_names_by_stem[path.parent, path.stem.casefold()]) == 1
        name = path.stem if is_stem_unique else path.name
        # With no common ancestor, as across Windows drives, the first part is the drive.
        parents = [part.strip(":\\/") for part in path.parent.parts[common_depth:]]
        names.append("/".join([*parents, name + _format_span_suffix(span)]))
    return names


def get_output_stem(path: str) -> str:
    """Return the file name of `path` without its extension, or "stdin" for standard input."""
    return _STDIN_NAME if path == STDIN_PATH else Path(path).stem


def _to_absolute_path(path: str) -> Path:
    # Unlike Path.resolve, abspath does not follow symbolic links.
    return Path(os.path.abspath(_STDIN_NAME if path == STDIN_PATH else path))  # noqa: PTH100


def _format_span_suffix(span: Span | None) -> str:
    if span is None:
        return ""
    suffix = "" if span.channel is None else f"_channel-{span.channel}"
    if span.end < math.inf:
        suffix += f"_{span.start:.12g}-{span.end:.12g}"
    elif span.start:
        suffix += f"_{span.start:.12g}-end"
    return suffix
