from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics as sklearn_metrics

from intone.corpora import Clip
from intone.evaluation import Predictions, evaluate_predictions
from intone.evaluation.bootstrap import compute_paired_differences
from intone.evaluation.calibration import fit_calibration
from intone.evaluation.metrics import compute_ccc, compute_pearson_correlation
from intone.models import ModelConfig

LABELS = ["a", "b", "c"]


def make_clips(targets, speakers):
    return [
        Clip("clip", Path("clip.wav"), "corpus", LABELS[target], speaker)
        for target, speaker in zip(targets, speakers, strict=True)
    ]


def make_predictions(targets, predicted_classes, speakers):
    return Predictions(make_clips(targets, speakers), LABELS, np.eye(3)[predicted_classes])


def make_config():
    return ModelConfig("", "", LABELS, 10)


def fit_temperature(logits, clips):
    speech_seconds = np.full(len(clips), np.inf)
    return fit_calibration(make_config(), logits, clips, speech_seconds).temperature


def test_scores_match_scikit_learn():
    rng = np.random.default_rng(0)
    targets = rng.choice(3, 200, p=[0.7, 0.2, 0.1])
    predicted = rng.integers(3, size=200)
    evaluation = evaluate_predictions(make_predictions(targets, predicted, "uv" * 100), "")
    expected_f1 = sklearn_metrics.f1_score(targets, predicted, average="macro")
    assert evaluation.ua == pytest.approx(
        sklearn_metrics.balanced_accuracy_score(targets, predicted)
    )
    assert evaluation.wa == pytest.approx(sklearn_metrics.accuracy_score(targets, predicted))
    assert evaluation.macro_f1 == pytest.approx(expected_f1)
    assert evaluation.confusion == sklearn_metrics.confusion_matrix(targets, predicted).tolist()
    assert evaluation.groups["speaker"]["u"]["wa"] == np.mean(targets[::2] == predicted[::2])
    assert "fewer than 5" in evaluation.interval_caveat


def test_scores_count_no_speech_as_error():
    predictions = make_predictions([0, 0, 1, 1], [0, 0, 1, 1], "uvuv")
    predictions.scores[0] = np.nan
    evaluation = evaluate_predictions(predictions, "")
    assert evaluation.ua == 0.75
    assert evaluation.wa == 0.75
    assert evaluation.no_speech == [1, 0, 0]


def test_bootstrap_resamples_speakers_not_clips():
    targets = np.arange(600) % 3
    speaker_indices = np.repeat(np.arange(6), 100)
    predicted = np.where(speaker_indices < 3, targets, (targets + 1) % 3)
    speakers = [f"s{index}" for index in speaker_indices]
    by_speaker = evaluate_predictions(make_predictions(targets, predicted, speakers), "")
    by_clip = evaluate_predictions(make_predictions(targets, predicted, [None] * 600), "")
    binomial_width = 2 * 1.96 * 0.5 / 600**0.5
    assert np.ptp(by_speaker.intervals["wa"]) > 0.6
    assert np.ptp(by_clip.intervals["wa"]) == pytest.approx(binomial_width, abs=0.01)
    assert by_speaker.interval_caveat is None
    assert "unknown" in by_clip.interval_caveat


def test_paired_bootstrap_detects_small_difference_despite_speaker_variance():
    targets = np.arange(600) % 3
    index_within_speaker = np.tile(np.arange(100), 6)
    speakers = np.repeat(list("uvwxyz"), 100)
    correct_counts = np.repeat([10, 25, 40, 60, 75, 90], 100)

    def make_system(extra_correct_count):
        is_correct = index_within_speaker < correct_counts + extra_correct_count
        return make_predictions(targets, np.where(is_correct, targets, (targets + 1) % 3), speakers)

    baseline = make_system(0)
    difference = compute_paired_differences(make_system(5), baseline)["wa"]
    assert difference["interval"] == pytest.approx([0.05, 0.05])
    assert difference["verdict"] == "better"
    assert difference["error_improvement"] == pytest.approx(1 - 0.45 / 0.5)
    assert compute_paired_differences(baseline, baseline)["ua"]["verdict"] == "within noise"


def test_ccc_penalizes_bias_and_scale():
    values = np.array([1.0, 2, 3, 4])
    assert compute_ccc(values, values) == 1
    assert compute_ccc(values, values + 1) == pytest.approx(2.5 / 3.5)
    assert compute_ccc(values, 2 * values - 2.5) == pytest.approx(0.8)
    assert compute_ccc(values, 5 - values) == -1


def test_pearson_correlation_matches_numpy():
    true_values, noise = np.random.default_rng(0).normal(size=(2, 50))
    predicted_values = 3 * true_values + noise + 7
    expected = np.corrcoef(true_values, predicted_values)[0, 1]
    assert compute_pearson_correlation(true_values, predicted_values) == pytest.approx(expected)


@pytest.mark.slow
def test_calibration_recovers_priors_with_duration_dependent_temperature():
    rng = np.random.default_rng(0)
    true_logits = rng.normal(0, 2, (6000, 3))
    speech_seconds = rng.uniform(0.2, 4, 6000)
    probabilities = softmax(true_logits / (1 + 1 / speech_seconds[:, None]), axis=1)
    clips = make_clips([rng.choice(3, p=row) for row in probabilities], "u" * 6000)
    config = fit_calibration(
        make_config(),
        2 * true_logits + [3, 0, 0],
        clips,
        speech_seconds,
        reweighted_labels=LABELS[:1],
        half_confidence_seconds=1,
    )
    assert config.temperature == pytest.approx(2, rel=0.08)
    assert config.prior_logits == pytest.approx([2, -1, -1], abs=0.2)


@pytest.mark.slow
def test_calibration_recovers_temperature():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (4000, 3))
    probabilities = softmax(logits, axis=1)
    clips = make_clips([rng.choice(3, p=row) for row in probabilities], "u" * 4000)
    evaluation = evaluate_predictions(Predictions(clips, LABELS, probabilities), "")
    assert fit_temperature(3 * logits, clips) == pytest.approx(3, rel=0.06)
    assert evaluation.calibration_error < 0.03


def test_calibration_limits_confidence_for_small_separable_set():
    temperature = fit_temperature(np.eye(3), make_clips([0, 1, 2], "uuu"))
    assert softmax(np.eye(3)[0] / temperature)[0] < 0.8
