"""Parser of Google Cloud Speech-to-Text's response, in versions 1 and 2."""

from collections.abc import Iterator
from typing import Any

from intone.io.transcripts.cues import Cue, mark_words
from intone.io.transcripts.json_fields import has_key, normalize_keys, parse_speaker


def is_response(document: Any) -> bool:
    """Return whether `document` has results with alternatives, possibly inside an operation."""
    results = _get_results(document)
    return isinstance(results, list) and any(has_key(result, "alternatives") for result in results)


def parse_response(document: Any, prefers_words: bool) -> Iterator[Cue]:
    """Yield the words of each result's best alternative, or its whole text if it has no words."""
    cues: list[Cue] = []
    end_by_channel: dict[int | None, float] = {}
    for result in map(normalize_keys, _get_results(document)):
        channel = int(result["channeltag"]) - 1 if result.get("channeltag") else None
        start = end_by_channel.get(channel, 0.0)
        end = result.get("resultendtime", result.get("resultendoffset"))
        end_by_channel[channel] = _parse_duration(end)
        alternative = (result.get("alternatives") or [{}])[0]
        text = alternative.get("transcript")
        words = [normalize_keys(word) for word in alternative.get("words") or []]
        if any(has_key(word, "endtime", "endoffset") for word in words):
            cues += mark_words((_parse_word(word, channel) for word in words), text)
        elif text and end is None:
            raise ValueError("it has no times; request them with enableWordTimeOffsets")
        elif text:
            cues.append(Cue(start, end_by_channel[channel], text, channel=channel))
    # With diarization, version 1 repeats all earlier words, with speakers, in later results.
    diarized_cues = {
        (cue.channel, cue.start, cue.end, cue.text): cue for cue in cues if cue.speaker
    }
    yield from diarized_cues.values() or cues


def _get_results(document: Any) -> Any:
    response = document["response"] if has_key(document, "response") else document
    return response["results"] if has_key(response, "results") else None


def _parse_word(word: dict[str, Any], channel: int | None) -> Cue:
    return Cue(
        _parse_duration(word.get("starttime", word.get("startoffset"))),
        _parse_duration(word.get("endtime", word.get("endoffset"))),
        word["word"].partition("|")[0],  # A Japanese word is followed by "|" and its reading.
        parse_speaker(word.get("speakerlabel") or word.get("speakertag") or None),
        channel,
    )


def _parse_duration(duration: Any) -> float:
    """Parse "1.5s" or {"seconds": "1", "nanos": 500000000}. Protobuf omits fields that are 0."""
    if isinstance(duration, dict):
        return float(duration.get("seconds", 0)) + float(duration.get("nanos", 0)) / 1e9
    return float(duration.removesuffix("s") if isinstance(duration, str) else duration or 0)
