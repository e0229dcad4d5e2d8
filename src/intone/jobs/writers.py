"""The output formats of `intone predict`. A writer formats one outcome at a time."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from intone.audio import AUDIO_SUFFIXES
from intone.audio.input_forms import open_audio
from intone.batch import BatchOptions, ScoredOutcome
from intone.errors import UsageError
from intone.io import annotations
from intone.io.csv_output import format_csv_row
from intone.io.dataframes import write_parquet
from intone.io.inputs import InputItem, get_item_paths
from intone.io.rows import Row, RowBuilder, list_unique_keys
from intone.jobs.output_names import build_mirrored_names, get_output_stem
from intone.models import ModelConfig
from intone.reports.predictions import PredictionTable, format_triage_row
from intone.results import Failure, Result
from intone.utils.filesystem import is_special_file
from intone.utils.overwrite import OutputGuard
from intone.utils.validation import require_extra

_IMAGE_SUFFIXES = (".png", ".svg", ".pdf", ".jpg")


@dataclass(frozen=True, kw_only=True)
class WriterContext:
    """What a writer needs before the first result.

    Attributes:
        config: The model's configuration.
        input_arguments: The files, directories and tables on the command line.
        items: The inputs that they expand to.
        output: The value of -o, or None for standard output.
        guard: Enforces the overwrite policy.
        row_kind: "files", "segments" or "triage".
        segment_columns: The other columns of the --segments table.
        has_words: Whether segments have a `text`.
        model_name: The model's name in results.
        incremental: The value of --incremental.
    """

    config: ModelConfig
    input_arguments: Sequence[str]
    items: Sequence[InputItem | Failure]
    output: Path | None
    guard: OutputGuard
    row_kind: str = "files"
    segment_columns: Sequence[str] = ()
    has_words: bool = False
    model_name: str = ""
    incremental: bool = False

    def create_row_builder(self) -> RowBuilder:
        """Return a row builder whose header includes every input table's columns."""
        column_groups: list[Iterable[str]] = [item.columns for item in self.items]
        if self.row_kind == "segments":
            column_groups.append(self.segment_columns)
        return RowBuilder(
            self.row_kind,
            self.config.labels,
            self.config.ratings,
            list_unique_keys(column_groups),
            has_words=self.has_words,
        )

    def reserve_item_paths(self, target: Path, suffix: str | None) -> Callable[[InputItem], Path]:
        """Reserve the output file of each item.

        Args:
            target: The only output file, or the directory for one file per item.
            suffix: The files' extension if `target` is a directory, and otherwise None.

        Returns:
            A function from an item to its output path.

        Raises:
            UsageError: If a path must not be overwritten.
        """
        if suffix is None:
            self.guard.reserve_paths(target)
            return lambda _: target
        if target.is_file():
            raise UsageError(f"{target} is a file; multiple recordings require a directory")
        recordings = [(item.path, item.span) for item in self.items if isinstance(item, InputItem)]
        names = build_mirrored_names(self.input_arguments, recordings)
        paths = {  # keyed by repr, because a Span is not hashable
            repr(recording): target / f"{name}{suffix}"
            for recording, name in zip(recordings, names, strict=True)
        }
        self.guard.reserve_paths(*dict.fromkeys(paths.values()))
        return lambda item: paths[repr((item.path, item.span))]


@dataclass(frozen=True)
class Writer:
    """An output format.

    Attributes:
        write: Returns an outcome's text in the job's output; "" if it has none.
        header: Text before the first outcome.
        separator: Text between outcomes.
        footer: Text after the last outcome.
        writes_files: Whether `write` creates a file per recording, instead of one output.
        convert: Rewrites the complete text file in place, in a binary format.
        get_output_path: Returns the file that `write` creates for an item, if it creates one.
        shows_diagnostics: Whether the text displays errors and warnings to a reader.
    """

    write: Callable[[ScoredOutcome], str]
    header: str = ""
    separator: str = ""
    footer: str = ""
    writes_files: bool = False
    convert: Callable[[Path], None] | None = None
    get_output_path: Callable[[InputItem], Path] | None = None
    shows_diagnostics: bool = False


def _join_lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _create_table_writer(context: WriterContext) -> Writer:
    labels = context.config.labels
    if context.row_kind == "triage":
        builder = context.create_row_builder()

        def write_triage(outcome: ScoredOutcome) -> str:
            rows = builder.build_rows(outcome.result)
            return _join_lines(
                format_triage_row(row, labels, context.config.ratings) for row in rows
            )

        return Writer(write_triage, shows_diagnostics=True)
    show_segments = context.row_kind == "segments" or len(context.items) == 1
    table = PredictionTable(
        labels, context.config.ratings, context.model_name, segments=show_segments
    )
    return Writer(
        lambda outcome: _join_lines(table.format_lines(outcome)),
        header=f"{table.header}\n",
        shows_diagnostics=True,
    )


def _create_csv_writer(context: WriterContext) -> Writer:
    builder = context.create_row_builder()

    def write(outcome: ScoredOutcome) -> str:
        return "".join(format_csv_row(row.values()) for row in builder.build_rows(outcome.result))

    return Writer(write, header=format_csv_row(builder.header))


def _create_json_writer(context: WriterContext, *, as_array: bool) -> Writer:
    builder = context.create_row_builder()

    def build_records(outcome: ScoredOutcome) -> Iterable[Row]:
        if context.row_kind == "files":
            return [outcome.result.to_dict()]
        return builder.build_rows(outcome.result)

    if as_array:
        return create_json_array_writer(build_records)
    return Writer(lambda outcome: _join_lines(map(json.dumps, build_records(outcome))))


def create_json_array_writer(build_records: Callable[[ScoredOutcome], Iterable[Row]]) -> Writer:
    """Return a writer of one JSON document: an array of at least one record per outcome."""
    return Writer(
        lambda outcome: ",\n".join(map(json.dumps, build_records(outcome))),
        header="[\n",
        separator=",\n",
        footer="\n]\n",
    )


def _create_parquet_writer(context: WriterContext) -> Writer:
    check_parquet_output(context.output)
    builder = context.create_row_builder()

    def write(outcome: ScoredOutcome) -> str:
        return _join_lines(map(json.dumps, builder.build_rows(outcome.result)))

    return Writer(write, convert=convert_jsonl_to_parquet)


def _create_rttm_writer(context: WriterContext) -> Writer:
    """Write all recordings to one file, as diarization scoring tools expect."""
    paths = get_item_paths(context.items)
    stem_counts = Counter(map(get_output_stem, set(paths)))
    mirrored_names = build_mirrored_names(context.input_arguments, [(path, None) for path in paths])
    recording_ids = {}
    for path, mirrored_name in zip(paths, mirrored_names, strict=True):
        stem = get_output_stem(path)
        recording_ids[path] = stem if stem_counts[stem] == 1 else mirrored_name

    def write(outcome: ScoredOutcome) -> str:
        if isinstance(outcome.result, Failure):
            return ""
        return annotations.format_rttm(outcome.result, recording_ids[outcome.path])

    return Writer(write)


def _create_timeline_writer(
    format_timeline: Callable[[Result, Path], str], suffix: str, context: WriterContext
) -> Writer:
    output = context.output
    has_multiple_items = len(context.items) > 1
    if has_multiple_items and (not output or output.suffix.lower() == suffix.lower()):
        raise UsageError(f"{suffix} output is one file per recording; pass a directory to -o")
    get_output_path = None
    if output:
        is_directory = has_multiple_items or output.is_dir()
        get_output_path = context.reserve_item_paths(output, suffix if is_directory else None)

    def write(outcome: ScoredOutcome) -> str:
        if isinstance(outcome.result, Failure) or not outcome.item:
            return ""
        text = format_timeline(outcome.result, Path(outcome.path))
        if get_output_path is None:
            return text
        context.guard.write_text(get_output_path(outcome.item), text)
        return ""

    return Writer(write, writes_files=True, get_output_path=get_output_path)


def create_plot_writer(context: WriterContext, target: Path, options: BatchOptions) -> Writer:
    """Return the writer for --plot.

    Args:
        context: The job's inputs and model.
        target: An image file for a single recording, or a directory.
        options: Determine how each recording is decoded again for its spectrogram.

    Raises:
        UsageError: If `target` is unsuitable, or the [plot] extra is not installed.
    """
    with require_extra("plot"):
        from intone.reports.recording_plot import plot_recording
    is_image = target.suffix.lower() in _IMAGE_SUFFIXES
    if target.suffix.lower() in AUDIO_SUFFIXES or (is_image and len(context.items) > 1):
        raise UsageError(
            f"--plot must be a directory, or an image file for a single recording, not {target}"
        )
    get_output_path = context.reserve_item_paths(target, None if is_image else ".png")

    def write(outcome: ScoredOutcome) -> str:
        if isinstance(outcome.result, Failure) or not outcome.item:
            return ""
        attention = [
            (segment.start, segment.end, segment.outputs["attention"])
            for segment in outcome.segments
            if "attention" in segment.outputs
        ]
        recording = open_audio(outcome.path, options.sample_rate, options.track, options.encoding)
        with context.guard.write_atomically(get_output_path(outcome.item)) as path:
            plot_recording(outcome.result, recording, attention, context.config.labels, path)
        return ""

    return Writer(write, writes_files=True, get_output_path=get_output_path)


WRITER_FACTORIES: dict[str, Callable[[WriterContext], Writer]] = {
    "table": _create_table_writer,
    "csv": _create_csv_writer,
    "json": partial(_create_json_writer, as_array=True),
    "jsonl": partial(_create_json_writer, as_array=False),
    "textgrid": partial(_create_timeline_writer, annotations.format_textgrid, ".TextGrid"),
    "elan": partial(_create_timeline_writer, annotations.format_elan, ".eaf"),
    "audacity": partial(_create_timeline_writer, annotations.format_audacity_labels, ".txt"),
    "vtt": partial(_create_timeline_writer, annotations.format_webvtt, ".vtt"),
    "rttm": _create_rttm_writer,
    "parquet": _create_parquet_writer,
}
FORMATS_BY_SUFFIX = {
    ".txt": "table",
    ".log": "table",
    ".csv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".textgrid": "textgrid",
    ".eaf": "elan",
    ".vtt": "vtt",
    ".rttm": "rttm",
    ".parquet": "parquet",
}


def resolve_output_format(
    output_format: str | None,
    output: Path | None,
    formats_by_suffix: Mapping[str, str],
    default_format: str,
) -> str:
    """Choose a command's output format.

    Args:
        output_format: The value of --format, which takes precedence.
        output: The value of -o, whose extension selects the format otherwise.
        formats_by_suffix: The command's format for each lowercase extension.
        default_format: Used if `output` is None, a pipe or a directory, or has no extension.

    Raises:
        UsageError: If `output` has an audio extension, or an unknown one without --format.
    """
    suffix = ""
    if output and not is_special_file(output) and not output.is_dir():
        check_not_audio_path(output)
        suffix = output.suffix.lower()
    if output_format or not suffix:
        return output_format or default_format
    if suffix not in formats_by_suffix:
        raise UsageError(
            f"-o: {suffix} files cannot be written; use one of {', '.join(formats_by_suffix)} "
            "(spreadsheets open .csv), or specify --format"
        )
    return formats_by_suffix[suffix]


def check_not_audio_path(output: Path) -> None:
    """Raise UsageError if `output` has an audio or video extension."""
    if output.suffix.lower() in AUDIO_SUFFIXES:
        raise UsageError(
            f"-o {output} has an audio extension: it would overwrite a recording, "
            "or be mistaken for one"
        )


def check_binary_output(output: Path | None, format_name: str) -> None:
    """Raise UsageError unless `output` is a regular file, which a converted format requires."""
    if not output or is_special_file(output):
        raise UsageError(f"{format_name} output requires a regular file; specify one with -o")


def check_parquet_output(output: Path | None) -> None:
    """Raise UsageError unless PyArrow is installed and `output` is a regular file."""
    with require_extra("parquet"):
        import pyarrow  # noqa: F401
    check_binary_output(output, "Parquet")


def convert_jsonl_to_parquet(path: Path) -> None:
    """Rewrite a JSON Lines file as Parquet, in place."""
    with path.open(encoding="utf-8") as file:
        rows = [json.loads(line) for line in file]
    write_parquet(rows, path)
