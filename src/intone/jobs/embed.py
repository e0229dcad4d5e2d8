"""`intone embed`: write one embedding per recording, or one per frame."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from intone.batch import BatchOptions, BatchPredictor, ScoredOutcome
from intone.inference.frames import FrameEmbeddings
from intone.inference.pipeline import average_by_duration
from intone.io.inputs import InputItem, get_item_paths, list_input_items
from intone.io.rows import Row, get_passthrough_names, list_unique_keys
from intone.jobs.embedding_formats import FORMATS_BY_SUFFIX, RowFormat, create_row_format
from intone.jobs.partial_output import open_output
from intone.jobs.predict import log_diagnostics, write_predictions
from intone.jobs.writers import Writer, WriterContext, resolve_output_format
from intone.models.store import list_model_files
from intone.recognizer import Recognizer
from intone.results import MODEL_COLUMNS, TIME_DIGITS, Failure, ModelInfo
from intone.utils.overwrite import OutputGuard
from intone.utils.progress import show_progress

_RECORDING_COLUMNS = ("file", "speech_seconds", "error", *MODEL_COLUMNS)
_FRAME_COLUMNS = ("file", "channel", "start", "end", "error", *MODEL_COLUMNS)


def embed_recordings(
    paths: Sequence[str],
    *,
    model: str,
    frames: bool,
    output: Path | None,
    output_format: str | None,
    overwrite: bool,
    column_roles: Mapping[str, str],
    channel: str,
    track: int | None,
    threads: int | None,
    device: str,
) -> bool:
    """Extract and write the embeddings of recordings.

    The arguments are the options of `intone embed`; `output` is None for standard output.

    Returns:
        True if no input failed.

    Raises:
        UsageError: If an option is invalid, or `output` must not be overwritten.
    """
    output_format = resolve_output_format(output_format, output, FORMATS_BY_SUFFIX, "jsonl")
    recognizer = Recognizer(model, threads=threads, device=device)
    if frames:
        recognizer = recognizer.with_frames()
    items = list_input_items(paths, column_roles)
    protected_paths: list[str | Path] = [*paths, *get_item_paths(items)]
    protected_paths += list_model_files(recognizer.directory)
    context = WriterContext(
        config=recognizer.config,
        input_arguments=paths,
        items=items,
        output=output,
        guard=OutputGuard(protected_paths, overwrite=overwrite),
    )
    builder = _RowBuilder(items, recognizer.model_info, frames=frames)
    row_format = create_row_format(
        output_format, builder.column_names, recognizer.embedding_size, output, frames=frames
    )
    predictor = recognizer.create_batch_predictor(BatchOptions(channel=channel, track=track))
    if frames:
        return _write_frames(predictor, context, builder, row_format)
    writer = Writer(
        lambda outcome: row_format.format_row(builder.build_recording_row(outcome)),
        header=row_format.header,
        separator=row_format.separator,
        footer=row_format.footer,
        convert=row_format.convert,
    )
    return write_predictions(predictor, context, f"embed-{output_format}", writer)


class _RowBuilder:
    """Builds rows with `column_names`, and an "embedding" that is an array or None."""

    def __init__(
        self, items: Sequence[InputItem | Failure], model_info: ModelInfo, *, frames: bool
    ) -> None:
        own_columns = _FRAME_COLUMNS if frames else _RECORDING_COLUMNS
        input_columns = list_unique_keys(item.columns for item in items)
        self._passthrough_names = get_passthrough_names([*own_columns, "embedding"], input_columns)
        self._model_cells = model_info.to_cells()
        self.column_names = [*own_columns, *self._passthrough_names.values()]

    def build_recording_row(self, outcome: ScoredOutcome) -> Row:
        row = self._build_empty_row(outcome)
        if not isinstance(outcome.result, Failure):
            row["speech_seconds"] = round(outcome.result.speech_seconds, TIME_DIGITS)
        if outcome.segments:
            embeddings = [segment.outputs["embedding"] for segment in outcome.segments]
            row["embedding"] = average_by_duration(outcome.segments, embeddings)
        return row

    def iter_frame_rows(self, outcome: ScoredOutcome) -> Iterator[Row]:
        """Yield a row per frame, or a single row without an embedding if there are none."""
        row = self._build_empty_row(outcome)
        if not outcome.segments:
            yield row
            return
        frames = FrameEmbeddings.from_segments(outcome.segments)
        for index, embedding in enumerate(frames.embeddings):
            yield row | {
                "channel": frames.channels[index],
                "start": round(float(frames.starts[index]), TIME_DIGITS),
                "end": round(float(frames.ends[index]), TIME_DIGITS),
                "embedding": embedding,
            }

    def _build_empty_row(self, outcome: ScoredOutcome) -> Row:
        row: Row = dict.fromkeys([*self.column_names, "embedding"])
        row |= {"file": outcome.result.file, **self._model_cells}
        row |= {self._passthrough_names[name]: value for name, value in outcome.columns.items()}
        if isinstance(outcome.result, Failure):
            row["error"] = outcome.result.error
        return row


def _write_frames(
    predictor: BatchPredictor, context: WriterContext, builder: _RowBuilder, row_format: RowFormat
) -> bool:
    """Write row by row. A long recording's frames are too large for an entry of the journal."""
    outcomes = predictor.predict_items(context.items)
    with open_output(context.output, context.guard, "embed-frames", row_format.convert) as output:
        output.write(row_format.header)
        separator = ""
        for outcome in show_progress(outcomes, "Embedding", len(context.items)):
            for row in builder.iter_frame_rows(outcome):
                output.write(separator + row_format.format_row(row))
                separator = row_format.separator
            output.write_entry("", failed=isinstance(outcome.result, Failure))
            log_diagnostics(outcome.result)
        output.write(row_format.footer)
    return not output.failure_count
