"""Reader of Kaldi data directories: `wav.scp`, `segments`, `text` and the `utt2*` files."""

import re
from dataclasses import replace
from pathlib import Path

from intone.io.json_records import Record
from intone.io.manifests.commands import parse_conversion_command
from intone.io.manifests.common import Manifest, find_recipe_relative_files
from intone.io.table_errors import TableError, translate_table_errors
from intone.io.table_limits import read_table_text
from intone.io.tables import RawTable, build_record_table

RECORDINGS_FILE_NAME = "wav.scp"
_COLUMN_BY_FILE_NAME = {"utt2spk": "speaker", "utt2lang": "language"}
_IGNORED_FILE_NAMES = ("utt2dur", "utt2num_frames", "utt2num_samples")
_ARCHIVE_OFFSET_PATTERN = re.compile(r"\.ark:\d+$")
_UNTIL_END_PATTERN = re.compile(r"-1(\.0*)?")


def read_kaldi_directory(manifest: Manifest) -> RawTable | None:
    """Read a data directory, or its `wav.scp`, as one row per utterance."""
    path = manifest.path
    directory = path.parent if path.name == RECORDINGS_FILE_NAME else path
    if not (directory / RECORDINGS_FILE_NAME).is_file():
        return None
    source_by_recording = _read_mapping(directory / RECORDINGS_FILE_NAME)
    has_segments = (directory / "segments").is_file()
    utterances = _read_mapping(directory / "segments") if has_segments else source_by_recording
    values_by_column = _read_utterance_columns(directory)

    records: list[tuple[int, Record]] = []
    row_errors = {}
    for number, (utterance, value) in enumerate(utterances.items()):
        record: Record = {"utterance": utterance}
        try:
            source = value
            if has_segments:
                record |= _parse_segment(value)
                if record["recording_id"] not in source_by_recording:
                    raise TableError(f"wav.scp has no recording {record['recording_id']!r}")
                source = source_by_recording[record["recording_id"]]
            record = _parse_source(source) | record
        except TableError as error:
            row_errors[number] = str(error)
            record["path"] = value
        columns = {column: values.get(utterance) for column, values in values_by_column.items()}
        records.append((number, record | columns | record))

    table = build_record_table(directory, records)
    return replace(
        table,
        audio_paths=find_recipe_relative_files((row["path"] for _, row in records), directory),
        row_names={number: f"utterance {name!r}" for number, name in enumerate(utterances)},
        row_errors=row_errors,
        id_key="utterance",
    )


def _read_mapping(path: Path) -> dict[str, str]:
    """Read lines of the form `KEY VALUE`, where the value is optional and can contain spaces."""
    mapping = {}
    with translate_table_errors(str(path)):
        for line_number, line in enumerate(read_table_text(path).split("\n"), 1):
            if fields := line.split(maxsplit=1):
                if fields[0] in mapping:
                    raise TableError(f"line {line_number} repeats the key {fields[0]!r}")
                mapping[fields[0]] = "".join(fields[1:]).strip()
    return mapping


def _read_utterance_columns(directory: Path) -> dict[str, dict[str, str]]:
    """Return the values of each column by utterance ID. `utt2NAME` is the column NAME."""
    columns = {}
    for path in [*sorted(directory.glob("utt2*")), directory / "text"]:
        if path.is_file() and path.name.isidentifier() and path.name not in _IGNORED_FILE_NAMES:
            column = _COLUMN_BY_FILE_NAME.get(path.name, path.name.removeprefix("utt2"))
            columns[column] = _read_mapping(path)
    speakers = columns.get("speaker", {})
    if (directory / "spk2gender").is_file():
        genders = _read_mapping(directory / "spk2gender")
        columns["gender"] = {key: genders.get(speaker, "") for key, speaker in speakers.items()}
    # Kaldi requires utt2spk, and its convention for unknown speakers is one per utterance.
    if all(utterance == speaker for utterance, speaker in speakers.items()):
        columns.pop("speaker", None)
    return columns


def _parse_segment(value: str) -> Record:
    fields = value.split()
    if len(fields) not in (3, 4):
        raise TableError("a line of segments must be UTTERANCE RECORDING START END [CHANNEL]")
    segment: Record = dict(zip(("recording_id", "start", "end", "channel"), fields, strict=False))
    if _UNTIL_END_PATTERN.fullmatch(segment["end"]):
        segment["end"] = None
    return segment


def _parse_source(source: str) -> Record:
    if not source:
        raise TableError("wav.scp has no path for the recording")
    if _ARCHIVE_OFFSET_PATTERN.search(source):
        raise TableError("audio in a Kaldi archive is not supported; extract it with wav-copy")
    path, channel = parse_conversion_command(source) if source.endswith("|") else (source, None)
    return {"path": path} if channel is None else {"path": path, "channel": channel}
