"""Triage: one summary of a recording for each channel and speaker."""

from collections.abc import Iterable, Sequence
from typing import Any

from intone.results import SCORE_DIGITS, TIME_DIGITS, Result, Segment, Span

Row = dict[str, Any]
_TIMING_COLUMNS = ("talk_seconds", "talk_share", "overlap_seconds", "silence_seconds")


def list_triage_columns(
    labels: Sequence[str], rating_names: Sequence[str], *, has_words: bool
) -> list[str]:
    """Return every key that a row of `build_triage_rows` can have."""
    statistics = ["share", "peak", "peak_time", *(["peak_text"] if has_words else [])]
    return [
        *("channel", "speaker", "duration", "speech_seconds"),
        *(f"{statistic}_{label}" for label in labels for statistic in statistics),
        *_TIMING_COLUMNS,
        *(f"{third}_third_{name}" for name in rating_names for third in ("first", "last")),
    ]


def build_triage_rows(result: Result) -> list[Row]:
    """Return one row per track. A result with no speech has one row, for its silence."""
    tracks = result.tracks() or {(None, None): []}
    talk_seconds = {track: _measure_union(segments) for track, segments in tracks.items()}
    total_talk_seconds = sum(talk_seconds.values())
    active_seconds = _measure_union(result.segments)
    third_seconds = result.duration / 3
    thirds = {
        "first_third": Span(result.start, result.start + third_seconds),
        "last_third": Span(result.start + 2 * third_seconds, result.start + result.duration),
    }
    rows = []
    for track, segments in tracks.items():
        other_segments = (
            segment for segment in result.segments if (segment.channel, segment.speaker) != track
        )
        overlap_seconds = talk_seconds[track] + _measure_union(other_segments) - active_seconds
        row = {
            "channel": track[0],
            "speaker": track[1],
            "duration": round(result.duration, TIME_DIGITS),
            **compute_triage_row(segments, list(result.scores)),
            "talk_seconds": round(talk_seconds[track], TIME_DIGITS),
            "talk_share": round(talk_seconds[track] / (total_talk_seconds or 1), SCORE_DIGITS),
            "overlap_seconds": round(max(0.0, overlap_seconds), TIME_DIGITS),
            "silence_seconds": round(max(0.0, result.duration - active_seconds), TIME_DIGITS),
        }
        for name in result.ratings:
            for prefix, interval in thirds.items():
                row[f"{prefix}_{name}"] = _average_rating(segments, name, interval)
        rows.append(row)
    return rows


def compute_triage_row(segments: Sequence[Segment], labels: Sequence[str]) -> Row:
    """Summarize the classes of one track.

    Returns:
        `speech_seconds` and, if there are segments, per label: its fraction of the speech time
        (`share_`), its maximum score (`peak_`), and that segment's start (`peak_time_`) and any
        text (`peak_text_`).
    """
    speech_seconds = sum(segment.duration for segment in segments)
    row: Row = {"speech_seconds": round(speech_seconds, TIME_DIGITS)}
    if not segments:
        return row
    for label in labels:
        scores = [segment.scores[label] for segment in segments]
        peak_segment = segments[scores.index(max(scores))]
        label_seconds = sum(segment.duration for segment in segments if segment.emotion == label)
        row[f"share_{label}"] = round(label_seconds / speech_seconds, SCORE_DIGITS)
        row[f"peak_{label}"] = round(max(scores), SCORE_DIGITS)
        row[f"peak_time_{label}"] = round(peak_segment.start, TIME_DIGITS)
        if peak_segment.text is not None:
            row[f"peak_text_{label}"] = peak_segment.text
    return row


def _measure_union(spans: Iterable[Span]) -> float:
    """Return the number of seconds that at least one of `spans` covers."""
    total_seconds = covered_until = 0.0
    for span in sorted(spans, key=lambda span: span.start):
        total_seconds += max(0.0, span.end - max(span.start, covered_until))
        covered_until = max(covered_until, span.end)
    return total_seconds


def _average_rating(segments: Sequence[Segment], name: str, interval: Span) -> float | None:
    """Weight each segment by its duration inside `interval`. Return None if there is none."""
    weighted_sum = total_seconds = 0.0
    for segment in segments:
        seconds = max(0.0, min(segment.end, interval.end) - max(segment.start, interval.start))
        weighted_sum += seconds * segment.ratings[name]
        total_seconds += seconds
    return round(weighted_sum / total_seconds, SCORE_DIGITS) if total_seconds else None
