"""Cluster bootstrap confidence intervals, and paired differences between two systems.

Speakers are resampled, not clips, because clips of one speaker are not independent.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, TypedDict

import numpy as np

from intone.corpora import Clip
from intone.evaluation import metrics
from intone.evaluation.metrics import IndexArray
from intone.evaluation.predictions import Predictions
from intone.utils.arrays import Array

RESAMPLE_COUNT = 1000
MIN_RELIABLE_SPEAKERS = 5

Verdict = Literal["better", "worse", "within noise"]


class PairedDifference(TypedDict):
    """The difference in one metric between a system and a baseline, on the same clips.

    Attributes:
        difference: The system's score minus the baseline's.
        interval: Lower and upper bound of the 95% confidence interval of `difference`. None if
            there is a `caveat`.
        verdict: "better" or "worse" if `interval` excludes zero, otherwise "within noise". None if
            there is a `caveat`.
        error_improvement: Relative error improvement (Aromí 2021), 1 - error / baseline error.
            None if the baseline makes no errors.
        caveat: Why the test supports no verdict, such as too few speakers, or None.
    """

    difference: float
    interval: list[float] | None
    verdict: Verdict | None
    error_improvement: float | None
    caveat: str | None


def generate_bootstrap_weights(clips: Sequence[Clip]) -> Iterator[Array]:
    """Yield, for each resample, the number of times that each clip is sampled.

    A clip with no speaker is a cluster of its own. The seed is fixed, so two systems that are
    scored on the same clips get paired resamples.
    """
    cluster_ids = metrics.factorize([clip.speaker or clip for clip in clips])
    if not cluster_ids.any():  # Resampling a single speaker would give an interval of zero width.
        cluster_ids = np.arange(len(clips))
    cluster_count = cluster_ids.max() + 1
    rng = np.random.default_rng(0)
    for _ in range(RESAMPLE_COUNT):
        sampled_ids = rng.integers(cluster_count, size=cluster_count)
        yield np.bincount(sampled_ids, minlength=cluster_count)[cluster_ids].astype(float)


def compute_bootstrap_scores(
    clips: Sequence[Clip], confusion_indices: IndexArray, class_count: int
) -> dict[str, Array]:
    """Return "ua", "wa" and "macro_f1", each of shape (RESAMPLE_COUNT,)."""
    resampled_scores = []
    for weights in generate_bootstrap_weights(clips):
        confusion = metrics.compute_confusion_matrix(confusion_indices, class_count, weights)
        resampled_scores.append(metrics.compute_overall_scores(confusion))
    return {
        metric: np.array([scores[metric] for scores in resampled_scores])
        for metric in resampled_scores[0]
    }


def compute_percentile_interval(bootstrap_values: Sequence[float] | Array) -> list[float]:
    """Return the lower and upper bound of the 95% percentile interval."""
    return np.percentile(bootstrap_values, [2.5, 97.5]).tolist()


def get_interval_caveat(clips: Sequence[Clip]) -> str | None:
    """Return the reason why an interval over `clips` is unreliable, or None if it is reliable."""
    speakers = {clip.speaker for clip in clips}
    if None in speakers:
        return "unreliable: speakers are unknown, and resampling clips underestimates the variance"
    if len(speakers) == 1:
        return (
            f"unreliable: 1 speaker, fewer than {MIN_RELIABLE_SPEAKERS}, so they resample clips "
            "and apply to that speaker only"
        )
    if len(speakers) < MIN_RELIABLE_SPEAKERS:
        return f"unreliable: {len(speakers)} speakers, fewer than {MIN_RELIABLE_SPEAKERS}"
    return None


def compute_point_scores(predictions: Predictions) -> dict[str, float]:
    """Return "ua", "wa" and "macro_f1", without confidence intervals."""
    confusion_indices = _compute_confusion_indices(predictions)
    confusion = metrics.compute_confusion_matrix(confusion_indices, len(predictions.labels))
    return metrics.compute_overall_scores(confusion)


def compute_paired_differences(
    system: Predictions, baseline: Predictions
) -> dict[str, PairedDifference]:
    """Compare two systems with a paired bootstrap.

    Args:
        system: Predictions of the system under test.
        baseline: Predictions of the baseline, for the same clips.

    Returns:
        The difference in "ua", "wa" and "macro_f1".
    """
    system_scores = compute_point_scores(system)
    baseline_scores = compute_point_scores(baseline)
    system_resamples = _resample_scores(system)
    baseline_resamples = _resample_scores(baseline)
    differences = {}
    for metric, system_score in system_scores.items():
        baseline_score = baseline_scores[metric]
        interval = compute_percentile_interval(
            system_resamples[metric] - baseline_resamples[metric]
        )
        error_improvement = None
        if baseline_score < 1:
            error_improvement = 1 - (1 - system_score) / (1 - baseline_score)
        differences[metric] = PairedDifference(
            difference=system_score - baseline_score,
            interval=interval,
            verdict=classify_difference(interval),
            error_improvement=error_improvement,
            caveat=None,
        )
    return differences


def classify_difference(interval: Sequence[float]) -> Verdict:
    """Return whether a difference's confidence interval is above, below or around zero."""
    lower, upper = interval
    if lower > 0:
        return "better"
    if upper < 0:
        return "worse"
    return "within noise"


def _resample_scores(predictions: Predictions) -> dict[str, Array]:
    confusion_indices = _compute_confusion_indices(predictions)
    return compute_bootstrap_scores(predictions.clips, confusion_indices, len(predictions.labels))


def _compute_confusion_indices(predictions: Predictions) -> IndexArray:
    true_labels = [str(clip.label) for clip in predictions.clips]
    return metrics.compute_confusion_indices(true_labels, predictions.predicted, predictions.labels)
