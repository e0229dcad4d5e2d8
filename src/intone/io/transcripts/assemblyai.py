"""Parser of AssemblyAI's transcript, whose times are in milliseconds."""

from collections.abc import Iterator
from typing import Any

from intone.io.transcripts.cues import Cue, mark_words
from intone.io.transcripts.json_fields import has_key, parse_speaker

_UTTERANCE_LIST_KEYS = ("utterances", "sentences", "paragraphs")


def is_response(document: Any) -> bool:
    """Return whether `document` has AssemblyAI's metadata beside its words or utterances."""
    has_metadata = has_key(document, "audio_duration", "audio_url", "acoustic_model")
    return (
        has_metadata
        and has_key(document, "id")
        and has_key(document, "words", *_UTTERANCE_LIST_KEYS)
    )


def parse_response(document: Any, prefers_words: bool) -> Iterator[Cue]:
    """Yield the utterances, if there are any and not `prefers_words`, or the words."""
    if (status := document.get("status", "completed")) != "completed":
        raise ValueError(f"its status is {status!r}, not 'completed'")
    utterances: Any = next(filter(None, map(document.get, _UTTERANCE_LIST_KEYS)), [])
    if utterances and not prefers_words:
        yield from map(_parse_entry, utterances)
        return
    for entry in [document] if document.get("words") else utterances:
        if entry.get("words"):
            yield from mark_words(map(_parse_entry, entry["words"]), entry.get("text"))
        else:
            yield _parse_entry(entry)


def _parse_entry(entry: dict[str, Any]) -> Cue:
    channel_number = entry.get("channel")  # a string, from "1"
    return Cue(
        entry["start"] / 1000,
        entry["end"] / 1000,
        entry["text"],
        parse_speaker(entry.get("speaker")),
        None if channel_number is None else int(channel_number) - 1,
    )
