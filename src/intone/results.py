"""Result types: spans, segments, stream events, episodes and per-recording results."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from html import escape
from typing import Any, Literal

import intone
from intone.utils.notebook import render_html_table

SCORE_DIGITS = 4
TIME_DIGITS = 3
MODEL_COLUMNS = ("model", "model_digest", "intone_version")
_MAX_HTML_SEGMENTS = 50

Track = tuple[int | None, str | None]  # (channel, speaker)


@dataclass(frozen=True)
class ModelInfo:
    """Identifies the model that produced a result.

    Attributes:
        name: A bundled model's name, an `hf://` address, or the model directory's name.
        digest: A hexadecimal digest, which changes with anything that changes the model's scores.
    """

    name: str
    digest: str

    def to_json_fields(self) -> dict[str, Any]:
        """Return the keys `model` and `intone_version` of a JSON result."""
        model = {"name": self.name, "digest": self.digest}
        return {"model": model, "intone_version": intone.__version__}

    def to_cells(self) -> dict[str, str]:
        """Return the columns `model`, `model_digest` and `intone_version` of a table."""
        return dict(zip(MODEL_COLUMNS, (self.name, self.digest, intone.__version__), strict=True))


@dataclass(frozen=True)
class Span:
    """An interval of a recording. Each stage of prediction subclasses it to add fields.

    Attributes:
        start: Start time, in seconds from the start of the recording.
        end: End time, in seconds from the start of the recording.
        channel: Zero-based channel index, if channels are scored separately.
        speaker: Speaker name, from diarization or from a user-supplied segment.
        text: Transcript of the interval, if a transcript or transcription was requested.
        id: Index of the enclosing user-supplied segment, or the id of a stream event.
        columns: The other columns of a user-supplied segment's table row.
    """

    # The generated repr is part of cache keys, so it must stay lossless.
    start: float
    end: float
    _: KW_ONLY
    channel: int | None = None
    speaker: str | None = None
    text: str | None = None
    id: int | None = None
    columns: Mapping[str, str] = field(default_factory=dict)

    @property
    def duration(self) -> float:
        """Length in seconds."""
        return self.end - self.start

    def get_span_fields(self) -> dict[str, Any]:
        """Return the fields that `Span` defines, as keyword arguments for another subclass."""
        return {span_field.name: getattr(self, span_field.name) for span_field in fields(Span)}


@dataclass(frozen=True, repr=False)
class Segment(Span):
    """A speech segment and its prediction.

    Attributes:
        emotion: The highest-scoring class, subject to `threshold` and `min_confidence`, or None.
        confidence: The score of `emotion`, or else the highest score. None if the model has no
            classes.
        scores: Probability of each class.
        ratings: Dimensional outputs such as arousal, if the model has any.
    """

    emotion: str | None
    confidence: float | None
    scores: dict[str, float]
    ratings: dict[str, float] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON representation, with rounded numbers and without unset fields."""
        record: dict[str, Any] = {
            "start": round(self.start, TIME_DIGITS),
            "end": round(self.end, TIME_DIGITS),
        }
        if self.channel is not None:
            record["channel"] = self.channel
        if self.speaker is not None:
            record["speaker"] = self.speaker
        record |= _serialize_prediction(self)
        if self.text is not None:
            record["text"] = self.text
        if self.columns:
            record["columns"] = dict(self.columns)
        return record

    def __repr__(self) -> str:
        summary = self.to_dict()
        for name in ("scores", "ratings", "text", "columns", "model", "intone_version"):
            summary.pop(name, None)
        values = " ".join(f"{name}={value!r}" for name, value in summary.items())
        return f"<{type(self).__name__} {values}>"

    def _repr_html_(self) -> str:
        return _wrap_html(_render_segments([self], type(self).__name__))


@dataclass(frozen=True, kw_only=True, repr=False)
class Event(Segment):
    """A segment of a live stream.

    Attributes:
        final: False for a provisional event, which a later event with the same `id` replaces.
        model: The model's name and digest.
    """

    final: bool
    model: ModelInfo | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON representation: `id`, `final`, `Segment.to_dict`'s keys and the model."""
        model_fields = self.model.to_json_fields() if self.model else {}
        return {"id": self.id, "final": self.final, **super().to_dict(), **model_fields}


@dataclass(frozen=True)
class Episode(Span):
    """An interval in which one speaker sustains an emotion.

    Attributes:
        score: From 0 to 1. It increases with both the emotion's score and the duration.
    """

    score: float

    def contains_segment(self, segment: Span) -> bool:
        """Return whether `segment` is of this episode's speaker and starts inside it."""
        is_same_track = (segment.channel, segment.speaker) == (self.channel, self.speaker)
        return is_same_track and self.start <= segment.start < self.end

    def join_texts(self, segments: Iterable[Span]) -> str | None:
        """Return the text of those `segments` that this episode contains, if they have any."""
        return join_span_texts(filter(self.contains_segment, segments))


@dataclass(frozen=True, kw_only=True)
class EpisodeEvent(Episode):
    """The start or end of an episode in a live stream that was opened with `alert`.

    Both events of an episode have the same `id`. Episodes are numbered separately from segments.

    Attributes:
        emotion: The class that `alert` names.
        state: "start", with the episode so far, or "end", with its final times and score.
        model: The model's name and digest.
    """

    emotion: str
    state: Literal["start", "end"]
    model: ModelInfo = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON representation, whose `type` is "episode"."""
        record: dict[str, Any] = {
            "type": "episode",
            "state": self.state,
            "id": self.id,
            "start": round(self.start, TIME_DIGITS),
            "end": round(self.end, TIME_DIGITS),
        }
        if self.channel is not None:
            record["channel"] = self.channel
        record |= {"emotion": self.emotion, "score": round(self.score, SCORE_DIGITS)}
        return record | self.model.to_json_fields()


@dataclass(frozen=True, repr=False)
class Result:
    """The prediction for one recording: the duration-weighted mean of its segments' scores.

    With no speech, `emotion` and `confidence` are None, and `scores` and `segments` are empty.

    Attributes:
        file: The path as it was passed, or None for in-memory audio.
        duration: Length of the recording in seconds.
        emotion: The highest-scoring class, subject to `threshold` and `min_confidence`, or None.
        confidence: The score of `emotion`, or else the highest score.
        scores: Probability of each class.
        segments: Per-segment predictions, ordered by start time.
        warnings: Problems that may affect the result, such as a truncated file.
        ratings: Dimensional outputs such as arousal, if the model has any.
        speech_seconds: Total duration of the speech that was scored.
        notes: Automatic choices, such as the audio track. They do not indicate a problem.
        columns: The other columns of the input's row, if it came from a table or data frame.
        model: The model's name and digest.
        start: Start time of the scored interval; 0 unless the input is a table row with a start.
    """

    file: str | None
    duration: float
    emotion: str | None
    confidence: float | None
    scores: dict[str, float]
    segments: list[Segment]
    warnings: list[str] = field(default_factory=list)
    ratings: dict[str, float] = field(default_factory=dict)
    speech_seconds: float = 0.0
    notes: list[str] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    model: ModelInfo | None = None
    start: float = 0.0

    def tracks(self) -> dict[Track, list[Segment]]:
        """Return the segments grouped by (channel, speaker)."""
        segments = sorted(
            self.segments, key=lambda segment: (segment.channel or 0, segment.speaker or "")
        )
        segments_by_track: dict[Track, list[Segment]] = {}
        for segment in segments:
            segments_by_track.setdefault((segment.channel, segment.speaker), []).append(segment)
        return segments_by_track

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON representation, as `intone predict --format jsonl` writes it."""
        record = {
            "file": self.file,
            "duration": round(self.duration, TIME_DIGITS),
            "speech_seconds": round(self.speech_seconds, TIME_DIGITS),
            **_serialize_prediction(self),
            "segments": [segment.to_dict() for segment in self.segments],
            "warnings": self.warnings,
        }
        if self.notes:
            record["notes"] = self.notes
        if self.columns:
            record["columns"] = self.columns
        if self.model:
            record |= self.model.to_json_fields()
        return record

    def __repr__(self) -> str:
        confidence = self.confidence and round(self.confidence, SCORE_DIGITS)
        warning_count = f" warnings={len(self.warnings)}" if self.warnings else ""
        return (
            f"<Result file={self.file!r} emotion={self.emotion!r} confidence={confidence} "
            f"duration={round(self.duration, TIME_DIGITS)} "
            f"segments={len(self.segments)}{warning_count}>"
        )

    def _repr_html_(self) -> str:
        summary = {
            "file": self.file,
            "duration": self.duration,
            "speech_seconds": self.speech_seconds,
            "emotion": self.emotion if self.segments else "no speech",
            "confidence": self.confidence,
            "model": self.model and self.model.name,
        }
        messages = [f"warning: {warning}" for warning in self.warnings]
        messages += [f"note: {note}" for note in self.notes]
        if len(self.segments) > _MAX_HTML_SEGMENTS:
            messages.append(f"Showing {_MAX_HTML_SEGMENTS} of {len(self.segments)} segments.")
        return _wrap_html(
            _render_records([summary], "Recording"),
            _render_records([self.scores], "Scores"),
            _render_records([self.ratings], "Ratings"),
            _render_segments(self.segments[:_MAX_HTML_SEGMENTS], "Segments"),
            *(f"<p>{escape(message)}</p>" for message in messages),
        )


@dataclass(frozen=True)
class Failure:
    """An input that could not be scored. A batch yields it instead of a `Result`.

    Attributes:
        file: The path as it was passed, or "" for in-memory audio.
        error: The error message.
        columns: The other columns of the input's row, if it came from a table or data frame.
    """

    file: str
    error: str
    columns: dict[str, str] = field(default_factory=dict, repr=False, hash=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON representation, as `intone predict --format jsonl` writes it."""
        record: dict[str, Any] = {"file": self.file, "error": self.error}
        if self.columns:
            record["columns"] = self.columns
        return record


@dataclass(frozen=True)
class Outcome:
    """The result or failure of one batch input, with the resolved path of its recording.

    Attributes:
        result: The prediction or the failure.
        path: The path to open. It differs from `result.file` if that is relative to a table.
    """

    result: Result | Failure
    path: str

    @property
    def columns(self) -> dict[str, str]:
        """The other columns of the input's table row."""
        return self.result.columns


def format_track_name(channel: int | None, speaker: str | None) -> str:
    """Return a display name such as "channel 0, speaker_1", or "" if both are None."""
    parts = []
    if channel is not None:
        parts.append(f"channel {channel}")
    if speaker:
        parts.append(speaker)
    return ", ".join(parts)


def join_span_texts(spans: Iterable[Span]) -> str | None:
    """Return the spans' texts joined by spaces, or None if every `text` is None."""
    texts = [span.text for span in spans if span.text is not None]
    if not texts:
        return None
    return " ".join(text for text in texts if text)


def _serialize_prediction(prediction: Segment | Result) -> dict[str, Any]:
    record = {
        "emotion": prediction.emotion,
        "confidence": prediction.confidence and round(prediction.confidence, SCORE_DIGITS),
        "scores": _round_values(prediction.scores),
    }
    if prediction.ratings:
        record["ratings"] = _round_values(prediction.ratings)
    return record


def _round_values(values: Mapping[str, float]) -> dict[str, float]:
    return {name: round(value, SCORE_DIGITS) for name, value in values.items()}


def _render_segments(segments: Sequence[Segment], caption: str) -> str:
    names = ("start", "end", "channel", "speaker", "emotion", "confidence", "text")
    records = [{name: getattr(segment, name) for name in names} for segment in segments]
    return _render_records(records, caption)


def _render_records(records: Sequence[Mapping[str, object]], caption: str) -> str:
    """Return an HTML table of `records`, without the columns that are None in every record."""
    if not records or not records[0]:
        return ""
    names = [name for name in records[0] if any(record[name] is not None for record in records)]
    rows = [[_format_float(record[name]) for name in names] for record in records]
    return render_html_table([names, *rows], caption)


def _format_float(value: object) -> object:
    return f"{value:.2f}" if isinstance(value, float) else value


def _wrap_html(*fragments: str) -> str:
    # These classes stop MathJax from typesetting the text between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(fragments)}</div>'
