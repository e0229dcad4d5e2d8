"""Plot the figures of the evaluation, comparison and inspection reports."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from matplotlib.axes import Axes

from intone.evaluation import Evaluation
from intone.reports.figures import Chart, create_figure, wrap_name
from intone.reports.palette import SERIES_COLORS, get_label_colors
from intone.reports.tables import get_confusion_counts

_PRIMARY_COLOR = SERIES_COLORS[0]
_GRAY = "#999"
_LOSS_STYLES = {"train": (".-", SERIES_COLORS[0]), "validation": (".--", SERIES_COLORS[1])}

_MAX_ANNOTATED_CLASSES = 30
_MAX_SCATTER_POINTS = 1500
_MAX_BARS = 40
_MAX_BOXES = 20
_PROSODY_COLUMN_COUNT = 3

_MAX_SYSTEM_LINE_CHARACTERS = 38
_MAX_PANEL_TITLE_CHARACTERS = 12
_CHARACTER_INCHES = 0.075
_LINE_INCHES = 0.15
_ROW_GAP_INCHES = 0.12
_BAR_INCHES = 0.2


class _SystemLabels(NamedTuple):
    """Wrapped system names on a vertical axis whose unit is about an inch.

    A figure grows by their size, so long names take no space from the data.
    """

    texts: list[str]
    positions: list[float]
    width_inches: float
    height_inches: float

    @classmethod
    def from_evaluations(cls, evaluations: Mapping[str, Evaluation]) -> Self:
        texts = [
            wrap_name(name, _MAX_SYSTEM_LINE_CHARACTERS)
            + ("\n(trained on test speakers)" if evaluation.training_overlap else "")
            for name, evaluation in evaluations.items()
        ]
        heights = np.array(
            [_ROW_GAP_INCHES + _LINE_INCHES * (text.count("\n") + 1) for text in texts]
        )
        line_length = max(len(line) for text in texts for line in text.split("\n"))
        positions = (heights.cumsum() - heights / 2).tolist()
        return cls(texts, positions, _CHARACTER_INCHES * line_length, float(heights.sum()))

    def apply_to_axes(self, axes: Axes) -> None:
        axes.set_yticks(self.positions, self.texts)
        axes.set_ylim(self.height_inches, 0)


def plot_confusion_matrix(evaluation: Evaluation) -> Chart:
    """Plot the row-normalized confusion matrix, without the classes that have no clips."""
    column_labels, counts_by_label = get_confusion_counts(evaluation)
    row_labels = list(counts_by_label)
    counts = np.array(list(counts_by_label.values()))
    percentages = 100 * counts / counts.sum(axis=1, keepdims=True)
    size_inches = min(14, 1.8 + 0.42 * len(column_labels))
    with create_figure(size_inches, size_inches - 0.2) as figure:
        axes = figure.subplots()
        axes.pcolormesh(percentages, cmap="Blues", vmin=0, vmax=100)
        axes.set_xticks(np.arange(len(column_labels)) + 0.5, column_labels, rotation=40, ha="right")
        axes.set_yticks(np.arange(len(row_labels)) + 0.5, row_labels)
        axes.set(xlabel="predicted", ylabel="true", ylim=(len(row_labels), 0))
        axes.set_title("percent of each true class", size=9)
        if len(column_labels) <= _MAX_ANNOTATED_CLASSES:
            for (row, column), percentage in np.ndenumerate(percentages):
                color = "white" if percentage > 55 else "black"
                text = f"{percentage:.0f}"
                axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=color)
        return Chart(figure)


def plot_reliability_diagram(bins: Sequence[Mapping[str, float]]) -> Chart:
    """Plot accuracy against confidence, above a histogram of the confidence."""
    confidences = [bin_["confidence"] for bin_ in bins]
    accuracies = [bin_["accuracy"] for bin_ in bins]
    clip_counts = [bin_["clips"] for bin_ in bins]
    with create_figure(4.2, 4.2) as figure:
        curve_axes, histogram_axes = figure.subplots(2, sharex=True, height_ratios=[3, 1])
        curve_axes.plot([0, 1], [0, 1], "--", color=_GRAY, label="perfectly calibrated")
        curve_axes.plot(confidences, accuracies, "o-", color=_PRIMARY_COLOR, label="model")
        curve_axes.set(ylabel="accuracy", xlim=(0, 1.02), ylim=(-0.02, 1.02))
        curve_axes.legend()
        histogram_axes.bar(confidences, clip_counts, width=0.04, color=_GRAY)
        histogram_axes.set(xlabel="confidence", ylabel="clips")
        return Chart(figure)


def plot_ratings(ratings: Mapping[str, tuple[Sequence[float], Sequence[float]]]) -> Chart:
    """Draw one scatter plot for each rating, from its (true values, predicted values)."""
    with create_figure(4.2 * len(ratings), 4) as figure:
        panels = figure.subplots(1, len(ratings), squeeze=False)[0]
        for axes, name in zip(panels, ratings, strict=True):
            true_values, predicted_values = ratings[name]
            stride = len(true_values) // _MAX_SCATTER_POINTS + 1
            axes.scatter(
                true_values[::stride],
                predicted_values[::stride],
                s=8,
                color=_PRIMARY_COLOR,
                alpha=0.4,
                linewidths=0,
            )
            value_range = [np.nanmin(true_values), np.nanmax(true_values)]
            axes.plot(value_range, value_range, "--", color=_GRAY)
            axes.set(xlabel=f"true {name}", ylabel=f"predicted {name}")
        return Chart(figure)


def plot_ua_intervals(evaluations: Mapping[str, Evaluation]) -> Chart:
    """Plot each named system's UA with its confidence interval."""
    names = _SystemLabels.from_evaluations(evaluations)
    with create_figure(6 + names.width_inches, 0.9 + names.height_inches) as figure:
        axes = figure.subplots()
        for position, evaluation in zip(names.positions, evaluations.values(), strict=True):
            lower, upper = evaluation.intervals["ua"]
            axes.hlines(position, 100 * lower, 100 * upper, _GRAY)
            fill_color = "white" if evaluation.training_overlap else _PRIMARY_COLOR
            axes.plot(
                100 * (evaluation.ua or 0),
                position,
                "o",
                color=_PRIMARY_COLOR,
                markerfacecolor=fill_color,
            )
        names.apply_to_axes(axes)
        axes.set_xlabel("UA (%) with 95% confidence interval")
        axes.grid(axis="x", color="#eee")
        return Chart(figure)


def plot_class_recalls(evaluations: Mapping[str, Evaluation]) -> Chart:
    """Plot recall, with one panel for each class and one bar for each named system."""
    class_scores = [evaluation.per_class for evaluation in evaluations.values()]
    labels = list(dict.fromkeys(label for scores in class_scores for label in scores))
    colors = get_label_colors(labels)
    names = _SystemLabels.from_evaluations(evaluations)
    width_inches = 0.5 + names.width_inches + 1.15 * len(labels)
    with create_figure(width_inches, 1 + names.height_inches) as figure:
        panels = figure.subplots(1, len(labels), sharey=True, squeeze=False)[0]
        for axes, label in zip(panels, labels, strict=True):
            recalls = [100 * scores.get(label, {}).get("recall", 0) for scores in class_scores]
            bars = axes.barh(names.positions, recalls, _BAR_INCHES, color=colors[label])
            axes.bar_label(bars, fmt="%.0f", padding=2)
            axes.set(
                title=wrap_name(label, _MAX_PANEL_TITLE_CHARACTERS),
                xlim=(0, 125),
                xticks=[0, 50, 100],
            )
        names.apply_to_axes(panels[0])
        figure.supxlabel("recall (%)", size=9)
        return Chart(figure)


def plot_loss_curves(
    histories: Sequence[Sequence[Mapping[str, float]]], second_task_name: str
) -> Chart:
    """Plot the training and validation loss of each run, with one panel for each task.

    Args:
        histories: The per-epoch records of each run; none may be empty.
        second_task_name: Title of the auxiliary task's panel.
    """
    titles = {"logits": "emotion", "second_logits": second_task_name, "ratings": "ratings"}
    tasks = [task for task in titles if f"train_{task}" in histories[0][0]]
    with create_figure(0.6 + 3.2 * len(tasks), 3) as figure:
        panels = figure.subplots(1, len(tasks), squeeze=False)[0]
        for axes, task in zip(panels, tasks, strict=True):
            for run_index, history in enumerate(histories):
                steps = [epoch["step"] for epoch in history]
                for subset, (line_style, color) in _LOSS_STYLES.items():
                    key = f"{subset}_{task}"
                    if key in history[0]:
                        losses = [epoch[key] for epoch in history]
                        legend_label = subset if run_index == 0 else None
                        axes.plot(steps, losses, line_style, color=color, label=legend_label)
            axes.set(title=titles[task], xlabel="step", ylabel="loss", ylim=(0, None))
            axes.legend()
        return Chart(figure)


def plot_clip_counts(clip_counts: Mapping[str, float], column: str) -> Chart:
    """Plot the number of clips for each value of `column`, as horizontal bars."""
    names = list(clip_counts)[:_MAX_BARS]
    axis_label = f"clips by {column}"
    if len(names) < len(clip_counts):
        axis_label += f" (first {len(names)} of {len(clip_counts)})"
    with create_figure(4.6, 1 + 0.22 * len(names)) as figure:
        axes = figure.subplots()
        bars = axes.barh(names, [clip_counts[name] for name in names], color=_PRIMARY_COLOR)
        axes.bar_label(bars, padding=2)
        axes.set(xlabel=axis_label, ylim=(len(names) - 0.5, -0.5))
        axes.margins(x=0.12)
        return Chart(figure)


def plot_durations(durations_by_class: Mapping[str, Sequence[float]]) -> Chart:
    """Plot a histogram of all clip durations, in seconds, and a box plot for each class."""
    durations = list(durations_by_class.values())
    height_inches = max(2.8, min(10, 1 + 0.3 * len(durations)))
    with create_figure(9, height_inches) as figure:
        histogram_axes, box_axes = figure.subplots(1, 2)
        histogram_axes.hist(np.concatenate(durations), bins=40, color=_PRIMARY_COLOR)
        histogram_axes.set(xlabel="duration (s)", ylabel="clips")
        box_axes.boxplot(
            durations, orientation="horizontal", tick_labels=list(durations_by_class), whis=(0, 100)
        )
        box_axes.set_xlabel("duration (s): quartiles and range")
        box_axes.invert_yaxis()
        return Chart(figure)


def plot_prosody(measures: Mapping[str, Mapping[str, Sequence[float]]]) -> Chart:
    """Draw box plots of `measures`, which is indexed by measure name and then by class."""
    labels = list(next(iter(measures.values())))[:_MAX_BOXES]
    colors = get_label_colors(labels)
    row_count = math.ceil(len(measures) / _PROSODY_COLUMN_COUNT)
    with create_figure(9, row_count * (0.8 + 0.22 * len(labels))) as figure:
        panels = figure.subplots(row_count, _PROSODY_COLUMN_COUNT, sharey=True).ravel()
        for axes, (name, values_by_class) in zip(panels, measures.items(), strict=False):
            artists = axes.boxplot(
                [values_by_class[label] for label in labels],
                orientation="horizontal",
                whis=(5, 95),
                widths=0.6,
                showfliers=False,
                patch_artist=True,
                medianprops={"color": "black"},
            )
            for box, label in zip(artists["boxes"], labels, strict=True):
                box.set_facecolor(colors[label])
            axes.set_xlabel(name)
            axes.set_yticks(range(1, len(labels) + 1), labels)
        panels[0].invert_yaxis()
        return Chart(figure)
