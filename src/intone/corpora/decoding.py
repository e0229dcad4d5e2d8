"""Decoding of clips to mono samples."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from intone.audio import AudioFile, Samples, extract_spans, select_channel
from intone.corpora.corpus import Clip
from intone.errors import AudioError
from intone.results import Span


def read_clips(clips: Iterable[Clip]) -> Iterator[tuple[Clip, Samples | AudioError, list[str]]]:
    """Decode clips, reading each file once regardless of how many clips it contains.

    Yields:
        Each clip, its 16 kHz mono samples or the error that prevented decoding, and the warnings
        about its file. Clips are grouped by file, not in input order.
    """
    clips_by_path: dict[Path, list[Clip]] = defaultdict(list)
    for clip in clips:
        clips_by_path[clip.path].append(clip)
    for path, file_clips in clips_by_path.items():
        file = AudioFile(path)
        pending_clips = dict(enumerate(file_clips))
        spans = [Span(clip.start or 0.0, clip.end or math.inf) for clip in file_clips]
        try:
            for index, samples in extract_spans(file.iter_blocks(), spans):
                clip = pending_clips.pop(index)
                yield clip, _convert_to_mono(clip, samples, file), file.warnings
        except AudioError as error:
            for clip in pending_clips.values():
                yield clip, error, []


def read_clip(clip: Clip) -> Samples:
    """Decode one clip to 16 kHz mono samples.

    Raises:
        AudioError: If the clip cannot be decoded.
    """
    _, samples, _ = next(read_clips([clip]))
    if isinstance(samples, AudioError):
        raise samples
    return samples


def _convert_to_mono(
    clip: Clip, samples: Samples | AudioError, file: AudioFile
) -> Samples | AudioError:
    """Select the clip's channel or downmix. Any error is returned with the file's name."""
    if isinstance(samples, AudioError):
        return AudioError(samples.cause, file.name)
    if samples.size == 0:
        cause = "the file contains no audio"
        if clip.start:
            cause = f"starts at {clip.start:g} s, but the recording ends at {file.duration:.2f} s"
        return AudioError(cause, file.name)
    try:
        return select_channel(samples, clip.channel)
    except AudioError as error:
        return AudioError(error.cause, file.name)
