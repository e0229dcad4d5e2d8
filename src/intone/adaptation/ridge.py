"""Fitting a linear adapter by kernel ridge regression on the parent model's residuals."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from intone.adaptation.examples import Examples
from intone.inference.change_points import REFERENCE_DURATION_SECONDS
from intone.inference.postprocessing import compute_probabilities, compute_temperatures
from intone.labels import find_label
from intone.models import ModelConfig
from intone.models.adapter import LinearAdapter
from intone.utils.arrays import Matrix

_RIDGE_PENALTY = 0.5  # relative to the mean of the kernel's diagonal
# Few clips give a noisy variance per feature, so the mean variance is added with this weight.
_VARIANCE_PRIOR_CLIPS = 4
_MASKED_LOGIT = -1e4


def match_parent_labels(parent: ModelConfig, labels: Sequence[str]) -> list[str | None]:
    """Return the parent's name for each of `labels`, or None for a new class."""
    return [find_label(label, parent.labels) for label in labels]


def build_identity_adapter(
    parent: ModelConfig, labels: Sequence[str], feature_count: int
) -> LinearAdapter:
    """Return an adapter with zero weights: the parent's scores for `labels`, at a uniform prior."""
    parent_labels = match_parent_labels(parent, labels)
    matches = np.array(
        [[label == name for label in parent_labels] for name in parent.labels], np.float32
    )
    match_counts = np.maximum(matches.sum(axis=-1, keepdims=True), 1)
    class_map = np.divide(matches.reshape(-1, len(labels)), match_counts)
    scale = 1 / compute_temperatures(parent, REFERENCE_DURATION_SECONDS)[0]
    offset = -scale * np.array(parent.prior_logits or [0] * len(parent.labels), np.float32)
    # Dropped classes are masked only if no class is new: otherwise a clip that resembles a
    # dropped class is likely to belong to a new one.
    if all(parent_labels):
        offset[~class_map.any(axis=1)] = _MASKED_LOGIT
    return LinearAdapter(
        scale=scale,
        offset=offset,
        class_map=class_map,
        weights=np.zeros((feature_count, len(labels)), np.float32),
        bias=np.zeros(len(labels), np.float32),
    )


def compute_parent_scores(parent: ModelConfig, labels: Sequence[str], examples: Examples) -> Matrix:
    """Return the parent's probabilities renormalized over `labels`, one row per example.

    This is the baseline for an adapter, so that merely dropping a class counts as no gain.
    """
    probabilities = compute_probabilities(examples.logits, examples.speech_seconds, parent)
    class_map = build_identity_adapter(parent, labels, feature_count=0).class_map
    scores = probabilities @ class_map + 1e-30
    return np.divide(scores, scores.sum(axis=1, keepdims=True))


def fit_adapter(
    identity_adapter: LinearAdapter, examples: Examples, targets: np.ndarray
) -> LinearAdapter:
    """Fit an adapter's weights and bias, with class-balanced sample weights.

    Args:
        identity_adapter: From `build_identity_adapter`; supplies the other parameters.
        examples: The training examples.
        targets: The class index of each example.
    """
    one_hot_targets = np.eye(len(identity_adapter.bias))[targets]
    residuals = one_hot_targets - identity_adapter.map_parent_logits(examples.logits)
    class_counts = np.bincount(targets)
    sample_weights = len(targets) / (np.count_nonzero(class_counts) * class_counts[targets])
    feature_mean = np.average(examples.features, axis=0, weights=sample_weights)
    residual_mean = np.average(residuals, axis=0, weights=sample_weights)
    variance = examples.features.var(axis=0)
    std = np.sqrt(variance + _VARIANCE_PRIOR_CLIPS / len(targets) * variance.mean() + 1e-12)
    standardized = ((examples.features - feature_mean) / std).astype(np.float32)

    kernel = (standardized @ standardized.T).astype(float)
    penalty = _RIDGE_PENALTY * (kernel.diagonal().mean() + 1e-6)
    kernel[np.diag_indices_from(kernel)] += penalty / sample_weights
    dual_coefficients = np.linalg.solve(kernel, residuals - residual_mean).astype(np.float32)
    weights = standardized.T @ dual_coefficients / std[:, None]
    bias = (residual_mean - feature_mean @ weights).astype(np.float32)
    return replace(identity_adapter, weights=weights, bias=bias)
