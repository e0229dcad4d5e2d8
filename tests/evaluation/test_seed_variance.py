import numpy as np
import pytest

from intone.evaluation import Evaluation
from intone.evaluation.seed_variance import widen_difference_intervals, widen_score_intervals


def to_seed_scores(ua_values):
    return [{"ua": ua} for ua in ua_values]


def compute_widened_interval(ua_values, speaker_margin):
    ua = np.mean(ua_values)
    intervals = {"ua": [ua - speaker_margin, ua + speaker_margin]}
    evaluation = Evaluation("", clips=100, speakers=10, ua=ua, intervals=intervals)
    return widen_score_intervals(evaluation, to_seed_scores(ua_values)).intervals["ua"]


@pytest.mark.parametrize("ua_values", [[0.5], [0.5, 0.5, 0.5]])
def test_score_interval_is_unchanged_without_seed_variance(ua_values):
    assert compute_widened_interval(ua_values, 0.1) == pytest.approx([0.4, 0.6])


@pytest.mark.slow
def test_score_interval_has_nominal_coverage_with_three_seeds():
    rng = np.random.default_rng(0)
    is_covered = []
    for _ in range(1000):
        speaker_error = rng.normal(0, 0.01)
        seed_errors = rng.normal(0, 0.04, 3)
        lower, upper = compute_widened_interval(0.5 + speaker_error + seed_errors, 1.96 * 0.01)
        is_covered.append(lower < 0.5 < upper)
    assert 0.93 < np.mean(is_covered) < 0.985


@pytest.mark.parametrize(
    ("system_ua_values", "expected_verdict"),
    [([0.75, 0.55, 0.65], "better"), ([0.6, 0.7, 0.65], "within noise")],
)
def test_difference_verdict_requires_consistency_across_seeds(system_ua_values, expected_verdict):
    pooled = {"ua": {"difference": 0.05, "interval": [0.04, 0.06], "verdict": "better"}}
    differences = widen_difference_intervals(
        pooled, to_seed_scores(system_ua_values), to_seed_scores([0.7, 0.5, 0.6])
    )
    assert differences["ua"]["verdict"] == expected_verdict
