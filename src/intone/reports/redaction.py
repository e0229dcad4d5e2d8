"""Keep local paths out of the report in a model directory, which users distribute."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from intone.corpora import Clip
from intone.evaluation import Evaluation, Predictions
from intone.reports.evaluation import link_clip_audio


def redact_clip_paths(
    clips: Sequence[Clip], evaluation: Evaluation, predictions: Predictions
) -> tuple[Evaluation, Predictions]:
    """Strip the common parent directory from clip IDs that are paths outside the corpus.

    Args:
        clips: All clips of the corpus; these determine the directories to strip.
        evaluation: Its notes are redacted.
        predictions: Its clip IDs are redacted.

    Returns:
        The redacted `evaluation` and `predictions`.
    """
    prefixes = sorted(_find_directory_prefixes(clips), key=len, reverse=True)
    if not prefixes:
        return evaluation, predictions
    pattern = re.compile("|".join(map(re.escape, prefixes)))
    redacted_clips = [replace(clip, id=pattern.sub("", clip.id)) for clip in predictions.clips]
    redacted_notes = [pattern.sub("", note) for note in evaluation.notes]
    return replace(evaluation, notes=redacted_notes), replace(predictions, clips=redacted_clips)


def _find_directory_prefixes(clips: Sequence[Clip]) -> set[str]:
    """Return the common directory of each group of IDs with the same corpus and path root."""
    ids_by_root = defaultdict(list)
    for clip in clips:
        # PureWindowsPath recognizes both Windows and POSIX anchors.
        if PureWindowsPath(clip.id).anchor or clip.id.startswith(("..", "~")):
            root = tuple(clip.id.split("/")[:3])
            ids_by_root[clip.corpus, root].append(clip.id)
    prefixes = set()
    for clip_ids in ids_by_root.values():
        directory, _, _ = os.path.commonprefix(clip_ids).rpartition("/")  # noqa: RUF071
        if directory:
            prefixes.add(f"{directory}/")
    return prefixes


def link_nearby_audio(
    page_directory: Path, corpus_paths: Sequence[Path], clips: Iterable[Clip]
) -> dict[Clip, str]:
    """Link only the clips whose relative URL names no ancestor of their corpus directory.

    Args:
        page_directory: The directory of the HTML page.
        corpus_paths: The tables and directories that the corpus was read from.
        clips: The clips to link.

    Returns:
        The relative URL of each clip that can be linked.
    """
    corpus_directories = [
        (path if path.is_dir() else path.parent).resolve() for path in corpus_paths
    ]
    nearby_directories = [
        directory
        for directory in corpus_directories
        if page_directory.resolve().is_relative_to(directory.parent)
    ]
    nearby_clips = [
        clip
        for clip in clips
        if any(clip.path.resolve().is_relative_to(directory) for directory in nearby_directories)
    ]
    return link_clip_audio(page_directory, nearby_clips)
