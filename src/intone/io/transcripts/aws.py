"""Parsers of the output of Amazon Transcribe and its Call Analytics."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from intone.io.transcripts.cues import Cue, mark_words
from intone.io.transcripts.json_fields import has_key, parse_speaker


def is_transcribe(document: Any) -> bool:
    """Return whether `document` has Transcribe's `results.items` or `results.channel_labels`."""
    return has_key(document, "results") and has_key(document["results"], "items", "channel_labels")


def parse_transcribe(document: Any, prefers_words: bool) -> Iterator[Cue]:
    """Yield the audio segments, if there are any and not `prefers_words`, or the words."""
    results = document["results"]
    if results.get("audio_segments") and not prefers_words:
        for segment in results["audio_segments"]:
            yield _parse_entry(segment, segment["transcript"])
        return
    # Older jobs have the speakers only in this separate list.
    speakers_by_start = {
        item["start_time"]: item["speaker_label"]
        for segment in (results.get("speaker_labels") or {}).get("segments", [])
        for item in segment.get("items", [])
    }
    for group in (results.get("channel_labels") or {}).get("channels") or [results]:
        words = _parse_items(group["items"], group.get("channel_label"), speakers_by_start)
        yield from mark_words(words, (group.get("transcripts") or [{}])[0].get("transcript"))


def _parse_items(
    items: Iterable[dict[str, Any]], channel_label: str | None, speakers_by_start: Mapping[str, str]
) -> Iterator[Cue]:
    word = None
    for item in items:
        text = item["alternatives"][0]["content"]
        if item.get("type") != "punctuation":
            defaults = {
                "channel_label": channel_label,
                "speaker_label": speakers_by_start.get(item["start_time"]),
            }
            if word:
                yield word
            word = _parse_entry(defaults | item, text)
        elif word:  # Punctuation has no times.
            word = word._replace(text=f"{word.text}{text}")
    if word:
        yield word


def _parse_entry(entry: dict[str, Any], text: str) -> Cue:
    channel_label = entry.get("channel_label")
    return Cue(
        float(entry["start_time"]),
        float(entry["end_time"]),
        text,
        parse_speaker(entry.get("speaker_label")),
        int(channel_label.removeprefix("ch_")) if channel_label else None,
    )


def is_call_analytics(document: Any) -> bool:
    """Return whether `document` has the `Transcript` of Call Analytics or Contact Lens."""
    return has_key(document, "Transcript")


def parse_call_analytics(document: Any, prefers_words: bool) -> Iterator[Cue]:
    """Yield the turns, with the participants' roles as speakers."""
    for turn in document["Transcript"]:
        speaker = parse_speaker(turn.get("ParticipantRole") or turn.get("ParticipantId"))
        start = turn["BeginOffsetMillis"] / 1000
        yield Cue(start, turn["EndOffsetMillis"] / 1000, turn["Content"], speaker)
