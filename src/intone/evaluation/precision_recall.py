"""One-vs-rest precision and recall of each class, as functions of its decision threshold."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from intone.evaluation.predictions import Predictions
from intone.utils.arrays import Array

TABLE_THRESHOLDS = np.arange(1, 20) / 20


def compute_threshold_tables(predictions: Predictions) -> dict[str, dict[str, Any]]:
    """Return `Evaluation.precision_recall`, for each class with positive and negative clips."""
    tables = {}
    for label in predictions.labels:
        scores, is_positive = get_class_scores(predictions, label)
        if is_positive.all() or not is_positive.any():
            continue
        _, precisions, recalls = compute_curve(scores, is_positive)
        tables[label] = {
            "average_precision": float(np.diff(recalls, prepend=0) @ precisions),
            "thresholds": _build_table_rows(scores, is_positive),
        }
    return tables


def get_class_scores(predictions: Predictions, label: str) -> tuple[Array, NDArray[np.bool_]]:
    """Return each labeled clip's score for `label`, and whether that is its true class.

    A clip with no speech has the score -inf, so no threshold detects it.
    """
    rows = [row for row, clip in enumerate(predictions.clips) if clip.label]
    scores = predictions.scores[rows, list(predictions.labels).index(label)].astype(float)
    is_positive = np.array([predictions.clips[row].label == label for row in rows], bool)
    return np.where(np.isnan(scores), -np.inf, scores), is_positive


def compute_curve(scores: Array, is_positive: NDArray[np.bool_]) -> tuple[Array, Array, Array]:
    """Return every distinct finite score, descending, and the precision and recall at each."""
    thresholds = np.unique(scores[np.isfinite(scores)])[::-1]
    true_counts = _count_detections(scores[is_positive], thresholds)
    precisions = true_counts / _count_detections(scores, thresholds)
    return thresholds, precisions, true_counts / is_positive.sum()


def _build_table_rows(
    scores: Array, is_positive: NDArray[np.bool_]
) -> list[dict[str, float | None]]:
    positive_count = int(is_positive.sum())
    return [
        {
            "threshold": threshold,
            "precision": true_count / detection_count if detection_count else None,
            "recall": true_count / positive_count,
            "f1": 2 * true_count / (detection_count + positive_count),
            "detections": detection_count,
        }
        for threshold, true_count, detection_count in zip(
            TABLE_THRESHOLDS.tolist(),
            _count_detections(scores[is_positive], TABLE_THRESHOLDS).tolist(),
            _count_detections(scores, TABLE_THRESHOLDS).tolist(),
            strict=True,
        )
    ]


def _count_detections(scores: Array, thresholds: Array) -> NDArray[np.intp]:
    """Return the number of `scores` that reach each threshold."""
    return len(scores) - np.searchsorted(np.sort(scores), thresholds)
