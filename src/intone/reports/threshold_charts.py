"""Plot precision and recall, for choosing per-class decision thresholds."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from intone.evaluation import Evaluation, Predictions
from intone.evaluation.precision_recall import compute_curve, get_class_scores
from intone.reports.figures import Chart, create_figure, wrap_name
from intone.reports.palette import SERIES_COLORS, get_label_colors
from intone.utils.arrays import Array

_MAX_CURVE_POINTS = 500
_PANEL_COLUMN_COUNT = 4
_MAX_TITLE_CHARACTERS = 24


class ClassCurve(NamedTuple):
    """One class's precision and recall, in percent, at descending thresholds."""

    label: str
    average_precision: float
    thresholds: Array
    precisions: Array
    recalls: Array


def compute_class_curves(evaluation: Evaluation, predictions: Predictions) -> list[ClassCurve]:
    """Return the curves of the classes with the most clips, up to one for each color."""
    tables = evaluation.precision_recall
    largest_labels = sorted(tables, key=lambda label: -evaluation.per_class[label]["clips"])
    curves = []
    for label in filter(largest_labels[: len(SERIES_COLORS)].__contains__, tables):
        thresholds, precisions, recalls = compute_curve(*get_class_scores(predictions, label))
        point_count = min(len(thresholds), _MAX_CURVE_POINTS)
        indices = np.linspace(0, len(thresholds) - 1, point_count).round().astype(int)
        curves.append(
            ClassCurve(
                label,
                100 * tables[label]["average_precision"],
                thresholds[indices],
                100 * precisions[indices],
                100 * recalls[indices],
            )
        )
    return curves


def plot_precision_recall(curves: Sequence[ClassCurve]) -> Chart:
    """Plot precision against recall, with one line for each class."""
    colors = get_label_colors([curve.label for curve in curves])
    with create_figure(6.4, 4) as figure:
        axes = figure.subplots()
        lines = []
        for curve in curves:
            # Each precision holds from the previous recall, so the area is the average precision.
            recalls = np.r_[0, curve.recalls]
            precisions = np.r_[curve.precisions[:1], curve.precisions]
            lines += axes.step(recalls[: len(precisions)], precisions, color=colors[curve.label])
        axes.set(xlabel="recall (%)", ylabel="precision (%)", xlim=(0, 102), ylim=(0, 102))
        axes.grid(color="#eee")
        names = [
            f"{wrap_name(curve.label, _MAX_TITLE_CHARACTERS)} ({curve.average_precision:.0f})"
            for curve in curves
        ]
        figure.legend(lines, names, loc="outside right upper", title="class (average precision)")
        return Chart(figure)


def plot_threshold_panels(curves: Sequence[ClassCurve], thresholds: Mapping[str, float]) -> Chart:
    """Plot precision and recall against the threshold, and mark each class's in `thresholds`."""
    column_count = min(len(curves), _PANEL_COLUMN_COUNT)
    row_count = math.ceil(len(curves) / column_count)
    with create_figure(0.8 + 2.4 * column_count, 0.6 + 2 * row_count) as figure:
        for number, curve in enumerate(curves, 1):
            axes = figure.add_subplot(row_count, column_count, number)
            # A value holds down to the next lower score. Above the highest, the recall is zero.
            lines = axes.step(
                np.r_[curve.thresholds, 0],
                np.r_[curve.precisions, curve.precisions[-1:]]
                if len(curve.precisions)
                else [np.nan],
                where="post",
                color=SERIES_COLORS[0],
            )
            recalls = np.r_[0, curve.recalls]
            lines += axes.step(
                np.r_[1, curve.thresholds, 0],
                np.r_[recalls, recalls[-1]],
                "--",
                where="post",
                color=SERIES_COLORS[1],
            )
            if curve.label in thresholds:
                axes.axvline(thresholds[curve.label], color="black", linestyle=":", linewidth=1)
            axes.set_title(wrap_name(curve.label, _MAX_TITLE_CHARACTERS), size=10)
            axes.set(xlabel="threshold", xlim=(0, 1), ylim=(-2, 102), yticks=[0, 50, 100])
            axes.grid(color="#eee")
        figure.legend(lines, ["precision (%)", "recall (%)"], loc="outside upper center", ncols=2)
        return Chart(figure)
