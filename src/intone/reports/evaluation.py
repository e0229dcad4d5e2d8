"""Render the report of `train` and `evaluate`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from intone.audio import SAMPLE_RATE
from intone.audio.embedded import is_embedded_path
from intone.corpora import Clip
from intone.corpora.decoding import read_clips
from intone.errors import AudioError
from intone.evaluation import Evaluation, Predictions
from intone.io.csv_output import format_csv
from intone.models.store import PREDICTIONS_FILE, REPORT_FILE, TABLES_FILE
from intone.reports import charts, threshold_charts
from intone.reports.audio_links import build_relative_url, encode_wav_data_url
from intone.reports.figures import Chart, collect_figure_files
from intone.reports.html import render_page
from intone.reports.latex import format_latex_tables
from intone.reports.tables import build_evaluation_tables
from intone.reports.text import list_interval_caveats

AudioUrlBuilder = Callable[[Iterable[Clip]], Mapping[Clip, str]]

_THRESHOLDS_FILE = "thresholds.csv"
# The files that only an evaluation with `precision_recall` has.
THRESHOLD_FILES = (
    _THRESHOLDS_FILE,
    *(
        f"figures/{name}.{suffix}"
        for name in ("thresholds", "precision-recall")
        for suffix in ("svg", "pdf")
    ),
)
_MAX_LISTED_ERRORS = 15
_MAX_EMBEDDED_SECONDS = 10


@dataclass(frozen=True)
class _ErrorRow:
    """One row of the page's table of largest errors."""

    clip: Clip
    true_text: str
    predicted_text: str


def render_evaluation_report(
    evaluation: Evaluation,
    predictions: Predictions,
    model_name: str,
    model_description: str,
    build_audio_urls: AudioUrlBuilder,
) -> dict[str, str | bytes]:
    """Render the HTML page, the predictions CSV, the LaTeX tables and the figures.

    Args:
        evaluation: The scores.
        predictions: The predictions that `evaluation` was computed from.
        model_name: Used in the page's title and in the tables.
        model_description: Shown below the title.
        build_audio_urls: Maps the clips with the largest errors to audio URLs. A clip that it
            omits gets no player.

    Returns:
        The content of each file, by path relative to the report directory.
    """
    if evaluation.per_class:
        errors = _list_classification_errors(predictions)[:_MAX_LISTED_ERRORS]
    else:
        errors = _list_rating_errors(predictions)[:_MAX_LISTED_ERRORS]
    audio_urls = build_audio_urls([error.clip for error in errors])
    figures = _plot_figures(evaluation, predictions)
    page = render_page(
        "evaluation",
        title=f"Evaluation of {model_name}",
        description=model_description,
        evaluation=evaluation,
        errors=errors,
        audio_urls=[audio_urls.get(error.clip, "") for error in errors],
        figures=figures,
    )
    tables = build_evaluation_tables(model_name, evaluation, list(evaluation.groups))
    caption = " ".join([f"Protocol: {evaluation.protocol}.", *list_interval_caveats(evaluation)])
    files: dict[str, str | bytes] = {
        REPORT_FILE: page,
        PREDICTIONS_FILE: predictions.to_csv(),
        TABLES_FILE: format_latex_tables(tables, caption),
        **collect_figure_files(figures),
    }
    if evaluation.precision_recall:
        files[_THRESHOLDS_FILE] = _format_thresholds_csv(evaluation)
    return files


def _format_thresholds_csv(evaluation: Evaluation) -> str:
    rows = [
        {"class": label, **scores}
        for label, table in evaluation.precision_recall.items()
        for scores in table["thresholds"]
    ]
    return format_csv(list(rows[0]), (row.values() for row in rows))


def embed_clip_audio(clips: Iterable[Clip]) -> dict[Clip, str]:
    """Return a data URL with the first _MAX_EMBEDDED_SECONDS of each readable clip."""
    return {
        clip: encode_wav_data_url(audio[: _MAX_EMBEDDED_SECONDS * SAMPLE_RATE])
        for clip, audio, _ in read_clips(clips)
        if not isinstance(audio, AudioError)
    }


def link_clip_audio(page_directory: Path, clips: Iterable[Clip]) -> dict[Clip, str]:
    """Return each clip's URL relative to `page_directory`, with its time range as a fragment."""
    urls = {}
    for clip in clips:
        if is_embedded_path(clip.path):  # A browser cannot open audio inside a Parquet file.
            continue
        url = build_relative_url(clip.path, page_directory)
        times = ",".join(f"{time:.3f}" for time in (clip.start, clip.end) if time is not None)
        urls[clip] = f"{url}#t={times}" if times else url
    return urls


def _plot_figures(evaluation: Evaluation, predictions: Predictions) -> dict[str, Chart]:
    figures = {}
    ratings = {
        name: ([clip.get_number(name) for clip in predictions.clips], predicted_values.tolist())
        for name, predicted_values in predictions.ratings.items()
        if name in evaluation.ratings
    }
    if ratings:
        figures["ratings"] = charts.plot_ratings(ratings)
    if evaluation.per_class:
        figures["confusion"] = charts.plot_confusion_matrix(evaluation)
        figures["reliability"] = charts.plot_reliability_diagram(evaluation.reliability)
    if evaluation.precision_recall:
        curves = threshold_charts.compute_class_curves(evaluation, predictions)
        figures["thresholds"] = threshold_charts.plot_threshold_panels(
            curves, predictions.thresholds
        )
        figures["precision-recall"] = threshold_charts.plot_precision_recall(curves)
    return figures


def _list_classification_errors(predictions: Predictions) -> list[_ErrorRow]:
    """List the misclassified clips by descending confidence; those with no class come last."""
    predicted_labels = predictions.predicted
    top_labels = predictions.top_labels
    confidences = np.array(
        [
            predictions.scores[row, predictions.labels.index(label)] if label else 0
            for row, label in enumerate(predicted_labels)
        ]
    )
    errors = []
    for row in np.argsort(-confidences, kind="stable").tolist():
        clip = predictions.clips[row]
        label = predicted_labels[row]
        if clip.label and label != clip.label:
            abstention = "unsure" if top_labels[row] else "no speech"
            predicted_text = f"{label} ({confidences[row]:.2f})" if label else abstention
            errors.append(_ErrorRow(clip, clip.label, predicted_text))
    return errors


def _list_rating_errors(predictions: Predictions) -> list[_ErrorRow]:
    """List the clips by descending absolute error in the first rating."""
    name, predicted_values = next(iter(predictions.ratings.items()))
    true_values = np.array([clip.get_number(name) for clip in predictions.clips])
    absolute_errors = np.nan_to_num(np.abs(true_values - predicted_values))
    return [
        _ErrorRow(
            predictions.clips[row],
            true_text=f"{name} {true_values[row]:.2f}",
            predicted_text=f"{predicted_values[row]:.2f}",
        )
        for row in np.argsort(-absolute_errors, kind="stable").tolist()
        if absolute_errors[row]
    ]
