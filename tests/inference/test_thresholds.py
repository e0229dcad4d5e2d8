"""Per-class decision thresholds."""

import pickle

import numpy as np
import pytest

import intone
from helpers.audio import RATE, load_sentence
from intone.inference.postprocessing import DecisionRule
from intone.inference.priors import resolve_thresholds

SCORES = {"anger": 0.3, "joy": 0.2, "neutral": 0.5}


@pytest.mark.parametrize(
    ("min_confidence", "thresholds", "expected"),
    [
        (0, {"anger": 0.3}, "anger"),
        (0, {"anger": 0.31}, "neutral"),
        (0, {"joy": 0.1, "anger": 0.3}, "anger"),
        (0, {"neutral": 0.6}, None),
        (0.9, {"anger": 0.3}, "anger"),
        (0.9, {"anger": 0.31}, None),
    ],
)
def test_decision_rule_selects_expected_class(min_confidence, thresholds, expected):
    assert DecisionRule(min_confidence, thresholds).select_emotion(SCORES) == expected


def test_single_threshold_is_one_versus_rest_decision():
    generator = np.random.default_rng(0)
    for probabilities in generator.dirichlet([1, 1, 1], 200):
        scores = dict(zip(SCORES, probabilities, strict=True))
        min_confidence, threshold = generator.random(2)
        emotion = DecisionRule(min_confidence, {"anger": threshold}).select_emotion(scores)
        assert (emotion == "anger") == (scores["anger"] >= threshold)


@pytest.mark.parametrize(
    "value", ["anger", "anger=2", "anger=nan", "rage=0.1", "anger=0.1,angry=0.2", 0.5, {"joy": "1"}]
)
def test_resolve_thresholds_rejects_invalid_value(value):
    with pytest.raises(intone.UsageError, match="threshold"):
        resolve_thresholds(value, list(SCORES))


def test_threshold_applies_in_every_interface(speech_file, run_cli):
    recognizer = intone.load("fast")
    plain = recognizer.predict(speech_file)
    result = recognizer.predict(speech_file, threshold={"happy": 0})
    assert plain.emotion != "joy"
    assert {item.emotion for item in (result, *result.segments)} == {"joy"}
    assert (result.scores, result.confidence) == (plain.scores, plain.scores["joy"])

    assert list(recognizer.predict_all(speech_file, threshold="joy=0")) == [result]
    restored = pickle.loads(pickle.dumps(recognizer.adapted(threshold="joy=0%")))
    assert restored.predict(speech_file) == result
    run = run_cli("predict", speech_file, "-m", "fast", "--threshold=joy=0", "-f", "jsonl")
    assert run.records == [result.to_dict()]
    events = recognizer.stream(RATE, threshold={"joy": 0}).run([load_sentence()])
    assert {event.emotion for event in events} == {"joy"}
