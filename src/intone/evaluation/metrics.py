"""Classification, regression and calibration metrics.

A confusion matrix has shape (class_count, class_count + 1). Rows are true classes, columns are
predicted classes, and the last column counts clips with no prediction.
"""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from intone.utils.arrays import Array

IndexArray = NDArray[np.intp]

RELIABILITY_BIN_COUNT = 10


def compute_confusion_indices(
    true_labels: Sequence[str], predicted_labels: Sequence[str | None], labels: Sequence[str]
) -> IndexArray:
    """Return each clip's index in the flattened confusion matrix.

    Args:
        true_labels: The true class of each clip.
        predicted_labels: The predicted class of each clip, or None for no prediction.
        labels: The classes, in row order.
    """
    label_indices = {label: index for index, label in enumerate([*labels, None])}
    column_count = len(label_indices)
    flat_indices = [
        label_indices[true_label] * column_count + label_indices[predicted_label]
        for true_label, predicted_label in zip(true_labels, predicted_labels, strict=True)
    ]
    return np.array(flat_indices, np.intp)


def compute_confusion_matrix(
    confusion_indices: IndexArray, class_count: int, weights: Array | None = None
) -> Array:
    """Count clips into a confusion matrix.

    Args:
        confusion_indices: The output of `compute_confusion_indices`.
        class_count: Number of classes.
        weights: The weight of each clip; 1 by default.
    """
    counts = np.bincount(confusion_indices, weights, minlength=class_count * (class_count + 1))
    return counts.reshape(class_count, class_count + 1).astype(float)


def compute_class_scores(confusion: Array) -> dict[str, Array]:
    """Return "recall", "precision" and "f1", each of shape (class_count,)."""
    true_positives = confusion.diagonal()
    support = confusion.sum(axis=1)
    predicted_counts = confusion.sum(axis=0)[:-1]
    return {
        "recall": true_positives / np.maximum(support, 1),
        "precision": true_positives / np.maximum(predicted_counts, 1),
        "f1": 2 * true_positives / np.maximum(support + predicted_counts, 1),
    }


def compute_overall_scores(confusion: Array) -> dict[str, float]:
    """Return "ua", "wa" and "macro_f1". UA and macro-F1 average over classes with test clips."""
    has_support = confusion.sum(axis=1) > 0
    class_scores = compute_class_scores(confusion)
    return {
        "ua": float(class_scores["recall"][has_support].mean()),
        "wa": float(confusion.trace() / confusion.sum()),
        "macro_f1": float(class_scores["f1"][has_support].mean()),
    }


def compute_ccc(true_values: Array, predicted_values: Array, weights: Array | None = None) -> float:
    """Return Lin's concordance correlation coefficient, or 0 where it is undefined."""
    values = np.stack([true_values, predicted_values]).astype(float)
    means = np.average(values, axis=1, weights=weights)
    centered = values - means[:, None]
    covariance = np.average(centered[0] * centered[1], weights=weights)
    variances = np.average(centered**2, axis=1, weights=weights)
    denominator = variances.sum() + (means[0] - means[1]) ** 2
    return float(2 * covariance / denominator) if denominator else 0.0


def compute_pearson_correlation(true_values: Array, predicted_values: Array) -> float:
    """Return Pearson's r, or 0 if an input is constant. It is the CCC of the z-scores."""
    return compute_ccc(_standardize_values(true_values), _standardize_values(predicted_values))


def _standardize_values(values: Array) -> Array:
    return (values - values.mean()) / (values.std() or 1)


def compute_reliability_bins(
    confidences: Array, is_correct: NDArray[np.bool_]
) -> list[dict[str, float]]:
    """Return the mean "confidence", "accuracy" and number of "clips" of each non-empty bin."""
    bin_indices = (confidences * RELIABILITY_BIN_COUNT).astype(int)
    bin_indices = np.minimum(bin_indices, RELIABILITY_BIN_COUNT - 1)
    bins = []
    for bin_index in np.unique(bin_indices):
        in_bin = bin_indices == bin_index
        bins.append(
            {
                "confidence": float(confidences[in_bin].mean()),
                "accuracy": float(is_correct[in_bin].mean()),
                "clips": int(in_bin.sum()),
            }
        )
    return bins


def compute_calibration_error(bins: Sequence[dict[str, float]]) -> float:
    """Return the expected calibration error (ECE) of the output of `compute_reliability_bins`."""
    total_error = sum(bin_["clips"] * abs(bin_["confidence"] - bin_["accuracy"]) for bin_ in bins)
    clip_count = sum(bin_["clips"] for bin_ in bins)
    return total_error / max(clip_count, 1)


def factorize(values: Sequence[Hashable]) -> IndexArray:
    """Encode `values` as integer codes, from 0 in order of first appearance."""
    codes: dict[Hashable, int] = {}
    return np.array([codes.setdefault(value, len(codes)) for value in values], np.intp)
