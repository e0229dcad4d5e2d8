"""Render the report of `inspect`."""

from collections.abc import Mapping, Sequence

from intone.evaluation.inspection import Inspection
from intone.reports import charts
from intone.reports.figures import collect_figure_files
from intone.reports.html import render_page

INSPECTION_FILE = "inspection.html"
MAX_PROSODY_CLIPS_PER_CLASS = 200


def render_inspection_report(
    inspection: Inspection,
    durations_by_class: Mapping[str, Sequence[float]],
    prosody_measures: Mapping[str, Mapping[str, Sequence[float]]],
) -> dict[str, str | bytes]:
    """Render the HTML page and its figures.

    Args:
        inspection: The corpus statistics.
        durations_by_class: The duration of each usable clip, in seconds.
        prosody_measures: Values indexed by measure name and then by class.

    Returns:
        The content of each file, by path relative to the report directory.
    """
    figures = {}
    if inspection.clips:
        class_counts = {label: summary["clips"] for label, summary in inspection.classes.items()}
        figures["clips-by-class"] = charts.plot_clip_counts(class_counts, "class")
        figures["lengths"] = charts.plot_durations(durations_by_class)
        figures["prosody"] = charts.plot_prosody(prosody_measures)
    if inspection.speakers:
        figures["clips-by-speaker"] = charts.plot_clip_counts(inspection.speakers, "speaker")
    page = render_page(
        "inspection",
        title=inspection.name,
        inspection=inspection,
        figures=figures,
        max_prosody_clips=MAX_PROSODY_CLIPS_PER_CLASS,
    )
    return {INSPECTION_FILE: page, **collect_figure_files(figures)}
