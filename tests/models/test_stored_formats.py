"""Models and profiles that released versions wrote must give the same scores in every release."""

import json

import numpy as np
import pytest

import intone
from helpers.stored import STORED_DIRECTORY
from intone.models.provenance import read_training_hashes


def synthesize_chirp():
    times = np.arange(16_000) / 16_000
    return np.sin(2000 * times**2) * np.sin(9 * times) + 0.05 * np.sin(3e6 * times**2)


def score_chirp(model_path, repeat_count=1, **options):
    recognizer = intone.load(STORED_DIRECTORY / model_path)
    stream = recognizer.stream(16_000, detect_speech=False, **options)
    return list(stream.run([synthesize_chirp()] * repeat_count))[-1].scores


def read_expected_scores(version, name):
    scores = json.loads((STORED_DIRECTORY / version / "expected.json").read_text())[name]
    return pytest.approx(scores, abs=1e-3)


@pytest.mark.parametrize("name", ["aromi", "nediyanchath", "default", "gmm", "ivector-plda"])
def test_version_1_model_gives_the_recorded_scores(name):
    assert score_chirp(f"v1/{name}") == read_expected_scores("v1", name)


def test_version_2_model_gives_the_recorded_scores():
    assert score_chirp("v2/default") == read_expected_scores("v2", "plain")


def test_version_1_profile_gives_the_recorded_scores():
    scores = score_chirp("v2/default", speaker=STORED_DIRECTORY / "v1/synthetic.profile")
    assert scores == read_expected_scores("v2", "adapted")


def test_version_3_model_gives_the_recorded_scores():
    assert score_chirp("v3/default") == read_expected_scores("v3", "plain")
    assert score_chirp("v3/default", priors="neutral=0.8") == read_expected_scores("v3", "priors")


def test_version_3_adapted_model_gives_the_recorded_scores():
    assert score_chirp("v3/adapted") == read_expected_scores("v3", "adapted")


def test_version_4_model_gives_the_recorded_scores():
    # After 45 s, the speaker baseline is active.
    assert score_chirp("v4/default", 45) == read_expected_scores("v4", "baseline")
    uncorrected_scores = score_chirp("v4/default", 45, speaker_baseline=False)
    assert uncorrected_scores == read_expected_scores("v4", "plain")


def test_stored_models_have_readable_training_hashes():
    config_paths = list(STORED_DIRECTORY.glob("*/*/model.json"))
    assert len(config_paths) >= 8
    for config_path in config_paths:
        assert read_training_hashes(config_path.parent)


def test_version_5_converted_and_adapted_model_gives_the_recorded_scores():
    assert score_chirp("v5/adapted") == read_expected_scores("v5", "adapted")
    assert intone.load(STORED_DIRECTORY / "v5/adapted").config.non_commercial
