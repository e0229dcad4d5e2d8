"""Prosody measures on signals with known properties."""

import numpy as np
import pytest

from helpers.audio import RATE, estimate_pitch, load_sentence, synthesize_vowel
from intone.features import prosody


def measure_prosody(samples):
    return prosody.compute_measures([prosody.compute_contours(samples.astype(np.float32))])


def generate_modulation(std):
    """Return 1 s of random factors around 1 that change 160 times per second."""
    return np.repeat(np.random.default_rng(0).normal(1, std, 160), 100)


@pytest.mark.parametrize("pitch_hz", [65, 110, 180, 260, 400, 550])
def test_pitch_is_accurate_across_vocal_range(pitch_hz):
    assert estimate_pitch(synthesize_vowel(pitch_hz)) == pytest.approx(pitch_hz, rel=0.005)


@pytest.mark.slow
def test_pitch_contour_matches_librosa_yin_on_speech():
    import librosa

    samples = load_sentence()
    contours = prosody.compute_contours(samples)
    expected_hz = librosa.yin(samples, fmin=60, fmax=600, sr=RATE, frame_length=640, hop_length=160)
    ratios = (contours.pitch_hz / expected_hz[: len(contours.voiced)])[contours.voiced]
    assert contours.voiced.mean() > 0.4
    assert np.mean(np.abs(ratios - 1) < 0.05) > 0.85


@pytest.mark.parametrize("snr_db", [5, 10, 20])
def test_hnr_matches_snr_of_added_noise(snr_db):
    vowel = synthesize_vowel(160)
    noise = np.random.default_rng(0).standard_normal(RATE) * vowel.std()
    measures = measure_prosody(vowel + noise * 10 ** (-snr_db / 20))
    assert measures["hnr_db"] == pytest.approx(snr_db, abs=1)


def test_pitch_range_of_octave_glide_is_80_percent_of_octave():
    measures = measure_prosody(synthesize_vowel(np.geomspace(120, 240, RATE)))
    assert measures["pitch_range_semitones"] == pytest.approx(0.8 * 12, abs=0.3)


def test_jitter_is_higher_for_random_pitch_than_for_glide():
    glide = measure_prosody(synthesize_vowel(np.geomspace(120, 240, RATE)))
    modulated = measure_prosody(synthesize_vowel(160 * generate_modulation(0.02)))
    assert modulated["jitter_percent"] > 4 * glide["jitter_percent"]


def test_shimmer_increases_with_amplitude_modulation():
    vowel = synthesize_vowel(160)
    modulated = measure_prosody(vowel * generate_modulation(0.2))
    assert modulated["shimmer_db"] > 4 * measure_prosody(vowel)["shimmer_db"]


def test_loudness_and_teager_energy_match_closed_form_for_sine():
    measures = measure_prosody(0.1 * np.sin(2 * np.pi * 300 * np.arange(RATE) / RATE))
    assert measures["loudness_db"] == pytest.approx(10 * np.log10(0.1**2 / 2), abs=0.1)
    teager_ratio = 2 * np.sin(2 * np.pi * 300 / RATE) ** 2
    assert measures["teager_db"] == pytest.approx(10 * np.log10(teager_ratio), abs=0.2)
