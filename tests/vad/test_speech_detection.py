"""The bundled VAD rejects non-speech and accepts degraded speech."""

import numpy as np
import pytest

from helpers.audio import RATE, load_sentence
from intone.augmentation import effects
from intone.vad.segmenter import find_utterances
from tools.build_models.vad import synthetic_sounds


def generate_silence(sample_count, _rng):
    return np.zeros(sample_count)


def generate_dc_offset(sample_count, _rng):
    return np.ones(sample_count)


def add_colored_noise(samples, rng):
    return effects.add_noise(samples, effects.generate_colored_noise(RATE, rng), 5, rng)


DEGRADATIONS = {
    "whispered": synthetic_sounds.convert_to_whisper,
    "reverberant": effects.add_reverb,
    "telephone": lambda samples, _: effects.simulate_telephone(samples),
    "clipped": lambda samples, _: np.clip(8 * samples, -0.5, 0.5),
    "short": lambda samples, _: samples[2_000:10_000],
    "noisy": add_colored_noise,
}


@pytest.mark.parametrize(
    "generate", [*synthetic_sounds.GENERATORS, generate_silence, generate_dc_offset]
)
def test_predict_gives_no_emotion_for_non_speech(generate, recognizer):
    for seed in range(3):
        result = recognizer.predict(generate(3 * RATE, np.random.default_rng(seed)), RATE)
        assert result.emotion is None
        assert result.confidence is None
        assert result.scores == {}
        assert result.segments == []


@pytest.mark.parametrize("degradation", DEGRADATIONS)
def test_predict_detects_degraded_speech(degradation, recognizer):
    samples = DEGRADATIONS[degradation](load_sentence(), np.random.default_rng(0))
    assert recognizer.predict(samples, RATE).emotion


def test_find_utterances_splits_continuous_speech_without_loss():
    samples = np.tile(load_sentence()[1500:-2500], 12)
    utterances = find_utterances(samples)
    assert all(1 <= utterance.duration <= 8.2 for utterance in utterances[:-1])
    sample_count = sum(len(utterance.samples) for utterance in utterances)
    assert sample_count == pytest.approx(len(samples), abs=0.2 * RATE)
