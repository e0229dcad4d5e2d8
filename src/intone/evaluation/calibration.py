"""Fit a model's temperature, class priors and neutral reference logits on held-out clips."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from intone.corpora import Clip
from intone.inference.postprocessing import compute_temperatures
from intone.labels import standardize_label
from intone.models import ModelConfig
from intone.utils.arrays import Matrix, softmax

# Close to the bundled models' values; durations vary too little within one corpus to refit it.
HALF_CONFIDENCE_SECONDS = 1.3
_TEMPERATURE_GRID = np.geomspace(0.01, 100, 401)
_ALTERNATION_COUNT = 4  # the temperature and the priors are fitted alternately
_PRIOR_UPDATE_COUNT = 10  # iterative scaling steps in each alternation
# The cap on a speaker's running baseline, selected with the bundled models.
MAX_BASELINE_SHIFT = 0.5
_DECIMALS = 4


def fit_calibration(
    config: ModelConfig,
    logits: Matrix,
    clips: Sequence[Clip],
    speech_seconds: Matrix,
    *,
    reweighted_labels: Sequence[str] = (),
    cross_corpus: bool = False,
    half_confidence_seconds: float = HALF_CONFIDENCE_SECONDS,
) -> ModelConfig:
    """Calibrate a model on clips that it was not trained on.

    Args:
        config: The configuration of the uncalibrated model.
        logits: Shape (clip_count, class_count). Rows of NaN are ignored.
        clips: The held-out clips, one for each row of `logits`.
        speech_seconds: The duration of speech in each clip.
        reweighted_labels: Classes that training over- or under-represented. A prior logit is
            fitted for each.
        cross_corpus: Whether each clip was scored by a model that was not trained on its corpus.
        half_confidence_seconds: The speech duration at which the temperature is doubled.

    Returns:
        `config` with the fitted `temperature`, `prior_logits` and `neutral_logits`. A model with a
        neutral class also gets a `max_baseline_shift`.
    """
    labels = config.labels
    # An adapted model's `config` starts with the baseline of its parent's classes.
    config = replace(
        config,
        temperature=1,
        half_confidence_seconds=half_confidence_seconds,
        max_baseline_shift=0.0,
        baseline_logits=[],
    )
    rows, weights = _select_scored_rows(logits, clips, labels)
    if not rows:
        return config
    targets = np.array([labels.index(str(clips[row].label)) for row in rows])
    if reweighted_labels:
        # Priors are relative to a uniform class distribution.
        weights = weights / np.bincount(targets, weights)[targets]
    has_prior = np.isin(labels, reweighted_labels) & np.isin(range(len(labels)), targets)
    duration_scales = compute_temperatures(config, speech_seconds[rows])
    temperature, priors = _fit_temperature_and_priors(
        logits[rows].astype(float), duration_scales, targets, weights, has_prior
    )

    debiased_logits = (logits - priors).astype(np.float32)
    if cross_corpus:
        neutral_logits = compute_uniform_neutral_logits(debiased_logits, clips, labels)
    else:
        neutral_logits = compute_mean_neutral_logits(debiased_logits, clips, labels)
    priors -= priors.mean()
    if neutral_logits:
        neutral_logits = (neutral_logits + priors).round(_DECIMALS).tolist()
    return replace(
        config,
        temperature=temperature,
        prior_logits=priors.round(_DECIMALS).tolist() if has_prior.any() else [],
        neutral_logits=neutral_logits,
        max_baseline_shift=MAX_BASELINE_SHIFT if neutral_logits else 0.0,
    )


def _fit_temperature_and_priors(
    logits: np.ndarray,
    duration_scales: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    has_prior: np.ndarray,
) -> tuple[float, np.ndarray]:
    """Return the temperature, and prior logits that are zero where `has_prior` is False."""
    class_count = logits.shape[1]
    observed_mass = np.bincount(targets, weights, class_count)
    priors = np.zeros(class_count)
    for _ in range(_ALTERNATION_COUNT if has_prior.any() else 1):
        temperature = _fit_temperature((logits - priors) / duration_scales, targets, weights)
        for _ in range(_PRIOR_UPDATE_COUNT):
            predicted_mass = weights @ softmax((logits - priors) / (temperature * duration_scales))
            mass_ratio = predicted_mass[has_prior] / observed_mass[has_prior]
            priors[has_prior] += temperature * np.log(np.maximum(mass_ratio, 1e-6))
    return temperature, priors


def _fit_temperature(logits: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> float:
    """Return the grid temperature that minimizes the weighted cross-entropy."""
    class_count = logits.shape[1]
    # Label smoothing as in Platt scaling, so a small, perfectly classified set is not overfitted.
    smoothing = 2 / (len(targets) + 2)
    soft_targets = np.eye(class_count)[targets] * (1 - smoothing) + smoothing / class_count
    weighted_targets = soft_targets * weights[:, None]
    losses = [
        -(weighted_targets * np.log(softmax(logits / temperature) + 1e-300)).sum()
        for temperature in _TEMPERATURE_GRID
    ]
    return round(float(_TEMPERATURE_GRID[np.argmin(losses)]), _DECIMALS)


def compute_mean_neutral_logits(
    logits: Matrix, clips: Sequence[Clip], labels: Sequence[str]
) -> list[float]:
    """Return the mean logits of the neutral clips, centered on zero, or [] if there are none."""
    neutral_labels = [label for label in labels if standardize_label(label) == "neutral"]
    rows, weights = _select_scored_rows(logits, clips, neutral_labels)
    if not rows:
        return []
    mean_logits = np.average(logits[rows], axis=0, weights=weights)
    return (mean_logits - mean_logits.mean()).round(_DECIMALS).tolist()


def compute_uniform_neutral_logits(
    logits: Matrix, clips: Sequence[Clip], labels: Sequence[str]
) -> list[float]:
    """Return logits in which neutral exceeds every other class by the mean true-class margin.

    This replaces `compute_mean_neutral_logits` for cross-corpus predictions, whose mean would
    include confusions that are specific to the held-out corpora. The result is [] if there is no
    neutral class or no scored clip.
    """
    is_neutral = np.array([standardize_label(label) == "neutral" for label in labels])
    rows, _ = _select_scored_rows(logits, clips, labels)
    if not rows or not is_neutral.any():
        return []
    targets = [labels.index(str(clips[row].label)) for row in rows]
    centered_true_logits = logits[rows, targets] - logits[rows].mean(axis=1)
    margin = centered_true_logits.mean() * len(labels) / (len(labels) - 1)
    return (margin * (is_neutral - is_neutral.mean())).round(_DECIMALS).tolist()


def _select_scored_rows(
    logits: Matrix, clips: Sequence[Clip], labels: Sequence[str]
) -> tuple[list[int], np.ndarray]:
    """Return the non-NaN rows with a label in `labels`, and weights that balance the corpora."""
    rows = [
        row
        for row, clip in enumerate(clips)
        if clip.label in labels and not np.isnan(logits[row, 0])
    ]
    corpus_sizes = Counter(clips[row].corpus for row in rows)
    weights = np.array([1 / corpus_sizes[clips[row].corpus] for row in rows])
    return rows, weights
