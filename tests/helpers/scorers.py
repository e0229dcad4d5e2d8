"""A fake Scorer whose outputs a test controls through the sign of the samples."""

import numpy as np

from intone.models import ModelConfig
from intone.models.scorers import FULL_SPAN


def score_by_sign(samples, spans=FULL_SPAN):
    """Predict class 0 for positive samples and class 1 for negative samples."""
    boundaries = np.round(spans * len(samples)).astype(int)
    means = np.array([np.sign(samples[start:end]).mean() for start, end in boundaries])
    return {"logits": 3 * np.stack([means, -means], axis=1)}


def make_sign_config(window_seconds):
    return ModelConfig(
        scorer="", features="", labels=["positive", "negative"], window_seconds=window_seconds
    )
