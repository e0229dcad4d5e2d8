"""Build score tables as rows of strings, for the text, HTML, Markdown and LaTeX formatters."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from intone.evaluation.bootstrap import PairedDifference
    from intone.evaluation.results import Comparison, Evaluation

Table = list[list[str]]  # the header row, then the body rows

METRIC_NAMES = {"wa": "WA", "ua": "UA", "macro_f1": "Macro-F1"}  # in column order

THRESHOLD_TABLE_TITLE = "Precision/recall (%) by threshold"
_SCORE_TABLE_TITLE = "Scores (%) with 95% confidence intervals"
_SUMMARY_THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


def format_percent(fraction: float) -> str:
    """Format a fraction from 0 to 1 as a percentage with one decimal and no % sign."""
    return f"{100 * fraction:.1f}"


def format_score_cells(evaluation: Evaluation) -> list[str]:
    """Return "score (lower to upper)", in percent, for each of METRIC_NAMES."""
    cells = []
    for metric in METRIC_NAMES:
        lower, upper = map(format_percent, evaluation.intervals[metric])
        cells.append(f"{format_percent(getattr(evaluation, metric))} ({lower} to {upper})")
    return cells


def format_difference_cells(differences: Mapping[str, PairedDifference]) -> list[str]:
    """Return the difference and any interval, in percentage points, for each of METRIC_NAMES."""
    cells = []
    for metric in METRIC_NAMES:
        cell = f"{100 * differences[metric]['difference']:+.1f}"
        if interval := differences[metric]["interval"]:
            cell += f" ({100 * interval[0]:+.1f} to {100 * interval[1]:+.1f})"
        cells.append(cell)
    return cells


def build_score_table(evaluations: Mapping[str, Evaluation]) -> Table:
    """Return one row of overall scores for each named system."""
    has_second_task = any(evaluation.second_task for evaluation in evaluations.values())
    header = ["system", *METRIC_NAMES.values()]
    if has_second_task:
        header.append("auxiliary task WA")
    has_overlap = any(evaluation.training_overlap for evaluation in evaluations.values())
    if has_overlap:
        header.append("trained on test speakers")
    rows = [header]
    for name, evaluation in evaluations.items():
        row = [name, *format_score_cells(evaluation)]
        if has_second_task:
            task_scores = [
                f"{column} {format_percent(scores['wa'])}"
                for column, scores in evaluation.second_task.items()
            ]
            row.append(", ".join(task_scores))
        if has_overlap:
            row.append("yes" if evaluation.training_overlap else "")
        rows.append(row)
    return rows


def build_class_table(evaluation: Evaluation) -> Table:
    """Return the recall, precision, F1 score and clip count of each class."""
    metrics = ("recall", "precision", "f1")
    rows = [["class", *metrics, "clips"]]
    for label, scores in evaluation.per_class.items():
        percentages = [format_percent(scores[metric]) for metric in metrics]
        rows.append([label, *percentages, str(scores["clips"])])
    return rows


def get_confusion_counts(evaluation: Evaluation) -> tuple[list[str], dict[str, list[int]]]:
    """Return the confusion matrix's column names, and the counts of each class that has clips.

    The columns "unsure" and "no speech" are included only if they are needed.
    """
    extra_columns = {"unsure": evaluation.unsure, "no speech": evaluation.no_speech}
    extra_columns = {name: counts for name, counts in extra_columns.items() if any(counts)}
    counts_by_label = {
        label: [*evaluation.confusion[row], *(counts[row] for counts in extra_columns.values())]
        for row, label in enumerate(evaluation.labels)
        if label in evaluation.per_class
    }
    return [*evaluation.labels, *extra_columns], counts_by_label


def build_confusion_table(evaluation: Evaluation) -> Table:
    """Return clip counts by true and predicted class."""
    column_names, counts_by_label = get_confusion_counts(evaluation)
    rows = [[label, *map(str, counts)] for label, counts in counts_by_label.items()]
    return [["clips, true \\ predicted", *column_names], *rows]


def build_threshold_table(evaluation: Evaluation) -> Table:
    """Return "precision/recall", in percent, for each class at each of ten thresholds."""
    rows = [["class", *(f"{threshold:g}" for threshold in _SUMMARY_THRESHOLDS)]]
    for label, table in evaluation.precision_recall.items():
        row = [label]
        for scores in table["thresholds"]:
            if scores["threshold"] in _SUMMARY_THRESHOLDS:
                precision = f"{100 * scores['precision']:.0f}" if scores["detections"] else "-"
                row.append(f"{precision}/{100 * scores['recall']:.0f}")
        rows.append(row)
    return rows


def build_group_table(evaluation: Evaluation, column: str) -> Table:
    """Return the UA, WA and clip count for each value of `column`."""
    rows = [[column, "UA", "WA", "clips"]]
    for value, scores in evaluation.groups.get(column, {}).items():
        rows.append(
            [
                value,
                format_percent(scores["ua"]),
                format_percent(scores["wa"]),
                str(scores["clips"]),
            ]
        )
    return rows


def build_evaluation_tables(
    model_name: str, evaluation: Evaluation, group_columns: Sequence[str]
) -> dict[str, Table]:
    """Return every table of one model's evaluation, by title."""
    tables = {}
    if evaluation.per_class:
        tables[_SCORE_TABLE_TITLE] = build_score_table({model_name: evaluation})
        tables["Scores (%) by class"] = build_class_table(evaluation)
        tables["Confusion matrix (clip counts)"] = build_confusion_table(evaluation)
    if evaluation.precision_recall:
        tables[THRESHOLD_TABLE_TITLE] = build_threshold_table(evaluation)
    for column in group_columns:
        tables[f"Scores (%) by {column}"] = build_group_table(evaluation, column)
    if evaluation.ratings:
        tables["Ratings"] = _build_rating_table(evaluation)
    return tables


def build_comparison_tables(comparison: Comparison) -> dict[str, Table]:
    """Return the score table and, for more than one system, the difference table, by title."""
    tables = {_SCORE_TABLE_TITLE: build_score_table(comparison.models)}
    if comparison.differences:
        title = f"Paired difference from {comparison.baseline}"
        tables[title] = _build_difference_table(comparison)
    return tables


def list_verdict_caveats(comparison: Comparison) -> list[str]:
    """Return a sentence for each reason why some differences have no interval and no verdict."""
    names_by_caveat = defaultdict(list)
    for name, differences in comparison.differences.items():
        if caveat := differences["ua"]["caveat"]:
            names_by_caveat[caveat].append(name)
    return [
        f"No verdict for {', '.join(names)}: {caveat}." for caveat, names in names_by_caveat.items()
    ]


def _build_difference_table(comparison: Comparison) -> Table:
    rows = [["system", *METRIC_NAMES.values(), "relative error improvement (WA)", "UA verdict"]]
    for name, differences in comparison.differences.items():
        improvement = differences["wa"]["error_improvement"]
        improvement_cell = "" if improvement is None else f"{100 * improvement:+.1f}"
        verdict = differences["ua"]["verdict"] or "none"
        rows.append([name, *format_difference_cells(differences), improvement_cell, verdict])
    return rows


def _build_rating_table(evaluation: Evaluation) -> Table:
    rows = [["rating", "CCC", "95% CI"]]
    for name, scores in evaluation.ratings.items():
        lower, upper = scores["interval"]
        rows.append([name, f"{scores['ccc']:.3f}", f"{lower:.3f} to {upper:.3f}"])
    return rows
