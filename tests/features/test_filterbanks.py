"""Feature sets, compared with reference implementations."""

import numpy as np
import pytest

from helpers.audio import RATE, load_sentence
from intone.features import FEATURE_SETS, filterbanks

SAMPLE_COUNTS = [800, 7_777, 16_000, 30_001]


@pytest.mark.slow
@pytest.mark.parametrize("sample_count", SAMPLE_COUNTS)
def test_aromi_log_mel_matches_librosa(sample_count):
    import librosa

    samples = load_sentence()[:sample_count]
    emphasized = librosa.effects.preemphasis(samples.astype(float) * 32768, coef=0.97, zi=0)
    mel = librosa.feature.melspectrogram(
        y=emphasized,
        sr=RATE,
        n_fft=512,
        win_length=400,
        hop_length=160,
        center=False,
        window="hamming",
        power=1,
        n_mels=80,
        norm=None,
    )
    log_mel = np.log(np.maximum(1, mel)).T
    expected = log_mel - log_mel.mean(axis=0)
    np.testing.assert_allclose(filterbanks.compute_aromi_log_mel(samples), expected, atol=2e-3)


@pytest.mark.parametrize("sample_count", [300, 736, 1104, *SAMPLE_COUNTS])
def test_lfbe_matches_python_speech_features(sample_count):
    import python_speech_features

    samples = load_sentence()[:sample_count]
    expected = python_speech_features.logfbank(samples, RATE, 0.046, 0.023, nfilt=64, nfft=1024)
    np.testing.assert_allclose(filterbanks.compute_lfbe(samples), expected, atol=2e-3)


def test_lfbe_has_published_shape_for_six_seconds():
    assert FEATURE_SETS["lfbe"](np.resize(load_sentence(), 6 * RATE)).shape == (260, 64)


@pytest.mark.slow
@pytest.mark.parametrize("band_count", [80, 128])
@pytest.mark.parametrize("sample_count", SAMPLE_COUNTS)
def test_whisper_log_mel_matches_transformers(sample_count, band_count):
    from transformers import WhisperFeatureExtractor

    samples = load_sentence()[:sample_count]
    batch = WhisperFeatureExtractor(band_count)(samples, sampling_rate=RATE, padding=False)
    actual = filterbanks.compute_whisper_log_mel(samples, band_count)
    np.testing.assert_allclose(actual, batch.input_features[0].T, atol=1e-3)


@pytest.mark.parametrize("name", FEATURE_SETS)
def test_feature_set_has_declared_shape_and_level_dependence(name):
    feature_set = FEATURE_SETS[name]
    features = feature_set(load_sentence())
    assert features.shape[1] == feature_set.band_count
    assert features.dtype == np.float32
    expected = features if feature_set.normalizes_level else features / 64
    np.testing.assert_allclose(feature_set(load_sentence() / 64), expected, atol=1e-3)


@pytest.mark.parametrize("name", FEATURE_SETS)
def test_feature_set_accepts_input_shorter_than_one_frame(name):
    for samples in (np.zeros(1, np.float32), load_sentence()[:100]):
        features = FEATURE_SETS[name](samples)
        assert len(features) >= 1
        assert np.isfinite(features).all()
