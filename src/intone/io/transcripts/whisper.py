"""Parser of JSON with `start`, `end` and `text` fields.

OpenAI's Whisper and its API, WhisperX, whisper.cpp, transformers, lhotse and Intone write it.
"""

from collections.abc import Iterator
from typing import Any

from intone.io.transcripts.cues import Cue, mark_words
from intone.io.transcripts.json_fields import has_key, parse_speaker

_UTTERANCE_LIST_KEYS = ("segments", "transcription", "chunks")


def is_output(document: Any) -> bool:
    """Return whether `document` is, or contains, a list of entries."""
    return isinstance(document, list) or has_key(document, "words", *_UTTERANCE_LIST_KEYS)


def parse_output(document: Any, prefers_words: bool) -> Iterator[Cue]:
    """Yield the words if `prefers_words` or if there are no segments, and otherwise those."""
    if isinstance(document, dict):
        keys = (
            ["words", *_UTTERANCE_LIST_KEYS] if prefers_words else [*_UTTERANCE_LIST_KEYS, "words"]
        )
        entries: Any = next(filter(None, map(document.get, keys)), [])
        yield from _parse_entries(entries, document.get("text"), prefers_words)
    elif document and has_key(document[0], "file") and "start" not in document[0]:
        for result in document:  # Intone's results, one for each recording
            for cue in _parse_entries(result.get("segments", []), None, prefers_words):
                yield cue._replace(recording=str(result["file"]))
    else:
        yield from _parse_entries(document, None, prefers_words)


def _parse_entries(entries: Any, full_text: str | None, prefers_words: bool) -> Iterator[Cue]:
    if not isinstance(entries, list):
        raise TypeError(f"expected a list of segments or words, not {type(entries).__name__}")
    if _is_word_list(entries):
        yield from mark_words(map(_parse_entry, entries), full_text)
        return
    for entry in entries:
        words = entry.get("words")
        # WhisperX omits the times of numerals.
        has_timed_words = isinstance(words, list) and all("start" in word for word in words)
        if words and has_timed_words and (prefers_words or "start" not in entry):
            cues = (_parse_entry(word, entry) for word in words)
            yield from mark_words(cues, entry.get("text"))
        else:
            yield _parse_entry(entry)


def _is_word_list(entries: list[Any]) -> bool:
    """Return whether each entry is one word, and has none of the keys of a segment."""
    if any(has_key(entry, "words", "tokens", "recording_id", "scores") for entry in entries):
        return False
    texts = map(_get_text, entries)
    return all(isinstance(text, str) and " " not in text.strip() for text in texts)


def _get_text(entry: dict[str, Any]) -> Any:
    return entry["word"] if "word" in entry else entry.get("text")


def _parse_entry(entry: dict[str, Any], parent: dict[str, Any] | None = None) -> Cue:
    if "offsets" in entry:  # whisper.cpp, in milliseconds
        start = entry["offsets"]["from"] / 1000
        end = entry["offsets"]["to"] / 1000
    elif "duration" in entry and "end" not in entry:
        start = entry["start"]
        end = float(start) + float(entry["duration"])
    else:
        start, end = entry.get("timestamp") or (entry["start"], entry["end"])
    parent = parent or {}
    channel = entry.get("channel", parent.get("channel"))
    return Cue(
        float(start),
        float(start if end is None else end),
        _get_text(entry),
        parse_speaker(entry.get("speaker", parent.get("speaker"))),
        channel if isinstance(channel, int) else None,
        str(entry.get("recording_id", parent.get("recording_id", ""))),
    )
