"""The classes that `intone label` offers, which persist between runs.

A label table shows only the classes that were used, so all of them are also saved in a hidden file
beside it, one per line.
"""

from collections.abc import Sequence
from pathlib import Path

from intone.adaptation.label_table import LabelTable
from intone.errors import UsageError
from intone.io.columns import drop_missing_values
from intone.io.csv_output import escape_formula
from intone.labels import normalize_label, standardize_label
from intone.utils.filesystem import write_text


def resolve_labels(
    requested_labels: Sequence[str], table: LabelTable, model_labels: Sequence[str]
) -> list[str]:
    """Return the classes to offer: `requested_labels` or a default, plus those in `table`.

    The default is the previous run's classes, or else `model_labels`.

    Raises:
        UsageError: If there are fewer than two classes, or a table cannot store a requested one.
    """
    base_labels = [normalize_label(label) for label in requested_labels]
    for label in base_labels:
        if problem := _find_label_problem(label):
            raise UsageError(f"a class in --labels {problem}, got {label!r}")
    table_labels = [row.label for row in table.read_rows() if not _find_label_problem(row.label)]
    if not base_labels:
        base_labels = _read_saved_labels(table) or _infer_default_labels(table_labels, model_labels)
    # Synonyms are one class, under the table's spelling.
    labels_by_class = {standardize_label(label): label for label in base_labels + table_labels}
    if not labels_by_class:
        raise UsageError("the model predicts only ratings; name at least two classes with --labels")
    if len(labels_by_class) < 2:
        raise UsageError(f"--labels requires at least two classes, got {len(labels_by_class)}")
    return list(labels_by_class.values())


def save_labels(labels: Sequence[str], table: LabelTable) -> None:
    """Save `labels` as the default of later runs on `table`."""
    write_text(_get_classes_path(table), "".join(f"{label}\n" for label in labels))


def _read_saved_labels(table: LabelTable) -> list[str]:
    path = _get_classes_path(table)
    if not (table.exists() and path.is_file()):
        return []
    labels = map(normalize_label, path.read_text("utf-8-sig", errors="replace").splitlines())
    return [label for label in labels if not _find_label_problem(label)]


def _get_classes_path(table: LabelTable) -> Path:
    return table.path.with_name(f".{table.path.name}.classes")


def _infer_default_labels(table_labels: Sequence[str], model_labels: Sequence[str]) -> list[str]:
    """Return `model_labels`, unless `table_labels` show that the table has custom classes."""
    table_classes = set(map(standardize_label, table_labels))
    if len(table_classes) >= 2 and not table_classes <= set(map(standardize_label, model_labels)):
        return []
    return [normalize_label(label) for label in model_labels]


def _find_label_problem(label: str) -> str | None:
    """Return why a table cell cannot store `label`, or None if it can."""
    if escape_formula(label) != label:
        return "cannot start with =, +, - or @"
    if not label or not drop_missing_values({"label": label}):
        return "cannot be empty or a missing-value marker"
    return None
