import numpy as np
import pytest

from helpers.audio import RATE
from helpers.scorers import make_sign_config, score_by_sign
from intone.inference.scoring import SegmentScorer
from intone.vad.utterance import Utterance


@pytest.mark.parametrize(
    ("run_durations", "window_seconds", "expected_starts"),
    [
        ([5], 10, [0]),
        ([2, 3], 10, [0, 2]),
        ([2, 3], 2, [0, 2]),
        ([2.5, 2, 3], 10, [0, 2.5, 4.5]),
        ([2.5, 0.25, 3], 10, [0]),
    ],
)
def test_segment_scorer_splits_only_at_sustained_changes(
    run_durations, window_seconds, expected_starts
):
    runs = [
        (-1) ** index * np.hanning(round(seconds * RATE)) ** 0.2
        for index, seconds in enumerate(run_durations)
    ]
    samples = np.concatenate(runs).astype(np.float32)
    samples *= np.random.default_rng(0).random(len(samples), np.float32)
    scorer = SegmentScorer(score_by_sign, make_sign_config(window_seconds))
    segments = scorer(Utterance.from_samples(0, samples))
    assert [segment.start for segment in segments] == pytest.approx(expected_starts, abs=0.1)
    predictions = [segment.outputs["logits"].argmax() for segment in segments]
    assert predictions == [0, 1, 0][: len(expected_starts)]
