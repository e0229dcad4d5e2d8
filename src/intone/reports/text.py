"""Format results as plain text for a terminal, with control characters escaped.

The CLI imports this module at startup, so it must not import NumPy or any extra.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from intone.reports.tables import (
    METRIC_NAMES,
    THRESHOLD_TABLE_TITLE,
    Table,
    build_class_table,
    build_comparison_tables,
    build_confusion_table,
    build_group_table,
    build_threshold_table,
    format_difference_cells,
    format_percent,
    format_score_cells,
    list_verdict_caveats,
)
from intone.utils.progress import escape_control_characters

if TYPE_CHECKING:
    from intone.evaluation.inspection import Inspection
    from intone.evaluation.results import Comparison, Evaluation, RecipeComparison
    from intone.jobs.adapt import AdaptationResult

_COLUMN_SEPARATOR = "  "
_MAX_LISTED_PROBLEM_ITEMS = 10


def format_text_table(rows: Iterable[Sequence[object]]) -> str:
    """Format `rows` with the first column aligned left and the others right. None is blank."""
    text_rows = [
        [escape_control_characters("" if cell is None else cell) for cell in row] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*text_rows, strict=True)]
    lines = []
    for row in text_rows:
        cells = [cell.rjust(width) for cell, width in zip(row, widths, strict=True)]
        cells[0] = row[0].ljust(widths[0])
        lines.append(_COLUMN_SEPARATOR.join(cells).rstrip())
    return "\n".join(lines)


def format_clock_time(seconds: float) -> str:
    """Format a time as M:SS.s, or as H:MM:SS.s from one hour."""
    total_minutes, deciseconds = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(total_minutes, 60)
    seconds_text = f"{deciseconds / 10:04.1f}"
    return f"{hours}:{minutes:02}:{seconds_text}" if hours else f"{minutes}:{seconds_text}"


def format_evaluation(
    evaluation: Evaluation, group_columns: Sequence[str] = (), *, include_notes: bool = True
) -> str:
    """Format the overall scores, the class tables, and a table for each of `group_columns`."""
    blocks = [_join_escaped_lines(_format_summary_lines(evaluation.to_summary_dict()))]
    if evaluation.per_class:
        blocks.append(format_text_table(build_class_table(evaluation)))
        blocks.append(format_text_table(build_confusion_table(evaluation)))
    if evaluation.precision_recall:
        blocks.append(
            _format_titled_tables({THRESHOLD_TABLE_TITLE: build_threshold_table(evaluation)})
        )
    for column in group_columns:
        blocks.append(format_text_table(build_group_table(evaluation, column)))
    if include_notes and evaluation.notes:
        blocks.append(_join_escaped_lines(_format_notes(evaluation.notes)))
    return "\n\n".join(blocks)


def format_model_comparison(comparison: Comparison, group_columns: Sequence[str] = ()) -> str:
    """Format each model's evaluation, followed by the tables that compare the models."""
    blocks = [
        f"Model: {escape_control_characters(name)}\n{format_evaluation(evaluation, group_columns)}"
        for name, evaluation in comparison.models.items()
    ]
    return "\n\n".join([*blocks, _format_comparison_tables(comparison)])


def format_recipe_comparison(comparison: RecipeComparison) -> str:
    """Format the protocol, the scores and the paired differences of `compare`."""
    preamble = [f"Protocol: {comparison.protocol}", describe_interval_method(comparison)]
    preamble += list_protocol_exceptions(comparison)
    tables = _format_comparison_tables(comparison)
    return f"{_join_escaped_lines(preamble)}\n\n{tables}"


def _format_comparison_tables(comparison: Comparison) -> str:
    tables = _format_titled_tables(build_comparison_tables(comparison))
    return f"{tables}\n\n{_join_escaped_lines(list_verdict_caveats(comparison))}".rstrip()


def list_protocol_exceptions(comparison: RecipeComparison) -> list[str]:
    """Return the protocol of each system that was not scored under the common one."""
    return [
        f"Protocol of {name}: {evaluation.protocol}."
        for name, evaluation in comparison.models.items()
        if evaluation.protocol != comparison.protocol
    ]


def describe_interval_method(comparison: RecipeComparison) -> str:
    """Return the sentences that state how the confidence intervals were computed."""
    text = "Scores are percentages, with 95% confidence intervals from a bootstrap over speakers"
    if comparison.seeds > 1:
        text += f", widened by the variance between {comparison.seeds} seeds."
    else:
        text += ", which exclude the variance between training seeds."
    return " ".join([text, *list_interval_caveats(comparison.models[comparison.baseline])])


def format_adaptation_result(result: AdaptationResult) -> str:
    """Format the class mapping of `adapt`, and the scores before and after adaptation."""
    class_names = []
    for label, parent_label in result.classes.items():
        if parent_label == label:
            class_names.append(label)
        else:
            class_names.append(
                f"{label} (was {parent_label})" if parent_label else f"{label} (new)"
            )
    preamble = [f"Classes: {', '.join(class_names)}"]
    if result.dropped:
        preamble.append(f"Dropped (no labeled clips): {', '.join(result.dropped)}")
    preamble.append(_format_protocol_line(result.after.to_summary_dict()))

    blocks = [_join_escaped_lines(preamble)]
    if result.gain:
        table = [
            ["% (95% CI)", *METRIC_NAMES.values()],
            ["before", *format_score_cells(result.before)],
            ["after", *format_score_cells(result.after)],
            ["paired difference", *format_difference_cells(result.gain)],
        ]
        blocks.append(format_text_table(table))

    conclusion = [result.verdict, *_format_notes(result.after.notes)]
    if result.gain and result.after.interval_caveat:
        conclusion.insert(0, _format_interval_caveat(result.after.interval_caveat))
    return "\n\n".join([*blocks, _join_escaped_lines(conclusion)])


def format_inspection(inspection: Inspection) -> str:
    """Format the corpus summary, the durations by class, and the problems."""
    speaker_summary = "unknown"
    if clip_counts := inspection.speakers.values():
        speaker_summary = (
            f"{len(clip_counts)} ({min(clip_counts)} to {max(clip_counts)} clips each)"
        )
    summary_lines = [
        f"{inspection.name}: {inspection.clips} usable clips, {inspection.hours:.2f} hours",
        f"Speakers: {speaker_summary}",
    ]
    if inspection.columns:
        summary_lines.append(f"Columns: {', '.join(inspection.columns)}")
    for name, summary in inspection.ratings.items():
        summary_lines.append(f"Rating {name}: {summary['min']:g} to {summary['max']:g}")
    summary_lines += _format_notes(inspection.notes)

    class_table = [["class", "clips", "min (s)", "median (s)", "max (s)"]]
    for label, summary in inspection.classes.items():
        durations = [f"{summary[f'{key}_seconds']:.2f}" for key in ("min", "median", "max")]
        class_table.append([label, str(summary["clips"]), *durations])

    problem_lines = []
    for problem in inspection.flaws:
        items = problem["items"]
        problem_lines.append(problem["message"] + (f" ({len(items)}):" if items else "."))
        problem_lines += [f"  {item}" for item in items[:_MAX_LISTED_PROBLEM_ITEMS]]
        if len(items) > _MAX_LISTED_PROBLEM_ITEMS:
            problem_lines.append(f"  ... use --format json to list all {len(items)}")
    return "\n\n".join(
        [
            _join_escaped_lines(summary_lines),
            format_text_table(class_table),
            _join_escaped_lines(problem_lines or ["No problems found."]),
        ]
    )


def format_model_card(name: str, config: Mapping[str, Any]) -> str:
    """Format a model's labels, terms, training data and scores, from the content of model.json."""
    lines = [
        f"{name}: {config['description']}",
        f"  Labels: {', '.join([*config['labels'], *config['ratings']])}",
        f"  Terms: {config['terms']}",
        "  Training data:",
    ]
    if config.get("source"):
        lines.append(f"    unknown for the checkpoint {config['source']['checkpoint']}")
    for source in config["training_data"]:
        details = [
            f"{source['clips']} clips",
            f"{source['speakers']} speakers" if source["speakers"] else "speakers unknown",
        ]
        if source["credit"]:
            details.append(source["credit"])
        details.append(f"terms: {source['terms']}")
        if "inherited_from" in source:
            details.append(f"inherited from {source['inherited_from']}")
        lines.append(f"    {source['name']}: {'; '.join(details)}")
    if config["scores"]:
        lines.append("  Scores:")
    for summary in config["scores"]:
        protocol_line, *score_lines = _format_summary_lines(summary)
        lines.append(f"    {protocol_line}")
        lines += [f"      {line}" for line in score_lines]
    return _join_escaped_lines(lines)


def _format_summary_lines(summary: Mapping[str, Any]) -> list[str]:
    """Format the output of `Evaluation.to_summary_dict`. The first line is the protocol."""
    lines = [_format_protocol_line(summary)]
    for metric in ("ua", "wa", "macro_f1"):
        if summary.get(metric) is not None:
            score = format_percent(summary[metric])
            lower, upper = map(format_percent, summary["intervals"][metric])
            lines.append(f"{METRIC_NAMES[metric]:9}{score:>5}  (95% CI {lower} to {upper})")
    for name, scores in summary.get("ratings", {}).items():
        lower, upper = scores["interval"]
        line = f"{name}: CCC {scores['ccc']:.3f}  (95% CI {lower:.3f} to {upper:.3f})"
        if "correlation" in scores:
            line += f", correlation {scores['correlation']:.3f}"
        lines.append(line)
    for column, scores in summary.get("second_task", {}).items():
        lines.append(
            f"Auxiliary task ({column}): "
            f"WA {format_percent(scores['wa'])}, UA {format_percent(scores['ua'])}"
        )
    if summary.get("interval_caveat"):
        lines.append(_format_interval_caveat(summary["interval_caveat"]))
    return lines


def _format_protocol_line(summary: Mapping[str, Any]) -> str:
    speakers = f", {summary['speakers']} speakers" if summary.get("speakers") else ""
    return f"Protocol: {summary['protocol']} ({summary['clips']} clips{speakers})"


def list_interval_caveats(evaluation: Evaluation) -> list[str]:
    """Return the sentence that flags unreliable intervals, or an empty list."""
    caveat = evaluation.interval_caveat
    return [_format_interval_caveat(caveat)] if caveat else []


def _format_interval_caveat(caveat: str) -> str:
    return f"The confidence intervals are {caveat}."


def _format_notes(notes: Iterable[str]) -> list[str]:
    return [f"note: {note}" for note in notes]


def _format_titled_tables(tables: Mapping[str, Table]) -> str:
    return "\n\n".join(
        f"{escape_control_characters(title)}\n{format_text_table(rows)}"
        for title, rows in tables.items()
    )


def _join_escaped_lines(lines: Iterable[str]) -> str:
    return "\n".join(map(escape_control_characters, lines))
