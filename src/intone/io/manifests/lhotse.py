"""Reader of lhotse's recording, supervision and cut manifests."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from intone.io.columns import COLUMN_KEYS_BY_ROLE
from intone.io.json_records import Record, get_record_noun, iter_json_records
from intone.io.manifests.commands import parse_conversion_command
from intone.io.manifests.common import Manifest, find_recipe_relative_files
from intone.io.table_errors import TableError, translate_table_errors
from intone.io.table_limits import read_table_text
from intone.io.tables import RawTable, build_record_table, normalize_column_name

_METADATA_KEYS = ("speaker", "gender", "language", "text")
# The other transforms, such as Speed, change the times or what is heard.
_IGNORED_TRANSFORMS = ("Resample", "Volume", "LoudnessNormalization")
_TIME_DECIMALS = 6
_MALFORMED_RECORD_ERRORS = (AttributeError, LookupError, TypeError, ValueError, OverflowError)


def read_lhotse_manifest(manifest: Manifest) -> RawTable | None:
    """Read one row per supervision, or per recording or cut that has none."""
    keys = manifest.first_record.keys()
    if "path" in manifest.column_roles or _has_path_field(manifest.first_record):
        return None
    is_supervision = {"recording_id", "start", "duration"} <= keys
    if not (is_supervision or ("id" in keys and keys & {"sources", "supervisions", "tracks"})):
        return None
    recordings = _read_sibling_recordings(manifest.path) if is_supervision else None
    noun = get_record_noun(manifest.json_text)
    row_names: dict[int, str] = {}
    row_errors: dict[int, str] = {}

    def iter_rows() -> Iterator[tuple[int, Record]]:
        for record_number, record in manifest.iter_records():
            try:
                rows = _convert_record(record, recordings)
            except (TableError, *_MALFORMED_RECORD_ERRORS) as error:
                is_described = isinstance(error, TableError)
                message = str(error) if is_described else f"invalid lhotse record ({error!r})"
                row_errors[len(row_names)] = message
                rows = [{"path": record.get("id") or "unknown", "id": record.get("id")}]
            for row in rows:
                row_number = len(row_names)
                row_names[row_number] = f"{noun} {record_number}"
                yield row_number, row

    table = build_record_table(manifest.path, iter_rows())
    cells = (row["path"] for _, row in table.rows if "path" in row)
    return replace(
        table,
        audio_paths=find_recipe_relative_files(cells, table.base_directory),
        row_names=row_names,
        row_errors=row_errors,
        id_key="id",
    )


def _has_path_field(record: Record) -> bool:
    """Return whether `record` is a row of a plain table. A cut's `recording` is not a string."""
    text_keys = (normalize_column_name(key) for key in record if isinstance(record[key], str))
    return any(key in COLUMN_KEYS_BY_ROLE["path"] for key in text_keys)


def _read_sibling_recordings(supervisions_path: Path) -> dict[str, Record] | None:
    """Read the recordings by ID, from the file that is named as lhotse's recipes name it."""
    path = supervisions_path.with_name(supervisions_path.name.replace("supervisions", "recordings"))
    if path == supervisions_path or not path.is_file():
        return None
    with translate_table_errors(str(path)):
        records = iter_json_records(read_table_text(path))
        return {str(record.get("id")): record for _, record in records}


def _convert_record(record: Record, recordings: Mapping[str, Record] | None) -> list[Record]:
    if "sources" in record:
        return [
            {**_locate_audio(record, source["channels"]), "id": record["id"]}
            for source in record["sources"]
        ]
    if "recording_id" not in record:
        return _convert_cut(record)
    recording_id = str(record["recording_id"])
    if recordings is None:  # The ID is then matched against the stems of the nearby files.
        audio = {"path": recording_id, "channel": record.get("channel")}
    elif recording_id in recordings:
        audio = _locate_audio(recordings[recording_id], record.get("channel", 0))
    else:
        raise TableError(f"the recordings manifest has no recording {recording_id!r}")
    return [_build_row(audio, record, record["start"], record["start"] + record["duration"])]


def _convert_cut(cut: Record) -> list[Record]:
    if "tracks" in cut:
        raise TableError("a MixedCut has no audio file; store it with CutSet.save_audios")
    if "recording" not in cut:
        raise TableError("the cut has no recording")
    cut_start = cut["start"]
    cut_end = cut_start + cut["duration"]
    rows = []
    for supervision in cut.get("supervisions") or [{"start": 0, "duration": cut["duration"]}]:
        audio = _locate_audio(cut["recording"], cut["channel"])
        if isinstance(cut["channel"], list) and "channel" in supervision:
            audio = _locate_audio(cut["recording"], supervision["channel"])
        # A supervision's times are relative to its cut, and can extend beyond it.
        start = cut_start + supervision["start"]
        end = min(start + supervision["duration"], cut_end)
        custom = (cut.get("custom") or {}) | (supervision.get("custom") or {})
        fields = {"id": cut["id"], **supervision, "custom": custom}
        rows.append(_build_row(audio, fields, max(start, cut_start), end))
    return rows


def _build_row(audio: Record, supervision: Record, start: float, end: float) -> Record:
    row = audio | {"id": supervision.get("id")}
    row |= {"start": round(start, _TIME_DECIMALS), "end": round(end, _TIME_DECIMALS)}
    row |= {key: supervision[key] for key in _METADATA_KEYS if key in supervision}
    for key, value in (supervision.get("custom") or {}).items():
        if not isinstance(value, dict):  # A dictionary describes an array or another recording.
            row.setdefault(key, value)
    return row


def _locate_audio(recording: Record, channel: int | list[int]) -> Record:
    """Return the `path` of the file that has `channel`, and its index there if one is selected."""
    for transform in recording.get("transforms") or ():
        if transform["name"] not in _IGNORED_TRANSFORMS:
            raise TableError(
                f"the transform {transform['name']!r} is not supported; "
                "store the audio with CutSet.save_audios"
            )
    channels = channel if isinstance(channel, list) else [channel]
    sources = [source for source in recording["sources"] if {*channels} <= {*source["channels"]}]
    if not sources:
        raise TableError(f"no single source of the recording has the channels {channels}")
    source = sources[0]
    path, channel_index = source["source"], None
    if source["type"] == "command":
        path, channel_index = parse_conversion_command(path)
    elif source["type"] not in ("file", "url"):
        raise TableError(f"an audio source of the type {source['type']!r} is not supported")
    if len(channels) == 1 < len(source["channels"]):
        channel_index = source["channels"].index(channels[0])
    return {"path": path} if channel_index is None else {"path": path, "channel": channel_index}
