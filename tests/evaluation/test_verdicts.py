from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from intone.corpora import Clip
from intone.evaluation import Predictions, evaluate_predictions
from intone.evaluation.overlap import assess_training_overlap
from intone.evaluation.verdicts import find_verdict_caveat
from intone.models import ModelConfig, find_model


def make_clips(speakers):
    return [
        Clip(str(index), Path("a.wav"), "corpus", "ab"[index % 2], speaker)
        for index, speaker in enumerate(speakers)
    ]


@pytest.mark.parametrize(
    ("speakers", "overlapping_names", "expected_caveat"),
    [
        ("uvwxy", [], None),
        ([None] * 5, [], None),
        ("uvwxx", [], "fewer than 5 test speakers"),
        ([None] * 2, [], "fewer than 5 test speakers"),
        ("uvwxy", ["a", "b"], "test speakers are in the training data of a and b"),
    ],
)
def test_verdict_requires_enough_unseen_speakers(speakers, overlapping_names, expected_caveat):
    assert find_verdict_caveat(make_clips(speakers), overlapping_names) == expected_caveat


def test_interval_of_one_speaker_has_nonzero_width():
    predictions = Predictions(make_clips("u" * 20), ["a", "b"], np.eye(2)[[0, 1, 0, 0] * 5])
    evaluation = evaluate_predictions(predictions, "")
    assert np.ptp(evaluation.intervals["wa"]) > 0.2
    assert "that speaker only" in evaluation.interval_caveat


def test_converted_model_is_never_called_speaker_independent():
    directory = find_model("fast")
    config = replace(ModelConfig.read(directory), training_data=[])
    digests = {Clip("a", Path("a.wav"), "emodb", "anger", "unseen"): 1}
    assert assess_training_overlap(digests, directory, config).speaker_overlap.name == "INDEPENDENT"
    overlap = assess_training_overlap(
        digests, directory, replace(config, source={"checkpoint": "x"})
    )
    assert overlap.speaker_overlap.name == "UNVERIFIED"
    assert overlap.is_detected is None
    assert "training data of x is unknown" in overlap.notes[0]
