"""The record that every format's reader yields, and the helpers that readers share."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from intone.errors import CorpusError

_MAX_SECONDS = 1e12


class NoTranscriptError(CorpusError):
    """A file is not malformed, but has no timed words. A directory search skips it."""


class Cue(NamedTuple):
    """A word, phrase or speaker turn, as a file states it.

    Attributes:
        start: Start time in seconds.
        end: End time in seconds.
        text: The words or the label, or None if the format has neither.
        speaker: The speaker's name, if the file has one.
        channel: Zero-based channel index, if the file has one.
        recording: The recording's name, or "" if the file has none.
        is_word: Whether this is a single word. Words are merged into turns to form segments.
        is_attached: Whether `text` follows the previous cue's without a space, as in Chinese.
        columns: A table row's other cells, which are copied to the results instead of `text`.
    """

    start: float
    end: float
    text: str | None = None
    speaker: str | None = None
    channel: int | None = None
    recording: str = ""
    is_word: bool = False
    is_attached: bool = False
    columns: Mapping[str, str] | None = None


@dataclass(frozen=True)
class ReadRequest:
    """What the caller needs from a file.

    Attributes:
        is_transcript: True for the finest timing of the words, False for utterances to score.
        channel_mode: The user's `channel` option.
        column_roles: The user's column name for a role, as for `Table`.
    """

    is_transcript: bool
    channel_mode: str | int = "auto"
    column_roles: Mapping[str, str] = field(default_factory=dict)


def validate_times(cue: Cue, location: object) -> Cue:
    """Return `cue`, or raise CorpusError, prefixed by `location`, if its times are invalid."""
    if not -_MAX_SECONDS < cue.start <= cue.end < _MAX_SECONDS:
        raise CorpusError(f"{location}: invalid time range from {cue.start:g} to {cue.end:g} s")
    return cue


def resolve_channels(cues: Sequence[Cue], channel_mode: str | int) -> list[Cue]:
    """Remove the channel indices that may denote a downmix.

    Speech tools write the first channel's ID for a downmix, so indices are kept only if
    `channel_mode` is "each", or if it is not "mix" and a recording's cues use several channels.
    """
    channels_by_recording = defaultdict(set)
    for cue in cues:
        channels_by_recording[cue.recording].add(cue.channel)
    resolved_cues = []
    for cue in cues:
        is_multichannel = len(channels_by_recording[cue.recording]) > 1
        uses_channel = channel_mode == "each" or (channel_mode != "mix" and is_multichannel)
        is_resolved = uses_channel or cue.channel is None
        resolved_cues.append(cue if is_resolved else cue._replace(channel=None))
    return resolved_cues


def mark_words(cues: Iterable[Cue], full_text: str | None) -> list[Cue]:
    """Return `cues` as words, attaching those that follow their predecessor without a space.

    Args:
        cues: The consecutive words of a phrase.
        full_text: The phrase as the recognizer wrote it, if it did.
    """
    words = list(cues)
    texts = [word.text or "" for word in words]
    has_own_spacing = (
        any(text.startswith(" ") for text in texts[1:])
        or "".join(texts).strip() == (full_text or "").strip()
    )
    return [
        word._replace(
            is_word=True,
            is_attached=has_own_spacing and index > 0 and not texts[index].startswith(" "),
        )
        for index, word in enumerate(words)
    ]
