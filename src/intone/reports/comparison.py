"""Render the report of `compare` as HTML, Markdown, CSV and LaTeX."""

from collections.abc import Mapping, Sequence

from intone.evaluation.results import RecipeComparison
from intone.io.csv_output import format_csv
from intone.models.store import REPORT_FILE, TABLES_FILE
from intone.reports import charts
from intone.reports.figures import Chart, collect_figure_files
from intone.reports.html import render_page
from intone.reports.latex import format_latex_tables
from intone.reports.markdown import escape_markdown, format_markdown_table
from intone.reports.tables import (
    METRIC_NAMES,
    Table,
    build_comparison_tables,
    format_percent,
    list_verdict_caveats,
)
from intone.reports.text import describe_interval_method, list_protocol_exceptions

_MARKDOWN_FILE = "report.md"
_RESULTS_FILE = "results.csv"
_RUNS_FILE = "runs.csv"
REPORT_FILES = (REPORT_FILE, _MARKDOWN_FILE, _RESULTS_FILE, _RUNS_FILE, TABLES_FILE)

_RECALL_TABLE_TITLE = "Recall (%) by class"


def render_comparison_report(comparison: RecipeComparison) -> dict[str, str | bytes]:
    """Return the content of REPORT_FILES and of the figures, by relative path."""
    method = describe_interval_method(comparison)
    caveats = [*list_protocol_exceptions(comparison), *list_verdict_caveats(comparison)]
    notes = [*caveats, *comparison.notes]
    caption = " ".join([f"Protocol: {comparison.protocol}.", method, *caveats])
    tables = build_comparison_tables(comparison)
    tables[_RECALL_TABLE_TITLE] = _build_recall_table(comparison)
    if len(comparison.runs[comparison.baseline]) > 1:
        tables["UA (%) by run"] = _build_run_table(comparison)
    figures = _plot_figures(comparison)
    page = render_page(
        "comparison",
        title="Comparison",
        comparison=comparison,
        method=method,
        notes=notes,
        tables=tables,
        recall_table_title=_RECALL_TABLE_TITLE,
        figures=figures,
    )
    return {
        REPORT_FILE: page,
        _MARKDOWN_FILE: _format_markdown_report(comparison, method, tables, notes),
        _RESULTS_FILE: _format_results_csv(comparison),
        _RUNS_FILE: _format_runs_csv(comparison),
        TABLES_FILE: format_latex_tables(tables, caption),
        **collect_figure_files(figures),
    }


def _plot_figures(comparison: RecipeComparison) -> dict[str, Chart]:
    """Return the figures by name. Per-system figures are numbered from 1, in table order."""
    figures = {
        "scores": charts.plot_ua_intervals(comparison.models),
        "recall": charts.plot_class_recalls(comparison.models),
    }
    for number, (name, evaluation) in enumerate(comparison.models.items(), start=1):
        figures[f"confusion-{number}"] = charts.plot_confusion_matrix(evaluation)
        histories = [run.history for run in comparison.runs[name] if run.history]
        if histories:
            second_task_name = " + ".join(evaluation.second_task) or "auxiliary task"
            figures[f"losses-{number}"] = charts.plot_loss_curves(histories, second_task_name)
    return figures


def _build_recall_table(comparison: RecipeComparison) -> Table:
    rows = [["system", *comparison.models[comparison.baseline].per_class]]
    for name, evaluation in comparison.models.items():
        recalls = [format_percent(scores["recall"]) for scores in evaluation.per_class.values()]
        rows.append([name, *recalls])
    return rows


def _build_run_table(comparison: RecipeComparison) -> Table:
    run_names = [f"{run.split}, seed {run.seed}" for run in comparison.runs[comparison.baseline]]
    rows = [["system", *run_names]]
    for name, runs in comparison.runs.items():
        rows.append([name, *(format_percent(run.ua) for run in runs)])
    return rows


def _format_markdown_report(
    comparison: RecipeComparison, method: str, tables: Mapping[str, Table], notes: Sequence[str]
) -> str:
    blocks = ["# Comparison", f"Protocol: {escape_markdown(comparison.protocol)}. {method}"]
    for title, rows in tables.items():
        blocks += [f"## {escape_markdown(title)}", format_markdown_table(rows)]
    if notes:
        blocks += ["## Notes", "\n".join(f"- {escape_markdown(note)}" for note in notes)]
    return "\n\n".join(blocks) + "\n"


def _format_results_csv(comparison: RecipeComparison) -> str:
    rows = [_build_results_row(comparison, name) for name in comparison.models]
    return format_csv(list(rows[0]), (row.values() for row in rows))


def _build_results_row(comparison: RecipeComparison, name: str) -> dict[str, object]:
    evaluation = comparison.models[name]
    row: dict[str, object] = {"system": name}
    for metric in METRIC_NAMES:
        row[metric] = getattr(evaluation, metric)
        row[f"{metric}_low"], row[f"{metric}_high"] = evaluation.intervals[metric]
    for metric in METRIC_NAMES:
        paired = comparison.differences.get(name, {}).get(metric)  # None for the baseline
        row[f"{metric}_gain"] = paired["difference"] if paired else None
        interval = paired["interval"] if paired else None
        row[f"{metric}_gain_low"], row[f"{metric}_gain_high"] = interval or (None, None)
        row[f"{metric}_error_improvement"] = paired["error_improvement"] if paired else None
    row["second_task_wa"] = next((scores["wa"] for scores in evaluation.second_task.values()), None)
    for label, scores in evaluation.per_class.items():
        row[f"recall_{label}"] = scores["recall"]
    row["protocol"] = evaluation.protocol
    row["caveat"] = (
        comparison.differences[name]["ua"]["caveat"] if name in comparison.differences else None
    )
    return row


def _format_runs_csv(comparison: RecipeComparison) -> str:
    rows = []
    for name, runs in comparison.runs.items():
        for run in runs:
            scores = [getattr(run, metric) for metric in METRIC_NAMES]
            step_count = run.history[-1]["step"] if run.history else None
            rows.append([name, run.split, run.seed, run.clips, *scores, step_count])
    return format_csv(["system", "split", "seed", "clips", *METRIC_NAMES, "steps"], rows)
