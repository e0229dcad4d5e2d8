"""Per-clip audio and features, computed once and then read from the disk cache."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, replace
from functools import cache

import numpy as np

from intone.audio import SAMPLE_RATE, Samples
from intone.augmentation.augmenter import Augmenter
from intone.corpora import Clip
from intone.corpora.audio_stats import compute_digest64, load_cached_audio
from intone.corpora.cache import ClipCache
from intone.features import FEATURE_SETS
from intone.models.scorers import split_into_windows
from intone.training.recipe import Recipe
from intone.utils.arrays import Matrix
from intone.vad.segmenter import find_speech_spans, get_segmenter_fingerprint

# Stored runs are named by the digest, so another export of the same VAD weights keeps the first.
_EQUIVALENT_SEGMENTER_DIGESTS = {9003135448171184984: 16872740138214428121}


class ClipInputs:
    """Loads the audio and features of training clips through the disk cache.

    Each clip has `copy_count` copies. Copy 0 is clean, and every other copy is augmented
    deterministically.

    Args:
        feature_set: A key of FEATURE_SETS.
        recipe: Provides the augmentation settings and `margin_seconds`.
        trim: Whether to reduce each clip to the speech that `predict` would score.

    Attributes:
        content_digest: Identifies the VAD and noise recordings in use. Run fingerprints hash it.
    """

    def __init__(self, feature_set: str, recipe: Recipe, *, trim: bool) -> None:
        self._feature_set = feature_set
        self._margin_seconds = recipe.margin_seconds
        self._augmentation = recipe.augmentation
        self._trim = trim
        self.cache = ClipCache()
        self.feature_extractor = FEATURE_SETS[feature_set]

        is_augmented = self._augmentation.is_enabled
        self.augmenter = Augmenter(self._augmentation) if is_augmented else None
        self.copy_count = 1 + self._augmentation.copies if is_augmented else 1

        noises = self.augmenter.noises if self.augmenter else []
        self._noise_key = "".join(f" {compute_digest64(noise.tobytes())}" for noise in noises)
        self._trim_key = f"{_get_segmenter_digest()}{self._margin_seconds or ''}" if trim else ""
        self.content_digest = f"{self._trim_key}{self._noise_key}"

    def load_audio(self, clip: Clip, copy_index: int = 0) -> Samples:
        """Return the samples of one copy of `clip`, trimmed if trimming is enabled."""
        samples = load_cached_audio(clip, self.cache)
        if self._trim:
            spans = self.get_speech_spans(clip)
            # A label implies speech, so a clip in which the VAD finds none stays whole.
            if len(spans):
                samples = np.concatenate([samples[start:end] for start, end in spans])
        if copy_index and self.augmenter:
            rng = np.random.default_rng([compute_digest64(samples.tobytes()), copy_index])
            return self.augmenter(samples, rng)
        return samples

    def load_features(self, clip: Clip, copy_index: int = 0) -> Matrix:
        """Return the (frame_count, band_count) features of one copy of `clip`."""
        return self._load_or_compute(
            self.build_cache_key("features", copy_index),
            clip,
            lambda: self.feature_extractor(self.load_audio(clip, copy_index)),
        )

    def get_speech_spans(self, clip: Clip) -> np.ndarray:
        """Return the start and end sample of each speech span of `clip`, margins included."""

        def detect_spans() -> np.ndarray:
            samples = load_cached_audio(clip, self.cache)
            return np.array(find_speech_spans(samples, self._margin_seconds))

        return self._load_or_compute(f"spans {self._trim_key}", clip, detect_spans)

    def measure_speech_seconds(self, clips: Sequence[Clip]) -> Matrix:
        """Return the duration of each clip's longest speech span without margins, or 0 if none."""
        sample_counts = [np.diff(self.get_speech_spans(clip)).max(initial=0) for clip in clips]
        span_seconds = np.array(sample_counts) / SAMPLE_RATE
        # The clip boundaries may shorten the margins, so at most half of a span is subtracted.
        speech_seconds = np.maximum(span_seconds - 2 * self._margin_seconds, span_seconds / 2)
        return speech_seconds.astype(np.float32)

    def iterate_calibration_features(
        self, clips: Sequence[Clip], window_seconds: float
    ) -> Iterator[Matrix]:
        """Yield the features of each clip's first window, cycling through the copies."""
        for clip_index, clip in enumerate(clips):
            samples = self.load_audio(clip, clip_index % self.copy_count)
            yield self.feature_extractor(split_into_windows(samples, window_seconds)[0])

    def build_cache_key(self, kind: str, copy_index: int) -> str:
        """Return the cache key for an array of `kind` that derives from a copy's features."""
        key = f"{kind} {self._feature_set} {self._trim_key}"
        if copy_index == 0:
            return key
        # The index replaces the copy count, so that adding copies keeps existing entries valid.
        augmentation_values = astuple(replace(self._augmentation, copies=copy_index))
        return f"{key} {augmentation_values}{self._noise_key}"

    def _load_or_compute(
        self, key: str, clip: Clip, compute: Callable[[], np.ndarray]
    ) -> np.ndarray:
        array = self.cache.get(key, clip)
        if array is None:
            array = compute()
            self.cache.put(key, clip, array)
        return array


def sample_clips(clips: Sequence[Clip], count: int) -> Sequence[Clip]:
    """Return at most `count` of `clips`, drawn without replacement with a fixed seed."""
    indices = np.random.default_rng(0).permutation(len(clips))
    return [clips[index] for index in indices[:count]]


@cache
def _get_segmenter_digest() -> str:
    digest = compute_digest64(get_segmenter_fingerprint())
    return str(_EQUIVALENT_SEGMENTER_DIGESTS.get(digest, digest))
