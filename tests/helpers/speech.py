"""A recording that covers the main endpointing cases."""

import numpy as np

from helpers.audio import load_sentence, make_silence


def make_monologue():
    """Return two sentences around a stretch of speech that exceeds the maximum segment length."""
    continuous_speech = np.tile(load_sentence(1)[1000:-2000], 6)
    return np.concatenate(
        [
            make_silence(0.31),
            load_sentence(),
            make_silence(0.8),
            continuous_speech,
            make_silence(1),
            load_sentence(1),
        ]
    )
