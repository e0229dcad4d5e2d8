import numpy as np
import pytest

from helpers.audio import RATE, estimate_pitch, load_sentence, synthesize_vowel
from intone.augmentation import effects, voice
from intone.augmentation.codecs import CODECS, transcode


def compute_spectral_centroid(samples):
    power = np.abs(np.fft.rfft(samples)) ** 2
    return np.average(np.fft.rfftfreq(len(samples), 1 / RATE), weights=power)


@pytest.mark.parametrize("semitones", [-4, 3])
def test_shift_pitch_changes_pitch_and_preserves_length(semitones):
    shifted = voice.shift_pitch(synthesize_vowel(150), semitones)
    assert len(shifted) == RATE
    assert estimate_pitch(shifted) == pytest.approx(150 * 2 ** (semitones / 12), rel=0.02)


@pytest.mark.parametrize("factor", [0.85, 1.15])
def test_shift_formants_scales_centroid_and_preserves_pitch(factor):
    vowel = synthesize_vowel(110)
    shifted = voice.shift_formants(vowel, factor)
    assert estimate_pitch(shifted) == pytest.approx(110, rel=0.01)
    centroid_ratio = compute_spectral_centroid(shifted) / compute_spectral_centroid(vowel)
    assert centroid_ratio == pytest.approx(factor, abs=0.07)


@pytest.mark.parametrize("codec_name", CODECS)
def test_transcode_changes_samples_and_preserves_pitch(codec_name):
    vowel = synthesize_vowel(200)
    decoded = transcode(vowel, codec_name)
    assert len(decoded) == pytest.approx(RATE, abs=0.1 * RATE)
    assert estimate_pitch(decoded) == pytest.approx(200, rel=0.01)
    assert np.abs(decoded[:15_000] - vowel[:15_000]).max() > 1e-3


@pytest.mark.parametrize("seed", range(5))
def test_add_noise_reaches_snr_with_mostly_silent_noise(seed):
    speech = load_sentence()
    noise = np.concatenate([synthesize_vowel(500)[:2000], np.zeros(10 * RATE, np.float32)])
    added_noise = effects.add_noise(speech, noise, 10, np.random.default_rng(seed)) - speech
    assert 20 * np.log10(speech.std() / added_noise.std()) == pytest.approx(10, abs=0.01)
