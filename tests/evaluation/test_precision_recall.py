from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from intone.corpora import Clip
from intone.evaluation import Predictions, evaluate_predictions
from intone.evaluation.precision_recall import compute_threshold_tables
from intone.reports.tables import build_confusion_table

LABELS = ["anger", "joy", "neutral"]


@pytest.fixture(scope="module")
def predictions():
    """Scores with ties, and one clip with no speech."""
    rng = np.random.default_rng(0)
    scores = rng.multinomial(20, [0.3, 0.2, 0.5], 90) / 20
    clips = [
        Clip(str(index), Path("a.wav"), "corpus", rng.choice(LABELS, p=row), str(index % 6))
        for index, row in enumerate(scores)
    ]
    scores[0] = np.nan
    return Predictions(clips, LABELS, scores)


@pytest.mark.parametrize("label", LABELS)
def test_threshold_table_equals_evaluation_with_that_threshold(label, predictions):
    for row in compute_threshold_tables(predictions)[label]["thresholds"][3::6]:
        thresholded = replace(predictions, thresholds={label: row["threshold"]})
        scores = evaluate_predictions(thresholded, "").per_class[label]
        assert thresholded.predicted.count(label) == row["detections"]
        assert (row["precision"] is None) == (row["detections"] == 0)
        for metric in ("precision", "recall", "f1"):
            assert scores[metric] == pytest.approx(row[metric] or 0)


@pytest.mark.slow
def test_average_precision_matches_scikit_learn(predictions):
    from sklearn.metrics import average_precision_score

    clips = predictions.clips[1:]
    scores = predictions.scores[1:]
    expected = average_precision_score([clip.label == "anger" for clip in clips], scores[:, 0])
    tables = compute_threshold_tables(Predictions(clips, LABELS, scores))
    assert tables["anger"]["average_precision"] == pytest.approx(expected)


def test_threshold_tables_need_positive_and_negative_clips(predictions):
    clips = [replace(clip, label="anger") for clip in predictions.clips]
    assert compute_threshold_tables(replace(predictions, clips=clips)) == {}


def test_abstentions_are_errors_apart_from_no_speech(predictions):
    baseline = evaluate_predictions(predictions, "")
    evaluation = evaluate_predictions(replace(predictions, thresholds={"neutral": 1.0}), "")
    assert sum(evaluation.unsure) == predictions.top_labels.count("neutral")
    assert evaluation.no_speech == baseline.no_speech
    assert evaluation.calibration_error == baseline.calibration_error
    assert evaluation.wa == np.trace(evaluation.confusion) / 90
    assert build_confusion_table(evaluation)[0][-2:] == ["unsure", "no speech"]
