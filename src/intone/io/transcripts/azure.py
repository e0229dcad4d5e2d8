"""Parser of Azure Speech's batch transcription, fast transcription and detailed SDK results."""

from collections.abc import Iterator
from typing import Any

from intone.io.transcripts.cues import Cue, mark_words
from intone.io.transcripts.json_fields import has_key, normalize_keys, parse_speaker

_TICKS_PER_SECOND = 10_000_000
_PHRASE_LIST_KEYS = ("recognizedphrases", "phrases")
# The suffixes of the "offset" and "duration" keys, in order of precedence.
_UNITS_PER_SECOND_BY_SUFFIX = {
    "inticks": _TICKS_PER_SECOND,
    "milliseconds": 1000,
    "": _TICKS_PER_SECOND,
}


def is_response(document: Any) -> bool:
    """Return whether `document` has a list of phrases, or is one or more SDK results."""
    first_record = document[0] if isinstance(document, list) and document else document
    return isinstance(first_record, dict) and has_key(
        normalize_keys(first_record), *_PHRASE_LIST_KEYS, "recognitionstatus", "nbest"
    )


def parse_response(document: Any, prefers_words: bool) -> Iterator[Cue]:
    """Yield the words of each phrase if it has any and `prefers_words`, or else the phrase."""
    for phrase in map(normalize_keys, _get_phrases(document)):
        fields = phrase | normalize_keys((phrase.get("nbest") or [{}])[0])
        text = fields.get("display") or fields.get("displaytext") or fields.get("text")
        if not text:
            continue  # No speech was recognized.
        speaker = parse_speaker(fields.get("speaker", fields.get("speakerid")))
        channel = None if fields.get("channel") is None else int(fields["channel"])
        words = list(map(normalize_keys, fields.get("displaywords") or fields.get("words") or []))
        if not words or not prefers_words:
            yield Cue(*_parse_time_range(phrase), text, speaker, channel)
            continue
        # "words" are in lexical form, so the display form is used where it has as many.
        texts = text.split(maxsplit=len(words))
        if len(texts) != len(words):
            texts = [word.get("displaytext") or word.get("text") or word["word"] for word in words]
        cues = (
            Cue(*_parse_time_range(word), word_text, speaker, channel)
            for word, word_text in zip(words, texts, strict=True)
        )
        yield from mark_words(cues, text)


def _get_phrases(document: Any) -> Any:
    if isinstance(document, list):
        return document
    fields = normalize_keys(document)
    return next((fields[key] for key in _PHRASE_LIST_KEYS if key in fields), [document])


def _parse_time_range(record: dict[str, Any]) -> tuple[float, float]:
    for suffix, units_per_second in _UNITS_PER_SECOND_BY_SUFFIX.items():
        if f"offset{suffix}" in record:
            offset = float(record[f"offset{suffix}"])
            end = offset + float(record[f"duration{suffix}"])
            return offset / units_per_second, end / units_per_second
    raise KeyError("offset")
