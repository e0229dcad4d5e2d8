"""`intone features`: write one row of prosodic measures per recording."""

import json
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from intone.audio import SAMPLE_RATE, AudioFile, Block, Samples, extract_spans, select_channel
from intone.audio.cancellation import CancellableRecording
from intone.errors import AudioError
from intone.features import prosody
from intone.io.csv_output import format_csv_row
from intone.io.inputs import InputItem, get_item_paths, list_input_items, map_recordings
from intone.io.rows import Row, get_passthrough_names, list_unique_keys
from intone.jobs.partial_output import open_output
from intone.jobs.writers import resolve_output_format
from intone.results import TIME_DIGITS, Failure
from intone.utils.overwrite import OutputGuard
from intone.utils.parallel import CancellationToken, get_default_thread_count, map_in_order
from intone.utils.progress import show_progress
from intone.vad.multichannel import ChannelSegmenter

logger = logging.getLogger(__name__)

_COLUMNS = ["file", "duration", "speech_seconds", *prosody.MEASURE_NAMES, "warnings", "error"]
_MEASURE_DIGITS = 3
_FORMATS_BY_SUFFIX = {
    ".csv": "csv",
    ".txt": "csv",
    ".log": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
}


def measure_recordings(
    paths: Sequence[str],
    *,
    output: Path | None,
    output_format: str | None,
    overwrite: bool,
    column_roles: Mapping[str, str],
    track: int | None,
    threads: int | None,
) -> bool:
    """Measure and write the prosody of each recording.

    The arguments are the options of `intone features`; `output` is None for standard output.

    Returns:
        True if no input failed.

    Raises:
        UsageError: If an option is invalid, or `output` must not be overwritten.
    """
    output_format = resolve_output_format(output_format, output, _FORMATS_BY_SUFFIX, "csv")
    items = list_input_items(paths, column_roles)
    guard = OutputGuard([*paths, *get_item_paths(items)], overwrite=overwrite)
    input_columns = list_unique_keys(item.columns for item in items)
    passthrough_names = get_passthrough_names(_COLUMNS, input_columns)
    header = [*_COLUMNS, *passthrough_names.values()]
    measurements = _measure_items(items, track, threads or get_default_thread_count())
    if output:
        measurements = show_progress(measurements, "Measuring", len(items))

    with open_output(output, guard, "features") as text_output:
        text_output.write({"csv": format_csv_row(header), "json": "[\n"}.get(output_format, ""))
        for index, (item, measurement) in enumerate(zip(items, measurements, strict=True)):
            row: Row = dict.fromkeys(header)
            row["file"] = item.file
            for name, value in item.columns.items():
                row[passthrough_names[name]] = value
            row |= {"error": measurement.error} if isinstance(measurement, Failure) else measurement
            if output_format == "csv":
                line = format_csv_row(row.values())
            else:
                has_comma = output_format == "json" and index < len(items) - 1
                line = json.dumps(row) + (",\n" if has_comma else "\n")
            text_output.write_entry(line, failed=bool(row["error"]))
            if row["error"]:
                logger.error("%s: %s", row["file"], row["error"])
        if output_format == "json":
            text_output.write("]\n")
    return not text_output.failure_count


def measure_speech_prosody(blocks: Iterable[Block]) -> dict[str, float | None]:
    """Measure the speech that VAD detects in consecutive 16 kHz mono blocks.

    Returns:
        "speech_seconds" and each of `prosody.MEASURE_NAMES`; None where a measure is undefined.
    """
    contours = []
    speech_seconds = 0.0
    for utterance in ChannelSegmenter(0).run(blocks):
        contours.append(prosody.compute_contours(utterance.samples))
        speech_seconds += utterance.duration
    return {"speech_seconds": speech_seconds, **prosody.compute_measures(contours)}


def _measure_items(
    items: Sequence[InputItem | Failure], track: int | None, threads: int
) -> Iterator[Row | Failure]:
    cancellation = CancellationToken()
    measure_group = partial(_measure_group, track, cancellation)
    return map_recordings(
        lambda groups: map_in_order(measure_group, groups, threads, cancellation=cancellation),
        items,
    )


def _measure_group(
    track: int | None, cancellation: CancellationToken, items: list[InputItem]
) -> list[Row]:
    """Return one row per item. `items` is one whole recording, or spans of one recording."""
    recording = CancellableRecording(AudioFile(items[0].path, track=track), cancellation)
    spans = [item.span for item in items if item.span]
    rows: dict[int, Row] = {}
    try:
        if spans:
            for index, samples in extract_spans(recording.iter_blocks(), spans):
                rows[index] = _measure_span(samples, spans[index].channel)
        else:
            rows[0] = _measure_blocks(recording.iter_mono_blocks())
            rows[0]["duration"] = round(recording.duration, TIME_DIGITS)
    except AudioError as error:
        return [{"error": error.cause}] * len(items)
    warnings = "; ".join(recording.warnings)
    return [rows[index] | {"warnings": warnings} for index in range(len(items))]


def _measure_span(samples: Samples | AudioError, channel: int | None) -> Row:
    if isinstance(samples, AudioError):
        return {"error": samples.cause}
    if not len(samples):
        return {"error": "the row starts after the recording's end"}
    mono = select_channel(samples, channel)
    return _measure_blocks([mono]) | {"duration": round(len(mono) / SAMPLE_RATE, TIME_DIGITS)}


def _measure_blocks(blocks: Iterable[Block]) -> Row:
    measures = measure_speech_prosody(blocks)
    return {name: value and round(value, _MEASURE_DIGITS) for name, value in measures.items()}
