"""Class priors and duration-dependent temperature."""

from dataclasses import replace

import numpy as np
import pytest

import intone
from helpers.audio import RATE, load_sentence
from intone.inference.postprocessing import LogitAdjustment, compute_probabilities
from intone.inference.priors import compute_log_priors
from intone.models import BUNDLED_MODELS, ModelConfig


def test_priors_follow_bayes_rule(recognizer):
    samples = load_sentence()[:30_000]
    uniform_priors = dict.fromkeys(recognizer.labels, 1)
    likelihoods = recognizer.predict(samples, RATE, priors=uniform_priors).scores
    posteriors = recognizer.predict(samples, RATE, priors={"Neutral": 0.7, "angry": 0}).scores

    priors = dict.fromkeys(likelihoods, 0.3 / 5) | {"neutral": 0.7, "anger": 0}
    joint = {label: likelihoods[label] * priors[label] for label in likelihoods}
    expected = {label: value / sum(joint.values()) for label, value in joint.items()}
    assert posteriors == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("seconds", [0.3, 5])
def test_priors_replace_learned_priors(seconds):
    """Logits that equal the learned prior carry no evidence, so the scores must be the priors."""
    config = ModelConfig("", "", ["joy", "neutral", "sad"], 10, prior_logits=[-1, 2, -1])
    config = replace(config, temperature=2, half_confidence_seconds=1)
    log_priors = compute_log_priors("neutral=0.8", config.labels)
    adjustment = LogitAdjustment(log_priors=tuple(log_priors.tolist()))
    scores = compute_probabilities(np.array(config.prior_logits), seconds, config, adjustment)
    assert scores == pytest.approx([0.1, 0.8, 0.1])


def test_priors_string_accepts_spaces_synonyms_and_percentages():
    log_priors = compute_log_priors(" neutral = 0.8, ANGRY=5% ", ["anger", "joy", "neutral"])
    np.testing.assert_allclose(log_priors, np.log([0.05, 0.15, 0.8]), rtol=1e-5)


@pytest.mark.parametrize(
    "priors", ["calm=0.5", "neutral", "neutral=80", "neutral=-1", "joy=nan", "joy=.1,happy=.2"]
)
def test_invalid_priors_exit_2(priors, speech_file, run_cli):
    run = run_cli("predict", speech_file, "-m", "fast", "--priors", priors)
    assert run.status == 2
    assert run.out == ""
    assert "priors" in run.err


@pytest.mark.slow
@pytest.mark.parametrize("model", BUNDLED_MODELS)
def test_confidence_decreases_for_short_segments(model):
    recognizer = intone.load(model)
    scored = recognizer.score(load_sentence(), RATE)
    segment = scored.segments[0]
    full_result = recognizer.summarise(replace(scored, segments=[segment]))
    short_segment = replace(segment, start=0, end=0.4)
    short_result = recognizer.summarise(replace(scored, segments=[short_segment]))
    assert short_result.emotion == full_result.emotion
    assert short_result.confidence < full_result.confidence - 0.1
