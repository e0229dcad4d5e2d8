"""Parser of Deepgram's response for prerecorded audio."""

from collections.abc import Iterator
from typing import Any

from intone.io.transcripts.cues import Cue, mark_words
from intone.io.transcripts.json_fields import has_key, parse_speaker


def is_response(document: Any) -> bool:
    """Return whether `document` has Deepgram's `results.channels`."""
    return has_key(document, "results") and has_key(document["results"], "channels")


def parse_response(document: Any, prefers_words: bool) -> Iterator[Cue]:
    """Yield the utterances, if there are any and not `prefers_words`, or each channel's words."""
    results = document["results"]
    if results.get("utterances") and not prefers_words:
        for utterance in results["utterances"]:
            yield _parse_entry(utterance, utterance["transcript"], int(utterance.get("channel", 0)))
        return
    for channel, result in enumerate(results["channels"]):
        for alternative in result["alternatives"][:1]:
            words = (
                _parse_entry(word, word.get("punctuated_word") or word["word"], channel)
                for word in alternative["words"]
            )
            yield from mark_words(words, alternative.get("transcript"))


def _parse_entry(entry: dict[str, Any], text: str, channel: int) -> Cue:
    speaker = parse_speaker(entry.get("speaker"))
    return Cue(float(entry["start"]), float(entry["end"]), text, speaker, channel)
