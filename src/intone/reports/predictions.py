"""Format predictions and triage rows for a terminal, with control characters escaped."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from intone.reports.text import format_clock_time, format_text_table
from intone.results import Failure, Outcome, Result, Segment, format_track_name
from intone.utils.progress import escape_control_characters

_COLUMN_SEPARATOR = "  "
_CONFIDENCE_WIDTH = 10
_MIN_RATING_WIDTH = 7
_TIME_WIDTH = 9


class PredictionTable:
    """The table that `predict` prints, formatted one result at a time.

    The file name is the last column, so column widths are known in advance and no name is
    truncated.

    Args:
        labels: The model's classes.
        ratings: The model's rating names.
        model_name: The model's name.
        segments: Whether to list segments. A recording's only segment is listed if it has a
            channel, a speaker, a text or other columns.

    Attributes:
        header: The header line.
    """

    def __init__(
        self, labels: Sequence[str], ratings: Sequence[str], model_name: str, *, segments: bool
    ) -> None:
        self._emotion_width = max(
            len(escape_control_characters(name)) for name in ("no speech", *labels)
        )
        self._rating_widths = [max(len(name), _MIN_RATING_WIDTH) for name in ratings]
        self._model_width = max(len(escape_control_characters(model_name)), len("model"))
        self._show_segments = segments
        self.header = self._format_line(
            "emotion",
            "file",
            "confidence",
            ratings,
            speech_duration="speech",
            duration="length",
            model="model",
        )

    def format_lines(self, outcome: Outcome) -> Iterator[str]:
        """Yield the line of one recording, then those of its segments if they are listed."""
        result = outcome.result
        if isinstance(result, Failure):
            yield self._format_line("error", f"{result.file}: {result.error}")
            return
        warnings = "".join(f" (warning: {warning})" for warning in result.warnings)
        description = f"{result.file}{_format_extra_columns(outcome.columns)}{warnings}"
        yield self._format_prediction(result, description)
        if self._should_list_segments(result.segments):
            for segment in result.segments:
                yield self._format_prediction(segment, _describe_segment(segment))

    def _should_list_segments(self, segments: Sequence[Segment]) -> bool:
        has_metadata = any(
            segment.channel is not None or segment.speaker or segment.columns or segment.text
            for segment in segments
        )
        return self._show_segments and (has_metadata or len(segments) > 1)

    def _format_prediction(self, prediction: Result | Segment, description: str) -> str:
        if prediction.emotion:
            emotion = prediction.emotion
        elif prediction.scores:
            emotion = "unsure"
        else:
            emotion = "-" if prediction.ratings else "no speech"
        if isinstance(prediction, Result):
            speech_seconds = prediction.speech_seconds
            duration = format_clock_time(prediction.duration)
            model = prediction.model.name if prediction.model else ""
        else:
            speech_seconds = prediction.duration
            duration = model = ""
        return self._format_line(
            emotion,
            description,
            confidence="" if prediction.confidence is None else f"{prediction.confidence:.2f}",
            ratings=[f"{value:.2f}" for value in prediction.ratings.values()],
            speech_duration=f"{speech_seconds:.1f} s",
            duration=duration,
            model=model,
        )

    def _format_line(
        self,
        emotion: str,
        description: str,
        confidence: str = "",
        ratings: Sequence[str] = (),
        speech_duration: str = "",
        duration: str = "",
        model: str = "",
    ) -> str:
        ratings = ratings or [""] * len(self._rating_widths)
        cells = [
            escape_control_characters(emotion).ljust(self._emotion_width),
            confidence.rjust(_CONFIDENCE_WIDTH),
            *(text.rjust(width) for text, width in zip(ratings, self._rating_widths, strict=True)),
            speech_duration.rjust(_TIME_WIDTH),
            duration.rjust(_TIME_WIDTH),
            escape_control_characters(model).ljust(self._model_width),
            description,
        ]
        return escape_control_characters(_COLUMN_SEPARATOR.join(cells)).rstrip()


def _describe_segment(segment: Segment) -> str:
    time_range = f"{format_clock_time(segment.start)}-{format_clock_time(segment.end)}"
    track_name = format_track_name(segment.channel, segment.speaker)
    metadata = f"{track_name}{_format_extra_columns(segment.columns)}".strip()
    details = ": ".join(text for text in (metadata, segment.text) if text)
    return f"  {time_range} {details}"


def _format_extra_columns(columns: Mapping[str, str]) -> str:
    return "".join(f"  {name}={value}" for name, value in columns.items())


def format_triage_row(row: Mapping[str, Any], labels: Sequence[str], ratings: Sequence[str]) -> str:
    """Format one track's triage row as a title, its timing, its `ratings` and its `labels`."""
    track_name = format_track_name(row["channel"], row["speaker"])
    title = escape_control_characters(f"{row['file']} {track_name}".rstrip())
    if row["error"] or not row["speech_seconds"]:
        return f"{title}: {escape_control_characters(row['error'] or 'no speech')}"
    title_line = f"{title}: {format_clock_time(row['speech_seconds'])} of speech"
    title_line += f", scored by {escape_control_characters(row['model'])}"
    if row["warnings"]:
        title_line += f" (warning: {row['warnings']})"

    table = [["  emotion", "share", "peak", "at"]]
    for label in labels:
        table.append(
            [
                f"  {label}",
                f"{row[f'share_{label}']:.0%}",
                f"{row[f'peak_{label}']:.2f}",
                format_clock_time(row[f"peak_time_{label}"]),
            ]
        )
    header_line, *label_lines = format_text_table(table).split("\n")
    lines = [title_line, *_format_conversation_lines(row, ratings), header_line]
    for label, line in zip(labels, label_lines, strict=True):
        peak_text = escape_control_characters(row.get(f"peak_text_{label}") or "")
        lines.append(f"{line}{_COLUMN_SEPARATOR}{peak_text}".rstrip())
    return "\n".join(lines)


def _format_conversation_lines(row: Mapping[str, Any], ratings: Sequence[str]) -> Iterator[str]:
    talk, overlap, silence = (
        format_clock_time(row[f"{name}_seconds"]) for name in ("talk", "overlap", "silence")
    )
    yield f"  talk {talk} ({row['talk_share']:.0%}), overlap {overlap}, silence {silence}"
    for name in ratings:
        means = (row[f"first_third_{name}"], row[f"last_third_{name}"])
        first, last = ("no speech" if mean is None else f"{mean:.2f}" for mean in means)
        yield escape_control_characters(f"  {name}: {first} in the first third, {last} in the last")
