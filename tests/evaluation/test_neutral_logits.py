"""The mean neutral logits that calibration stores for speaker profiles."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

from intone.corpora import Clip
from intone.evaluation.calibration import fit_calibration
from intone.models import ModelConfig


def test_cross_corpus_calibration_excludes_confusions_from_neutral_logits():
    config = ModelConfig("onnx", "aromi", ["joy", "neutral", "sad"], 10)
    clips = [Clip(label, Path(f"{label}.wav"), "corpus", label) for label in config.labels]
    logits = np.array([[3, 0, 0], [0, 1, 2], [0, 0, 3.5]])  # neutral is confused with sad
    calibrate = partial(fit_calibration, config, logits, clips, np.ones(3))
    assert calibrate().neutral_logits == [-1, 0, 1]
    expected = 6.5 / 3 * np.array([-1, 2, -1]) / 3
    assert calibrate(cross_corpus=True).neutral_logits == pytest.approx(expected, abs=1e-4)
