"""Widen speaker-bootstrap intervals by the variance between training seeds.

A bootstrap over two or three seeds would be far too narrow, so the seeds contribute a Student's t
interval. The two sources of variance are independent, so the margins add in quadrature.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import stats

from intone.evaluation.bootstrap import PairedDifference, classify_difference
from intone.evaluation.results import Evaluation

PointScores = Mapping[str, float]  # metric name -> score


def widen_score_intervals(evaluation: Evaluation, seed_scores: Sequence[PointScores]) -> Evaluation:
    """Return `evaluation` with intervals that include the variance between seeds.

    Args:
        evaluation: The evaluation of the pooled predictions of all seeds.
        seed_scores: The scores of each seed.
    """
    intervals = {}
    for metric, interval in evaluation.intervals.items():
        seed_values = [scores[metric] for scores in seed_scores]
        widened = _widen_interval(getattr(evaluation, metric), interval, seed_values)
        intervals[metric] = np.clip(widened, 0, 1).tolist()
    return replace(evaluation, intervals=intervals)


def widen_difference_intervals(
    differences: Mapping[str, PairedDifference],
    system_seed_scores: Sequence[PointScores],
    baseline_seed_scores: Sequence[PointScores],
) -> dict[str, PairedDifference]:
    """Return `differences` with intervals and verdicts that include the variance between seeds.

    A seed gives both systems the same splits, so their scores are paired by seed.

    Args:
        differences: The paired differences of the pooled predictions, by metric.
        system_seed_scores: The system's scores for each seed.
        baseline_seed_scores: The baseline's scores for the same seeds.
    """
    widened_differences = {}
    for metric, paired in differences.items():
        seed_differences = [
            system[metric] - baseline[metric]
            for system, baseline in zip(system_seed_scores, baseline_seed_scores, strict=True)
        ]
        assert paired["interval"] is not None  # Verdicts are withheld after widening.
        widened = _widen_interval(paired["difference"], paired["interval"], seed_differences)
        interval = np.clip(widened, -1, 1).tolist()
        widened_differences[metric] = paired | {
            "interval": interval,
            "verdict": classify_difference(interval),
        }
    return widened_differences


def _widen_interval(
    estimate: float, interval: Sequence[float], seed_values: Sequence[float]
) -> Sequence[float]:
    if len(seed_values) < 2:
        return interval
    lower, upper = interval
    seed_margin = stats.t.ppf(0.975, len(seed_values) - 1) * stats.sem(seed_values)
    return [
        estimate - math.hypot(estimate - lower, seed_margin),
        estimate + math.hypot(upper - estimate, seed_margin),
    ]
