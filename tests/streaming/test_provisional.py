import numpy as np
import pytest

from helpers.audio import RATE
from helpers.scorers import make_sign_config, score_by_sign
from intone.inference.postprocessing import DecisionRule, classify_span
from intone.inference.scoring import SegmentScorer
from intone.models.scorers import FULL_SPAN
from intone.results import Span
from intone.streaming.provisional import RunningScore, apply_hysteresis
from intone.vad.utterance import Utterance


@pytest.mark.parametrize(("rescore_seconds", "max_scored_fraction"), [(1, 1), (3, 0.35)])
def test_running_score_follows_a_change_at_bounded_cost(rescore_seconds, max_scored_fraction):
    input_lengths = []

    def record_and_score(samples, spans=FULL_SPAN):
        input_lengths.append(len(samples))
        return score_by_sign(samples, spans)

    scorer = SegmentScorer(record_and_score, make_sign_config(window_seconds=10))
    running_score = RunningScore(rescore_seconds)
    samples = np.repeat(np.float32([1, -1]), 4 * RATE)
    predictions = []
    for end in range(RATE // 2, len(samples) + 1, RATE // 2):
        scored = running_score(Utterance.from_samples(0, samples[:end]), scorer)
        predictions.append(scored.outputs["logits"].argmax())
    assert sum(input_lengths) <= max_scored_fraction * len(samples)
    assert predictions == sorted(predictions)
    assert predictions[0] == 0
    assert predictions[-1] == 1


@pytest.mark.parametrize(
    ("previous_score", "candidate_score", "min_confidence", "expected_emotion"),
    [(0.55, 0.45, 0, "a"), (0.55, 0.3, 0, "b"), (0.65, 0.55, 0.6, "a"), (0.55, 0.9, 0.6, "a")],
)
def test_apply_hysteresis_changes_emotion_only_beyond_the_margin(
    previous_score, candidate_score, min_confidence, expected_emotion
):
    decision_rule = DecisionRule(min_confidence)

    def make_segment(score):
        return classify_span(Span(0, 1), {"a": score, "b": 1 - score}, {}, decision_rule)

    previous = make_segment(previous_score)
    candidate = make_segment(candidate_score)
    assert apply_hysteresis(candidate, previous, decision_rule).emotion == expected_emotion
