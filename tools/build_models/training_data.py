"""The training clips and the recipe of the bundled models."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from benchmarks.common.data import READ_SPEECH, TRAINING_NOISE, DataDirectory
from intone.corpora import Clip, Corpus
from intone.training.data.unlabeled import segment_unlabeled_speech
from intone.training.recipe import Recipe
from intone.training.recipe_loading import load_recipe

RATING_NAMES = ("arousal", "valence")
# (arousal, valence) of each emotion: this project's own estimates from the circumplex model.
RATINGS_BY_EMOTION = {
    "anger": (0.7, -0.7),
    "disgust": (0.1, -0.7),
    "fear": (0.5, -0.6),
    "joy": (0.5, 0.8),
    "neutral": (0.0, 0.0),
    "sadness": (-0.6, -0.6),
    "surprise": (0.6, 0.2),
}
# Arousal offset per standard deviation of CREMA-D's rated intensity, within one emotion.
_AROUSAL_PER_INTENSITY_STD = 0.2
# More than the recipe takes from other sources: Common Voice has most of the speakers.
_COMMON_VOICE_CLIP_COUNT = 4000
# These are not in bundled.toml, because a change there would invalidate users' stored runs.
_RECIPE_OVERRIDES = {
    "training.step_stride": 3,
    "ordinary.covariance_weight": 1,
    "ordinary.offset_scale": 0.7,
}


def load_bundled_recipe(data: DataDirectory, overrides: dict | None = None) -> Recipe:
    """Return the recipe "bundled" with the training noise of `data`, and `overrides` applied."""
    noise_settings = {
        "augmentation.noise_folder": data.noise_directory,
        "augmentation.noise_files": TRAINING_NOISE,
    }
    return load_recipe("bundled", _RECIPE_OVERRIDES | noise_settings | (overrides or {}))


def build_training_corpus(
    data: DataDirectory, corpus_names: Sequence[str], labels: tuple[str, ...]
) -> Corpus:
    """Return the non-test acted clips and the segments of read speech, with rating targets."""
    acted = data.load_corpora(*corpus_names, labels=labels)
    read_speech = segment_unlabeled_speech(
        data.load_unlabeled_speech(*READ_SPEECH), load_bundled_recipe(data), labels
    )
    common_voice = segment_unlabeled_speech(
        data.load_common_voice(held_out=False),
        load_bundled_recipe(data, {"ordinary.max_clips": _COMMON_VOICE_CLIP_COUNT}),
        labels,
    )
    clips = [clip for clip in acted.clips if not data.is_test_clip(clip)]
    clips += [*read_speech.clips, *common_voice.clips]
    sources = [*acted.sources, *read_speech.sources, *common_voice.sources]
    return Corpus(add_rating_targets(clips), sources, ratings=RATING_NAMES)


def add_rating_targets(clips: Sequence[Clip]) -> list[Clip]:
    """Return `clips` with their emotion's ratings, and arousal offset by the rated intensity."""
    rated_clips = {}
    for label in {str(clip.label) for clip in clips}:
        label_clips = [clip for clip in clips if clip.label == label]
        intensities = np.array([clip.get_number("intensity") for clip in label_clips])
        if label == "neutral" or np.isnan(intensities).all():
            z_scores = np.zeros(len(label_clips))
        else:
            z_scores = (intensities - np.nanmean(intensities)) / np.nanstd(intensities)
        arousal_offsets = _AROUSAL_PER_INTENSITY_STD * np.nan_to_num(z_scores)
        arousal, valence = RATINGS_BY_EMOTION[label]
        for clip, offset in zip(label_clips, arousal_offsets, strict=True):
            clip_arousal = np.clip(arousal + offset, -1, 1)
            ratings = {"arousal": f"{clip_arousal:.3f}", "valence": f"{valence}"}
            rated_clips[clip] = replace(clip, columns={**clip.columns, **ratings})
    return [rated_clips[clip] for clip in clips]
