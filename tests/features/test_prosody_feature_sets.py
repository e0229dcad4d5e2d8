import numpy as np
import pytest

from helpers.audio import load_sentence, synthesize_vowel
from intone.features import FEATURE_SETS, PROSODY_SUFFIX


@pytest.mark.parametrize("sample_count", [1, 400, 737, 16_001])
@pytest.mark.parametrize("name", ["aromi", "lfbe"])
def test_prosody_feature_set_extends_its_base_at_any_length(name, sample_count):
    samples = load_sentence()[4_000 : 4_000 + sample_count]
    feature_set = FEATURE_SETS[name + PROSODY_SUFFIX]
    features = feature_set(samples)
    bands = FEATURE_SETS[name](samples)
    assert features.shape == (len(bands), feature_set.band_count)
    assert features.dtype == np.float32
    assert np.isfinite(features).all()
    np.testing.assert_array_equal(features[:, : bands.shape[1]], bands)


@pytest.mark.parametrize("name", ["aromi", "lfbe"])
def test_prosody_feature_set_aligns_pitch_with_its_frames(name):
    samples = np.concatenate([synthesize_vowel(160), synthesize_vowel(160), synthesize_vowel(230)])
    feature_set = FEATURE_SETS[name + PROSODY_SUFFIX]
    pitch = feature_set(samples)[:, FEATURE_SETS[name].band_count + 1]  # 0 at 200 Hz
    change_seconds = np.argmax(pitch > 0) / feature_set.frame_rate
    assert change_seconds == pytest.approx(2, abs=0.04)
