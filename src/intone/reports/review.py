"""The ranking of `intone review`, as a CSV table and as a terminal summary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from intone.io.csv_output import format_csv
from intone.io.rows import get_passthrough_names
from intone.reports.text import format_clock_time, format_text_table
from intone.results import MODEL_COLUMNS, Episode, ModelInfo
from intone.utils.progress import escape_control_characters

TABLE_FILE = "review.csv"
PAGE_FILE = "index.html"

_CSV_COLUMNS = (
    "rank",
    "file",
    "speaker",
    "score",
    "start",
    "end",
    "text",
    "channel",
    "episodes",
    "duration",
    "warnings",
    "error",
    *MODEL_COLUMNS,
)
_SUMMARY_ROW_COUNT = 10


@dataclass(frozen=True)
class Review:
    """One recording in the ranking that `intone.review` returns.

    Attributes:
        file: The recording's name, as the user gave it.
        path: The path that the recording was read from.
        duration: The length in seconds, or 0 if the recording could not be read.
        episodes: The episodes of the emotion, highest score first. Empty if there is no speech.
        warnings: Problems that did not prevent scoring.
        error: Why the recording could not be scored, or None.
        columns: The other columns of the table row that listed the recording.
        model: The name and digest of the model that scored the recording.
    """

    file: str
    path: str
    duration: float = 0.0
    episodes: list[Episode] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    model: ModelInfo | None = None

    @property
    def score(self) -> float:
        """The score of the strongest episode, from 0 to 1, or 0 if there is none."""
        return self.episodes[0].score if self.episodes else 0.0


def format_review_csv(ranking: Sequence[Review]) -> str:
    """Format `ranking` as CSV: one row per recording, followed by its input table's columns."""
    input_columns = dict.fromkeys(name for review in ranking for name in review.columns)
    passthrough_names = get_passthrough_names(_CSV_COLUMNS, list(input_columns))
    rows = []
    for rank, review in enumerate(ranking, 1):
        fields = _get_csv_fields(rank, review)
        row = [fields.get(name) for name in _CSV_COLUMNS]
        row += [review.columns.get(name) for name in passthrough_names]
        rows.append(row)
    return format_csv([*_CSV_COLUMNS, *passthrough_names.values()], rows)


def _get_csv_fields(rank: int, review: Review) -> dict[str, object]:
    fields: dict[str, object] = {
        "file": review.file,
        "warnings": "; ".join(review.warnings),
        "error": review.error,
    }
    if review.model:
        fields |= review.model.to_cells()
    if review.error:
        return fields
    fields["rank"] = rank
    fields["score"] = review.score
    fields["episodes"] = len(review.episodes)
    fields["duration"] = review.duration
    if review.episodes:
        best_episode = review.episodes[0]
        for name in ("speaker", "start", "end", "text", "channel"):
            fields[name] = getattr(best_episode, name)
    return fields


def format_review_summary(ranking: Sequence[Review]) -> str:
    """Format the strongest episode of each top-ranked recording as a table for a terminal."""
    rows = [["rank", "score", "speaker", "from", "to"]]
    file_names = ["file"]
    for rank, review in enumerate(ranking[:_SUMMARY_ROW_COUNT], 1):
        if not review.episodes:
            continue
        episode = review.episodes[0]
        start = format_clock_time(episode.start)
        end = format_clock_time(episode.end)
        rows.append([str(rank), f"{episode.score:.2f}", episode.speaker or "", start, end])
        file_names.append(escape_control_characters(review.file))
    # File names are appended after alignment, so that they are not padded.
    lines = format_text_table(rows).split("\n")
    return "\n".join(f"{line}  {name}" for line, name in zip(lines, file_names, strict=True))
