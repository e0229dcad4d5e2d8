"""Compute an `Evaluation` from predictions."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from intone.corpora import Clip
from intone.errors import CorpusError
from intone.evaluation import metrics
from intone.evaluation.bootstrap import (
    compute_bootstrap_scores,
    compute_percentile_interval,
    generate_bootstrap_weights,
    get_interval_caveat,
)
from intone.evaluation.metrics import IndexArray
from intone.evaluation.predictions import Predictions
from intone.evaluation.results import Evaluation
from intone.io.tables import normalize_column_name
from intone.utils.arrays import Array

_DEFAULT_GROUP_COLUMNS = ("corpus", "gender", "speaker")


def evaluate_predictions(
    predictions: Predictions, protocol: str, notes: Sequence[str] = (), by: Sequence[str] = ()
) -> Evaluation:
    """Compute every metric and confidence interval of `predictions`.

    Args:
        predictions: The predictions, with the true labels and ratings in their clips.
        protocol: Description of how the predictions were made.
        notes: Messages to attach to the evaluation.
        by: Columns to group scores by, in addition to corpus, gender and speaker.
    """
    clips = predictions.clips
    speakers = {clip.speaker for clip in clips}
    rating_scores = {
        name: _compute_rating_scores(clips, name, values)
        for name, values in predictions.ratings.items()
    }
    second_task_scores = {
        column: _compute_second_task_scores(clips, column, predicted_labels)
        for column, predicted_labels in predictions.second_task.items()
    }
    evaluation = Evaluation(
        protocol=protocol,
        clips=len(clips),
        speakers=None if None in speakers else len(speakers),
        interval_caveat=get_interval_caveat(clips),
        ratings={name: scores for name, scores in rating_scores.items() if scores},
        second_task={column: scores for column, scores in second_task_scores.items() if scores},
        notes=list(notes),
    )
    return _add_classification_scores(evaluation, predictions, by)


def check_columns(clips: Sequence[Clip], columns: Sequence[str]) -> None:
    """Check that scores can be grouped by each of `columns`.

    Raises:
        CorpusError: If no clip has a value in one of them.
    """
    for column in columns:
        if not any(clip.get_value(normalize_column_name(column)) for clip in clips):
            raise CorpusError(f"cannot group by column {column!r}: no clip has a value in it")


def _add_classification_scores(
    evaluation: Evaluation, predictions: Predictions, by: Sequence[str]
) -> Evaluation:
    labels = list(predictions.labels)
    rows = [row for row, clip in enumerate(predictions.clips) if clip.label in labels]
    if not rows:
        return evaluation
    clips = [predictions.clips[row] for row in rows]
    true_labels = [str(clip.label) for clip in clips]
    all_predicted_labels = predictions.predicted
    predicted_labels = [all_predicted_labels[row] for row in rows]

    confusion_indices = metrics.compute_confusion_indices(true_labels, predicted_labels, labels)
    confusion = metrics.compute_confusion_matrix(confusion_indices, len(labels))
    overall_scores = metrics.compute_overall_scores(confusion)
    bootstrap_scores = compute_bootstrap_scores(clips, confusion_indices, len(labels))

    # Calibration describes the scores, so it ignores any thresholds.
    top_labels = np.array(predictions.top_labels, object)[rows]
    has_speech = np.array([label is not None for label in top_labels])
    is_correct = np.array(true_labels, object) == top_labels
    no_speech_counts = np.bincount(
        confusion_indices[~has_speech] // (len(labels) + 1), minlength=len(labels)
    )
    reliability_bins = metrics.compute_reliability_bins(
        predictions.confidence[rows][has_speech], is_correct[has_speech]
    )

    group_columns = dict.fromkeys([*map(normalize_column_name, by), *_DEFAULT_GROUP_COLUMNS])
    group_scores = {
        column: _compute_group_scores(clips, confusion_indices, len(labels), column)
        for column in group_columns
    }
    return replace(
        evaluation,
        ua=overall_scores["ua"],
        wa=overall_scores["wa"],
        macro_f1=overall_scores["macro_f1"],
        intervals={
            metric: compute_percentile_interval(values)
            for metric, values in bootstrap_scores.items()
        },
        labels=labels,
        confusion=confusion[:, :-1].astype(int).tolist(),
        no_speech=no_speech_counts.tolist(),
        unsure=(confusion[:, -1].astype(int) - no_speech_counts).tolist(),
        per_class=_compute_per_class_scores(confusion, labels),
        calibration_error=metrics.compute_calibration_error(reliability_bins),
        reliability=reliability_bins,
        groups={column: scores for column, scores in group_scores.items() if len(scores) > 1},
    )


def _compute_per_class_scores(
    confusion: Array, labels: Sequence[str]
) -> dict[str, dict[str, float]]:
    class_scores = metrics.compute_class_scores(confusion)
    per_class = {}
    for index, label in enumerate(labels):
        clip_count = int(confusion[index].sum())
        if clip_count:
            scores = {metric: float(values[index]) for metric, values in class_scores.items()}
            per_class[label] = scores | {"clips": clip_count}
    return per_class


def _compute_group_scores(
    clips: Sequence[Clip], confusion_indices: IndexArray, class_count: int, column: str
) -> dict[str, dict[str, float]]:
    rows_by_value = defaultdict(list)
    for row, clip in enumerate(clips):
        if value := clip.get_value(column):
            rows_by_value[value].append(row)
    group_scores = {}
    for value, rows in sorted(rows_by_value.items()):
        confusion = metrics.compute_confusion_matrix(confusion_indices[rows], class_count)
        group_scores[value] = metrics.compute_overall_scores(confusion) | {"clips": len(rows)}
    return group_scores


def _compute_rating_scores(
    clips: Sequence[Clip], name: str, predicted_values: Array
) -> dict[str, Any]:
    """Score the rating `name`. Return {} if no clip has both a true and a predicted value."""
    true_values = np.array([clip.get_number(name) for clip in clips])
    rows = np.flatnonzero(~np.isnan(true_values) & ~np.isnan(predicted_values)).tolist()
    if not rows:
        return {}
    true_values = true_values[rows]
    predicted_values = predicted_values[rows]
    bootstrap_values = [
        metrics.compute_ccc(true_values, predicted_values, weights)
        for weights in generate_bootstrap_weights([clips[row] for row in rows])
    ]
    return {
        "ccc": metrics.compute_ccc(true_values, predicted_values),
        "interval": compute_percentile_interval(bootstrap_values),
        "correlation": metrics.compute_pearson_correlation(true_values, predicted_values),
        "clips": len(rows),
    }


def _compute_second_task_scores(
    clips: Sequence[Clip], column: str, all_predicted_labels: Sequence[str | None]
) -> dict[str, float]:
    """Score the auxiliary task. Return {} if no clip has a value in `column`."""
    true_labels = []
    predicted_labels = []
    for clip, predicted_label in zip(clips, all_predicted_labels, strict=True):
        if true_label := clip.get_value(column):
            true_labels.append(true_label)
            predicted_labels.append(predicted_label)
    if not true_labels:
        return {}
    labels = sorted({label for label in (*true_labels, *predicted_labels) if label})
    confusion_indices = metrics.compute_confusion_indices(true_labels, predicted_labels, labels)
    confusion = metrics.compute_confusion_matrix(confusion_indices, len(labels))
    return metrics.compute_overall_scores(confusion)
