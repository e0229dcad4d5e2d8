"""Recognition of the emotion timelines that Intone writes as WebVTT and Audacity labels."""

import re
from collections.abc import Sequence
from pathlib import Path

from intone.io.transcripts.cues import Cue, NoTranscriptError, ReadRequest
from intone.labels import EMOTIONS, standardize_label

_TRACK_NAME_PATTERN = re.compile(r"(?:channel (\d{1,2})(?:, |$))?(.*)", re.DOTALL)
_RATINGS_PATTERN = re.compile(r"(?:(?:arousal|valence|dominance) -?\d+\.\d\d ?)+")


def parse_track_name(name: str) -> tuple[int | None, str | None]:
    """Return the channel and speaker of a name from `format_track_name`."""
    match = _TRACK_NAME_PATTERN.fullmatch(name)
    assert match  # Every part of the pattern is optional.
    return None if match[1] is None else int(match[1]), match[2] or None


def parse_timeline(
    cues: Sequence[Cue], path: Path, request: ReadRequest, is_marked: bool = False
) -> list[Cue] | None:
    """Parse cues whose texts all have the form "[TRACK: ]EMOTION[: WORDS]".

    Args:
        cues: The cues of `path`.
        path: The file, for the error message.
        request: What the caller needs.
        is_marked: Whether the file declares itself a timeline. Its classes can then have any name.

    Returns:
        The cues with their tracks as channels and speakers, or None if they have another form.

    Raises:
        NoTranscriptError: If the cues are a timeline, and `request` is for a transcript.
    """
    timeline = []
    for cue in cues:
        first_field, _, remainder = (cue.text or "").partition(": ")
        if _is_emotion(remainder.partition(": ")[0]):
            channel, speaker = parse_track_name(first_field)
            timeline.append(cue._replace(text=remainder, channel=channel, speaker=speaker))
        elif is_marked or _is_emotion(first_field):
            timeline.append(cue)
        else:
            return None
    if request.is_transcript and (timeline or is_marked):
        raise NoTranscriptError(f"{path} is an emotion timeline, not a transcript")
    return timeline


def _is_emotion(text: str) -> bool:
    is_class = text.islower() and standardize_label(text) in (*EMOTIONS, "unsure")
    return is_class or _RATINGS_PATTERN.fullmatch(text) is not None
