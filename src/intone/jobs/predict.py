"""`intone predict`: run a batch with a resumable journal, and write its results."""

import logging
import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

from intone.audio import STDIN_PATH
from intone.batch import Backend, BatchOptions, BatchPredictor
from intone.batch.reuse import StoredEntry, resume_predictions, serialize_result
from intone.errors import UsageError
from intone.inference.priors import Priors, Thresholds
from intone.io.inputs import InputItem, get_item_paths, list_input_items
from intone.io.segments import SegmentTable
from intone.jobs.partial_output import TextOutput, open_output, open_per_recording_output
from intone.jobs.writers import (
    FORMATS_BY_SUFFIX,
    WRITER_FACTORIES,
    Writer,
    WriterContext,
    create_plot_writer,
    resolve_output_format,
)
from intone.models.store import list_model_files
from intone.options import AnnotationArguments, AnnotationOptions, create_pcm_format
from intone.recognizer import Recognizer
from intone.results import Failure, Result
from intone.utils.filesystem import is_special_file
from intone.utils.overwrite import OutputGuard
from intone.utils.progress import show_progress
from intone.utils.validation import require_extra

logger = logging.getLogger(__name__)


def predict_recordings(
    paths: Sequence[str],
    *,
    model: str,
    output: Path | None,
    output_format: str | None,
    row_kind: str,
    plot: Path | None,
    overwrite: bool,
    incremental: bool,
    column_roles: Mapping[str, str],
    channel: str,
    track: int | None,
    encoding: str | None,
    sample_rate: int | None,
    channels: int,
    segments: Path | None,
    min_confidence: float,
    threshold: Thresholds | None,
    speaker: Path | None,
    priors: Priors | None,
    speaker_baseline: bool,
    threads: int | None,
    device: str,
    scheduler: str | None,
    **annotation: Unpack[AnnotationArguments],
) -> bool:
    """Predict the emotion in recordings, and write the results.

    The arguments are the options of `intone predict`; `output` is None for standard output.

    Returns:
        True if no input failed.

    Raises:
        UsageError: If an option is invalid, or an output must not be overwritten.
    """
    if incremental and (output is None or is_special_file(output)):
        raise UsageError("--incremental updates an output file or directory; specify one with -o")
    pcm_format = create_pcm_format(encoding, sample_rate, channels)
    # With a scheduler, `device` applies to the workers.
    recognizer = Recognizer(model, threads=threads, device="cpu" if scheduler else device)
    recognizer = recognizer.adapted(
        speaker, priors, speaker_baseline=speaker_baseline, threshold=threshold
    )
    channel_mode = recognizer.resolve_channel(channel)
    cluster_backend = _create_cluster_backend(scheduler, device, recognizer) if scheduler else None

    items = list_input_items(paths, column_roles, include_raw=pcm_format is not None)
    audio_paths = get_item_paths(items)
    if scheduler and STDIN_PATH in audio_paths:
        raise UsageError("--scheduler cannot be combined with standard input (-)")
    if STDIN_PATH in audio_paths and segments == Path(STDIN_PATH):
        raise UsageError("the audio and --segments cannot both be standard input (-)")
    segment_table = SegmentTable(segments, channel_mode, column_roles) if segments else None
    if segment_table:
        segment_table.check_unambiguous(audio_paths)
    output_format = resolve_output_format(output_format, output, FORMATS_BY_SUFFIX, "table")
    if output_format == "rttm" and not segment_table:  # RTTM contains nothing but speakers
        annotation["diarize"] = True
    annotation_options = AnnotationOptions.from_arguments(**annotation)

    protected_paths: list[str | Path] = [*paths, *audio_paths]
    protected_paths += list_model_files(recognizer.directory)
    protected_paths += [path for path in (segments, speaker) if path]
    if annotation_options.transcript:
        protected_paths += annotation_options.transcript.match_recordings(audio_paths)
    if not scheduler:
        recognizer.load_transcriber(annotation_options)
    if model == "default" and sys.stderr.isatty():
        logger.info(
            "The default model is for non-commercial use only; --model commercial is for any use."
        )

    options = BatchOptions(
        channel=channel,
        track=track,
        encoding=pcm_format,
        segments=segment_table,
        min_confidence=min_confidence,
        annotation=annotation_options,
    )
    predictor = recognizer.create_batch_predictor(options)
    if cluster_backend:
        predictor = replace(predictor, backend=cluster_backend)
    context = WriterContext(
        config=recognizer.config,
        input_arguments=paths,
        items=items,
        output=output,
        guard=OutputGuard(protected_paths, overwrite=overwrite),
        row_kind=row_kind,
        segment_columns=segment_table.extra_column_names if segment_table else (),
        has_words=annotation_options.has_words,
        model_name=recognizer.model_info.name,
        incremental=incremental,
    )
    writer = WRITER_FACTORIES[output_format](context)
    job_name = f"{output_format}-{device}"
    return write_predictions(predictor, context, job_name, writer, plot, journal_results=True)


def _create_cluster_backend(address: str, device: str, recognizer: Recognizer) -> Backend:
    with require_extra("cluster"):
        from intone.jobs.cluster import score_on_cluster
    return partial(score_on_cluster, address, device, recognizer)


def write_predictions(
    predictor: BatchPredictor,
    context: WriterContext,
    job_name: str,
    writer: Writer,
    plot: Path | None = None,
    *,
    journal_results: bool = False,
) -> bool:
    """Predict the items that an earlier run did not complete, and write all of them.

    Args:
        predictor: Scores the items.
        context: The items and the output.
        job_name: Identifies `writer`, and any setting that `predictor` lacks, in the journal.
        writer: Formats each outcome.
        plot: The value of --plot.
        journal_results: Whether to journal each result and format it again in every run, so that
            its text can depend on the other inputs. `writer` must then not need raw outputs.
            Otherwise the text is journaled.

    Returns:
        True if no input failed.
    """
    plot_writer = create_plot_writer(context, plot, predictor.options) if plot else None
    is_terminal = context.output is None and sys.stdout.isatty()
    header_key = None if journal_results else writer.header
    job_key = predictor.get_cache_key(), job_name, context.row_kind, header_key
    get_plot_path = plot_writer.get_output_path if plot_writer else None

    def get_item_key(item: InputItem) -> object:
        return None if journal_results else item, get_plot_path and get_plot_path(item)

    with _open_writer_output(context, writer, job_key) as output:
        entries = resume_predictions(
            context.items,
            predictor,
            output.journal,
            get_item_key=get_item_key,
            is_reusable=lambda item: not get_plot_path or get_plot_path(item).exists(),
        )
        if not is_terminal:
            entries = show_progress(entries, "Predicting", len(context.items))
        output.write(writer.header)
        for index, (key, entry) in enumerate(entries):
            if index > 0:
                output.write(writer.separator)
            if isinstance(entry, StoredEntry):
                text = writer.write(entry.restore_outcome()) if journal_results else entry.text
                output.write_entry(text, failed=False)
                continue
            text = writer.write(entry)
            if plot_writer:
                plot_writer.write(entry)
            result = entry.result
            if output.journal and isinstance(result, Result):  # the next run retries a failure
                output.journal.put(key, serialize_result(result) if journal_results else text)
            output.write_entry(text, failed=isinstance(result, Failure))
            if is_terminal and writer.shows_diagnostics:
                _log_notes(result)
            else:
                log_diagnostics(result)
        output.write(writer.footer)
    return not output.failure_count


def _open_writer_output(
    context: WriterContext, writer: Writer, job_key: object
) -> AbstractContextManager[TextOutput]:
    if not writer.writes_files:
        return open_output(
            context.output, context.guard, job_key, writer.convert, incremental=context.incremental
        )
    if not (context.incremental and context.output):
        return open_output(None, context.guard, job_key)
    if len(context.items) > 1:
        context.output.mkdir(parents=True, exist_ok=True)
    return open_per_recording_output(context.output, job_key)


def log_diagnostics(result: Result | Failure) -> None:
    """Log a failure's error, or a result's warnings and notes."""
    if isinstance(result, Failure):
        logger.error("%s: %s", result.file, result.error)
        return
    for warning in result.warnings:
        logger.warning("%s: %s", result.file, warning)
    _log_notes(result)


def _log_notes(result: Result | Failure) -> None:
    if isinstance(result, Result):
        for note in result.notes:
            logger.info("note: %s: %s", result.file, note)
