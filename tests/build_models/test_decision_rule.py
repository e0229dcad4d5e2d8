import numpy as np
import pytest

pytestmark = pytest.mark.slow

LABELS = ["anger", "neutral", "sadness"]
NEUTRAL_INDEX = 1
# The classifier under test favors anger and suppresses sadness.
LOGIT_ERROR = np.array([1.5, 0.0, -1.5])


def make_scored_set(targets, seed):
    from tools.build_models.decision_rule import ScoredSet

    noise = np.random.default_rng(seed).normal(size=(len(targets), len(LABELS)))
    logits = 2 * np.eye(len(LABELS))[targets] + noise + LOGIT_ERROR
    return ScoredSet(logits, targets, np.ones(len(targets)))


def fit_bias(min_neutral_fraction):
    from tools.build_models.decision_rule import fit_class_bias

    corpus = make_scored_set(np.arange(3000) % len(LABELS), seed=0)
    conversations = make_scored_set(np.full(2000, NEUTRAL_INDEX), seed=1)
    bias = fit_class_bias(
        {"acted": corpus}, conversations, conversations, LABELS, min_neutral_fraction
    )
    return bias, np.mean((conversations.logits + bias).argmax(axis=1) == NEUTRAL_INDEX)


def test_fit_class_bias_cancels_a_systematic_error():
    bias, _ = fit_bias(min_neutral_fraction=0)
    assert bias == pytest.approx(-LOGIT_ERROR, abs=0.3)


def test_fit_class_bias_meets_the_neutral_target():
    _, neutral_fraction = fit_bias(min_neutral_fraction=0.95)
    assert neutral_fraction == pytest.approx(0.95, abs=0.015)
