"""Reader of Label Studio's JSON, JSON-MIN, CSV and TSV exports."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from intone.audio import AUDIO_SUFFIXES
from intone.io.cells import format_cell
from intone.io.columns import COLUMN_KEYS_BY_ROLE
from intone.io.json_records import Record
from intone.io.manifests.common import Manifest
from intone.io.manifests.label_studio_media import locate_task_audio, parse_media_url
from intone.io.table_errors import TableError
from intone.io.tables import (
    RawTable,
    build_record_table,
    get_source_suffix,
    normalize_column_name,
    read_raw_table,
)

_FLAT_EXPORT_KEYS = ("annotation_id", "annotator", "lead_time")
_METADATA_KEYS = (*_FLAT_EXPORT_KEYS, "id", "created_at", "updated_at", "agreement")
_CLASS_KEYS = ("choices", "labels", "taxonomy")
_HEADER_BYTES = 2**16

type _Region = tuple[float, float, int] | None  # Start, end and channel; None is the whole file.


@dataclass
class _Task:
    """One recording, with the answers of all its annotators.

    Attributes:
        data: The fields that are not answers.
        answers: Each annotator's values, by region and then by the key of the control.
    """

    data: Record
    answers: dict[_Region, dict[str, list[Any]]] = field(default_factory=dict)

    def add_answer(self, control_key: str, value: Mapping[str, Any]) -> None:
        """Add a result's `value`, such as {"start": 0, "end": 1.5, "labels": ["joy"]}."""
        values = [element for key in (*_CLASS_KEYS, "text") for element in _to_list(value.get(key))]
        # A taxonomy's value is a list from the root to the chosen class.
        values = [element[-1] if isinstance(element, list) else element for element in values]
        values += [float(value[key]) for key in ("rating", "number") if value.get(key) is not None]
        self.answers.setdefault(_parse_region(value), {}).setdefault(control_key, []).extend(values)


def read_label_studio_export(manifest: Manifest) -> RawTable | None:
    """Read one row per task or region. Several annotators' classes become votes."""
    try:
        if (
            isinstance(manifest.first_record.get("data"), dict)
            and "annotations" in manifest.first_record
        ):
            tasks, class_keys = _parse_full_export(manifest.iter_records())
        elif (records := _read_flat_records(manifest)) is not None:
            tasks, class_keys = _parse_flat_export(records)
        else:
            return None
    except (AttributeError, LookupError, TypeError, OverflowError) as error:
        raise TableError(f"invalid Label Studio export ({error!r})") from error

    path_key = _find_path_key(tasks.values(), manifest.column_roles)
    label_key = _find_label_key(
        [key for key in class_keys if key != path_key], manifest.column_roles
    )
    # Every region has channel 0 unless the channels were shown separately.
    has_channels = any(region and region[2] for task in tasks.values() for region in task.answers)
    rows = [
        (task_id, row)
        for task_id, task in tasks.items()
        for row in _build_rows(task, path_key, label_key, has_channels=has_channels)
    ]
    table = build_record_table(manifest.path, enumerate(row for _, row in rows))
    audio_paths, url_errors = locate_task_audio(
        {row[path_key] for _, row in rows}, table.base_directory
    )
    return replace(
        table,
        audio_paths=audio_paths,
        row_names={number: f"task {task_id}" for number, (task_id, _) in enumerate(rows)},
        row_errors={
            number: url_errors[row[path_key]]
            for number, (_, row) in enumerate(rows)
            if row[path_key] in url_errors
        },
        default_roles={"path": path_key} | ({"label": label_key} if label_key else {}),
    )


def _parse_full_export(records: Iterable[tuple[int, Record]]) -> tuple[dict[str, _Task], list[str]]:
    """Return the tasks by ID, and the keys of the controls that select classes."""
    tasks: dict[str, _Task] = {}
    class_keys: dict[str, None] = {}
    for number, record in records:
        data = {normalize_column_name(name): value for name, value in record["data"].items()}
        task_id = str(record.get("id", number))
        task = tasks.setdefault(task_id, _Task({"id": task_id} | data))
        for annotation in record.get("annotations") or ():
            for result in () if annotation.get("was_cancelled") else annotation["result"]:
                if "from_name" in result:  # A relation between two regions has none.
                    control_key = normalize_column_name(result["from_name"])
                    task.add_answer(control_key, result["value"])
                    if result["value"].keys() & set(_CLASS_KEYS):
                        class_keys[control_key] = None
    return tasks, list(class_keys)


def _read_flat_records(manifest: Manifest) -> Iterable[tuple[int, Record]] | None:
    """Return the rows of a JSON-MIN, CSV or TSV export, or None for any other input."""
    if set(_FLAT_EXPORT_KEYS) <= manifest.first_record.keys():
        return manifest.iter_records()
    if get_source_suffix(manifest.path) not in (".csv", ".tsv") or not manifest.path.is_file():
        return None
    with manifest.path.open("rb") as file:
        header = file.readline(_HEADER_BYTES)
    if not all(key.encode() in header for key in _FLAT_EXPORT_KEYS):
        return None
    return read_raw_table(manifest.path, _FLAT_EXPORT_KEYS, "annotation_id column").rows


def _parse_flat_export(records: Iterable[tuple[int, Record]]) -> tuple[dict[str, _Task], list[str]]:
    """Like `_parse_full_export`, for one row per annotation, in which data looks like answers."""
    tasks: dict[str, _Task] = {}
    class_keys: dict[str, None] = {}
    for number, record in records:
        task_id = format_cell(record.get("id", number))
        task = tasks.setdefault(task_id, _Task({}))
        values_by_key = {}
        for name, cell in record.items():
            key = normalize_column_name(name)
            if isinstance(cell, str):
                task.data.setdefault(key, cell)
            if key in _METADATA_KEYS:
                task.data.setdefault(key, cell)
            else:
                values_by_key[key] = _to_list(_decode_json_cell(cell))
        for key, value in _iter_flat_values(task_id, values_by_key):
            task.add_answer(key, value)
            if value.keys() & set(_CLASS_KEYS):
                class_keys[key] = None
    return tasks, list(class_keys)


def _iter_flat_values(
    task_id: str, values_by_key: Mapping[str, list[Any]]
) -> Iterator[tuple[str, Record]]:
    """Restore each value's structure. A single choice is exported as a string, with no region."""
    elements = (value for values in values_by_key.values() for value in values)
    regions = [value for value in elements if isinstance(value, dict) and "start" in value]
    regions = list({_parse_region(value): value for value in regions}.values())
    for key, values in values_by_key.items():
        for index, value in enumerate(values):
            if isinstance(value, dict):
                yield key, value
            elif len(values) == 1 or not regions:
                yield key, {"choices": [format_cell(value)]}
            elif len(values) == len(regions):
                times = {name: regions[index].get(name) for name in ("start", "end", "channel")}
                yield key, {**times, "choices": [format_cell(value)]}
            else:
                raise TableError(
                    f"task {task_id} has {len(values)} values of {key!r} for {len(regions)} "
                    "regions, so they cannot be matched; export the project as JSON"
                )


def _find_path_key(tasks: Iterable[_Task], column_roles: Mapping[str, str]) -> str:
    if column_roles.get("path"):
        return normalize_column_name(column_roles["path"])
    for task in tasks:
        audio_keys = [
            key
            for key, value in task.data.items()
            if isinstance(value, str)
            and Path(parse_media_url(value)).suffix.lower() in AUDIO_SUFFIXES
        ]
        if audio_keys or "audio" in task.data:
            return "audio" if "audio" in task.data else audio_keys[0]
    raise TableError("no field of the tasks names an audio file; set it with --column path=NAME")


def _find_label_key(class_keys: list[str], column_roles: Mapping[str, str]) -> str | None:
    if "label" in column_roles:
        return normalize_column_name(column_roles["label"])
    # In Label Studio's templates, the control named "label" often marks speakers.
    known_keys = [key for key in ("emotion", *COLUMN_KEYS_BY_ROLE["label"]) if key in class_keys]
    return known_keys[0] if known_keys else class_keys[0] if len(class_keys) == 1 else None


def _build_rows(
    task: _Task, path_key: str, label_key: str | None, *, has_channels: bool
) -> Iterator[Record]:
    file_answers = task.answers.get(None, {})
    regions: list[_Region] = [*sorted(region for region in task.answers if region)]
    if label_key in file_answers and not any(
        label_key in task.answers[region] for region in regions
    ):
        regions = []  # The label describes the whole file.
    for region in regions or [None]:
        answers = task.answers.get(region, {})
        row = task.data | dict.fromkeys([label_key] if label_key else [])
        row |= {
            key: _merge_answers(values) for key, values in file_answers.items() if key != label_key
        }
        row |= {key: _merge_answers(values) for key, values in answers.items()}
        row[path_key] = format_cell(task.data.get(path_key))
        if len(answers.get(label_key or "", ())) > 1:
            row["votes"] = answers[label_key or ""]
        if region:
            row |= {"start": region[0], "end": region[1]}
            row |= {"channel": region[2]} if has_channels else {}
        yield row


def _merge_answers(values: list[Any]) -> Any:
    """Return the mean of numbers, or the most frequent value; None for a tie or no values."""
    if values and all(isinstance(value, float) for value in values):
        return fmean(values)
    counts = Counter(map(format_cell, values)).most_common(2)
    is_tie = len(counts) == 2 and counts[0][1] == counts[1][1]
    return None if is_tie or not counts else counts[0][0]


def _parse_region(value: Mapping[str, Any]) -> _Region:
    if value.get("start") is None:
        return None
    return float(value["start"]), float(value["end"]), int(value.get("channel") or 0)


def _decode_json_cell(cell: Any) -> Any:
    """Decode a CSV cell that has a JSON array or object, and return any other cell unchanged."""
    if isinstance(cell, str) and cell.startswith(("[", "{")):
        with suppress(ValueError):
            return json.loads(cell)
    return cell


def _to_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]
