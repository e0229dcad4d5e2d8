import numpy as np
import pytest

from helpers.audio import load_sentence
from intone.features import FEATURE_SETS
from intone.models.scorers import split_into_windows

pytestmark = pytest.mark.slow


def test_frozen_encoder_batched_equals_unbatched(encoder_directory):
    import torch

    from helpers.networks import build_small_network
    from intone.training.data.frozen_encoder import FrozenEncoder

    encoder = build_small_network("whisper", "mean", encoder_directory).encoder
    encoder.requires_grad_(False)
    window_seconds = 2
    clips = [np.resize(load_sentence(), length) for length in (9_000, 50_000, 400, 21_000)]
    batched_outputs = FrozenEncoder(encoder, window_seconds)(clips)
    for clip, actual in zip(clips, batched_outputs, strict=True):
        window_outputs = []
        for window in split_into_windows(clip, window_seconds):
            features = torch.from_numpy(FEATURE_SETS["whisper-80"](window))
            hidden, _ = encoder(features[None], None)
            window_outputs.append(hidden[0])
        np.testing.assert_allclose(actual, torch.cat(window_outputs), atol=0.1)
