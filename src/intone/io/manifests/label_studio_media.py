"""Matching of the media URLs in a Label Studio export to local audio files."""

import re
from collections import defaultdict
from collections.abc import Collection
from itertools import takewhile
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from intone.audio import find_audio_files
from intone.io.path_resolution import normalize_file_name

_LOCAL_FILES_PREFIX = "/data/local-files/?d="
_UPLOAD_DIRECTORY = "/data/upload/"
_UPLOAD_PREFIX_PATTERN = re.compile(r"^[0-9a-f]{8}-")


def parse_media_url(url: str) -> str:
    """Return the file path in an upload, local-storage or cloud URL."""
    if _LOCAL_FILES_PREFIX in url:
        return unquote(url.partition(_LOCAL_FILES_PREFIX)[2])
    return unquote(url.partition("?")[0]) if _is_url(url) else url


def locate_task_audio(
    urls: Collection[str], directory: Path
) -> tuple[dict[str, Path], dict[str, str]]:
    """Find each URL's file below `directory`, by its uploaded or original name.

    Returns:
        The file of each URL, and the error of each that is ambiguous. An ordinary path is in
        neither. A URL with no file gets a path that does not exist.
    """
    urls = sorted(filter(_is_url, urls))
    files_by_name = defaultdict(list)
    for path in find_audio_files(directory, []) if urls else ():
        files_by_name[_normalize_upload_name(path.name)].append(path)

    path_by_url = {}
    errors = {}
    urls_by_path = defaultdict(list)
    for url in urls:
        media_path = PurePosixPath(parse_media_url(url))
        matches = files_by_name.get(_normalize_upload_name(media_path.name))
        if not matches and _UPLOAD_DIRECTORY in url:
            original_name = _UPLOAD_PREFIX_PATTERN.sub("", media_path.name)
            matches = files_by_name.get(_normalize_upload_name(original_name))
        matches = _select_closest_paths(matches or [directory / media_path.name], media_path)
        if len(matches) > 1:
            errors[url] = f"{url!r} is ambiguous: it matches {matches[0]} and {matches[1]}"
        else:
            path_by_url[url] = matches[0]
            urls_by_path[matches[0]].append(url)
    for path, path_urls in urls_by_path.items():
        if len(set(map(parse_media_url, path_urls))) > 1 and path.is_file():
            message = (
                f"both {path_urls[0]!r} and {path_urls[1]!r} match {path}; "
                "copy the project's media files, under their names there, next to the export"
            )
            errors |= dict.fromkeys(path_urls, message)
    return path_by_url, errors


def _is_url(cell: str) -> bool:
    return "://" in cell or cell.startswith((_LOCAL_FILES_PREFIX, _UPLOAD_DIRECTORY))


def _normalize_upload_name(name: str) -> str:
    """Drop the characters that an upload's name loses."""
    return re.sub(r"[^-\w.]", "", normalize_file_name(name).replace(" ", "_"))


def _select_closest_paths(paths: list[Path], media_path: PurePosixPath) -> list[Path]:
    """Return the paths that share the most trailing components with `media_path`."""

    def count_shared_parts(path: Path) -> int:
        part_pairs = zip(reversed(path.parts), reversed(media_path.parts), strict=False)
        return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], part_pairs))

    max_count = max(map(count_shared_parts, paths))
    return [path for path in paths if count_shared_parts(path) == max_count]
