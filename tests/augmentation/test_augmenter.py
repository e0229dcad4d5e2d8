from dataclasses import fields, replace

import numpy as np
import pytest

import intone
from helpers.audio import RATE, load_sentence
from intone.augmentation.augmenter import AugmentationSettings, Augmenter
from intone.corpora import load_corpus
from intone.features import FEATURE_SETS
from intone.training.data.features import ClipInputs
from intone.training.recipe_loading import load_recipe

ALL_TRANSFORMS = AugmentationSettings(
    **{field.name: 1.0 for field in fields(AugmentationSettings) if field.name.endswith("_chance")}
)


@pytest.mark.parametrize("sample_count", [1, 100, 700, 9000])
@pytest.mark.parametrize("gain", [0, 1])
def test_augmenter_accepts_short_and_silent_clips(sample_count, gain):
    samples = gain * load_sentence()[3000 : 3000 + sample_count]
    augmented = Augmenter(ALL_TRANSFORMS)(samples, np.random.default_rng(sample_count))
    assert augmented.dtype == np.float32
    assert np.isfinite(FEATURE_SETS["whisper-80+prosody"](augmented)).all()


def test_resolve_for_corpus_enables_speaker_perturbation_for_small_corpus():
    defaults = load_recipe().augmentation
    assert defaults.resolve_for_corpus(500).is_enabled
    assert not defaults.resolve_for_corpus(5000).is_enabled


def test_resolve_for_corpus_preserves_configured_probabilities():
    settings = replace(load_recipe().augmentation, noise_chance=0.5, speed_chance=0.1)
    expected = replace(settings, pitch_chance=0.7, formant_chance=0.7)
    assert settings.resolve_for_corpus(500) == expected
    assert settings.resolve_for_corpus(5000) == settings


@pytest.mark.slow
def test_augmented_copies_are_distinct_and_deterministic(toy_table):
    recipe = load_recipe("gmm", {"augmentation.noise_chance": 1, "augmentation.copies": 2})
    clip = load_corpus(toy_table).clips[0]
    inputs = ClipInputs("mfcc", recipe, trim=False)
    copies = [inputs.load_audio(clip, index).tobytes() for index in range(inputs.copy_count)]
    assert len(set(copies)) == 3
    assert inputs.load_audio(clip, 2).tobytes() == copies[2]


@pytest.mark.slow
def test_baseline_training_uses_augmented_copies(toy_table, tmp_path):
    def train_and_embed(noise_chance):
        settings = {
            "baseline.components": 8,
            "augmentation.noise_chance": noise_chance,
            "augmentation.noise_snr_db": 10,
        }
        model_directory = tmp_path / str(noise_chance)
        intone.train(toy_table, model_directory, recipe="gmm", settings=settings, folds=1)
        return intone.load(model_directory).embed(load_sentence(), RATE)

    assert not np.allclose(train_and_embed(noise_chance=0), train_and_embed(noise_chance=1))
