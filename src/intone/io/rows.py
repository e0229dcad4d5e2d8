"""Flatten predictions to table rows and data frames."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import import_module
from typing import Any

from intone.errors import UsageError
from intone.io.triage import build_triage_rows, list_triage_columns
from intone.results import (
    MODEL_COLUMNS,
    SCORE_DIGITS,
    TIME_DIGITS,
    Failure,
    Result,
    Segment,
    join_span_texts,
)

Row = dict[str, Any]
ROW_KINDS = ("files", "segments", "triage")
_FRAME_LIBRARIES = ("pandas", "polars")


class RowBuilder:
    """Converts results to rows that all have the columns in `header`."""

    def __init__(
        self,
        row_kind: str,
        labels: Sequence[str],
        rating_names: Sequence[str],
        input_columns: Sequence[str],
        *,
        has_words: bool,
    ) -> None:
        """Fix the header.

        Args:
            row_kind: "files" or "segments" for one row each, or "triage" for one row per track.
            labels: The model's classes.
            rating_names: The model's dimensional outputs.
            input_columns: Columns of the input table, passed through after Intone's columns.
            has_words: Whether to include the text columns.
        """
        self._row_kind = row_kind
        result_columns = _list_result_columns(row_kind, labels, rating_names, has_words=has_words)
        output_columns = ["file", *result_columns, "warnings", "error", *MODEL_COLUMNS]
        self._passthrough_names = get_passthrough_names(output_columns, input_columns)
        self.header = [*output_columns, *self._passthrough_names.values()]

    def build_rows(self, result: Result | Failure) -> Iterator[Row]:
        """Yield the rows of one input. A failure, or a result with no speech, has one row."""
        base_row: Row = dict.fromkeys(self.header)
        base_row["file"] = result.file
        base_row |= self._rename_columns(result.columns)
        if isinstance(result, Failure):
            yield base_row | {"error": result.error}
            return
        base_row["warnings"] = "; ".join(result.warnings)
        if result.model:
            base_row |= result.model.to_cells()
        if self._row_kind == "files":
            rows = [_build_file_row(result)]
        elif self._row_kind == "segments":
            rows = [self._build_segment_row(segment) for segment in result.segments]
        else:
            rows = build_triage_rows(result)
        for row in rows or [{}]:
            yield base_row | row

    def _rename_columns(self, columns: Mapping[str, str]) -> Row:
        return {self._passthrough_names[name]: value for name, value in columns.items()}

    def _build_segment_row(self, segment: Segment) -> Row:
        return {
            "channel": segment.channel,
            "speaker": segment.speaker,
            "start": round(segment.start, TIME_DIGITS),
            "end": round(segment.end, TIME_DIGITS),
            **_build_prediction_cells(segment),
            **_build_text_cell([segment]),
            **self._rename_columns(segment.columns),
        }


def get_passthrough_names(
    output_columns: Sequence[str], input_columns: Sequence[str]
) -> dict[str, str]:
    """Map each input column to its name in the output.

    A name that collides with one of `output_columns`, such as "emotion", is prefixed with
    "input_" until it is unique, so that neither column overwrites the other.
    """
    used_names = {name.lower() for name in (*output_columns, *input_columns)}
    passthrough_names = {}
    for input_name in input_columns:
        output_name = input_name
        if input_name.lower() in output_columns:
            while output_name.lower() in used_names:
                output_name = f"input_{output_name}"
        passthrough_names[input_name] = output_name
    return passthrough_names


def to_frame(
    results: Result | Iterable[Result | Failure], rows: str | None = None, library: str = "pandas"
) -> Any:
    """Convert results to a data frame with the columns of `intone predict --format csv`.

    The score, rating and text columns are taken from the results, so they are absent if no
    result contains speech.

    Args:
        results: One result, or an iterable such as `Recognizer.predict_all` returns.
        rows: "files", "segments" or "triage". The default is "segments" for a single result,
            and "files" for an iterable.
        library: "pandas" or "polars".

    Returns:
        A `DataFrame` of that library. An input table's other columns come last.

    Raises:
        UsageError: If an argument is invalid, or `library` is not installed.
    """
    row_kind = rows or ("segments" if isinstance(results, Result) else "files")
    if row_kind not in ROW_KINDS:
        raise UsageError(f"rows must be one of {', '.join(ROW_KINDS)}, not {rows!r}")
    if library not in _FRAME_LIBRARIES:
        raise UsageError(f"library must be {' or '.join(_FRAME_LIBRARIES)}, not {library!r}")
    try:
        module = import_module(library)
    except ModuleNotFoundError:
        raise UsageError(f"{library} is not installed; run: pip install {library}") from None

    result_list = list(results) if isinstance(results, Iterable) else [results]
    for result in result_list:
        if not isinstance(result, Result | Failure):
            raise UsageError(
                "results must come from predict or predict_all; "
                f"expected Result or Failure, got {type(result).__name__}"
            )
    builder = _infer_row_builder(result_list, row_kind)
    table = [row for result in result_list for row in builder.build_rows(result)]
    return module.DataFrame({name: [row[name] for row in table] for name in builder.header})


def _infer_row_builder(results: Sequence[Result | Failure], row_kind: str) -> RowBuilder:
    successes = [result for result in results if isinstance(result, Result)]
    segments = [segment for result in successes for segment in result.segments]
    column_mappings: list[Mapping[str, str]] = [result.columns for result in results]
    if row_kind == "segments":
        column_mappings += [segment.columns for segment in segments]
    return RowBuilder(
        row_kind,
        labels=list_unique_keys(result.scores for result in successes),
        rating_names=list_unique_keys(result.ratings for result in successes),
        input_columns=list_unique_keys(column_mappings),
        has_words=any(segment.text is not None for segment in segments),
    )


def list_unique_keys(key_groups: Iterable[Iterable[str]]) -> list[str]:
    """Return the union of several mappings' keys, in order of first occurrence."""
    return list(dict.fromkeys(key for keys in key_groups for key in keys))


def _list_result_columns(
    row_kind: str, labels: Sequence[str], rating_names: Sequence[str], *, has_words: bool
) -> list[str]:
    if row_kind == "triage":
        return list_triage_columns(labels, rating_names, has_words=has_words)
    prediction_columns = ["emotion", "confidence"]
    prediction_columns += [f"score_{label}" for label in labels]
    prediction_columns += [f"rating_{name}" for name in rating_names]
    text_columns = ["text"] if has_words else []
    if row_kind == "segments":
        return ["channel", "speaker", "start", "end", *prediction_columns, *text_columns]
    return ["duration", *prediction_columns, "speech_seconds", *text_columns]


def _build_file_row(result: Result) -> Row:
    return {
        "duration": round(result.duration, TIME_DIGITS),
        "speech_seconds": round(result.speech_seconds, TIME_DIGITS),
        **_build_prediction_cells(result),
        **_build_text_cell(result.segments),
    }


def _build_prediction_cells(prediction: Result | Segment) -> Row:
    cells: Row = {
        "emotion": prediction.emotion,
        "confidence": prediction.confidence and round(prediction.confidence, SCORE_DIGITS),
    }
    for label, score in prediction.scores.items():
        cells[f"score_{label}"] = round(score, SCORE_DIGITS)
    for name, rating in prediction.ratings.items():
        cells[f"rating_{name}"] = round(rating, SCORE_DIGITS)
    return cells


def _build_text_cell(segments: Sequence[Segment]) -> Row:
    text = join_span_texts(segments)
    return {} if text is None else {"text": text}
