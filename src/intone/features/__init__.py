"""NumPy feature extraction, shared by training and inference."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from intone.audio import SAMPLE_RATE, Samples, normalize_level
from intone.features import filterbanks, prosody
from intone.features.spectral import pad_to_length
from intone.utils.arrays import Matrix

__all__ = ["FEATURE_SETS", "PROSODY_SUFFIX", "FeatureSet"]

PROSODY_SUFFIX = "+prosody"
_FRAME_RATE = SAMPLE_RATE / filterbanks.HOP_SAMPLES


@dataclass(frozen=True)
class FeatureSet:
    """A feature extractor and the shape of its output.

    Attributes:
        transform: Maps 16 kHz mono samples to (frames, band_count).
        band_count: Number of features per frame.
        frame_rate: Frames per second.
        normalizes_level: Whether the level is normalized before `transform`.
    """

    transform: Callable[[Samples], Matrix]
    band_count: int
    frame_rate: float
    normalizes_level: bool = True

    def __call__(self, samples: Samples) -> Matrix:
        """Return the (frames, band_count) features of one clip or segment."""
        return self.transform(normalize_level(samples) if self.normalizes_level else samples)


def _to_padded_column(samples: Samples) -> Matrix:
    return pad_to_length(samples, filterbanks.WAV2VEC2_MIN_SAMPLES)[:, None]


def _compute_log_mel_with_prosody(samples: Samples, band_count: int) -> Matrix:
    samples = pad_to_length(samples, filterbanks.WINDOW_SAMPLES)
    log_mel = filterbanks.compute_whisper_log_mel(samples, band_count)
    return np.hstack([log_mel, prosody.compute_frame_features(samples)])


def _create_whisper_features(band_count: int) -> FeatureSet:
    transform = partial(filterbanks.compute_whisper_log_mel, band_count=band_count)
    return FeatureSet(transform, band_count, _FRAME_RATE)


def _create_whisper_prosody_features(band_count: int) -> FeatureSet:
    transform = partial(_compute_log_mel_with_prosody, band_count=band_count)
    return FeatureSet(transform, band_count + prosody.FEATURE_COUNT, _FRAME_RATE)


def _append_prosody(base: FeatureSet, frame_samples: int) -> FeatureSet:
    """Extend `base`, whose uncentered frames have `frame_samples`, with the prosody features."""
    hop_samples = SAMPLE_RATE / base.frame_rate

    def transform(samples: Samples) -> Matrix:
        bands = base.transform(samples)
        tracks = prosody.compute_frame_features(pad_to_length(samples, frame_samples))
        center_samples = np.arange(len(bands)) * hop_samples + frame_samples / 2
        nearest_indices = np.round(center_samples / filterbanks.HOP_SAMPLES).astype(int)
        return np.hstack([bands, tracks.take(nearest_indices, axis=0, mode="clip")])

    return FeatureSet(transform, base.band_count + prosody.FEATURE_COUNT, base.frame_rate)


_AROMI_FEATURES = FeatureSet(filterbanks.compute_aromi_log_mel, 80, _FRAME_RATE)
_LFBE_FEATURES = FeatureSet(
    filterbanks.compute_lfbe, 64, SAMPLE_RATE / filterbanks.LFBE_HOP_SAMPLES
)

# Saved models refer to these names, so the output for an existing name must never change.
FEATURE_SETS = {
    "whisper-80": _create_whisper_features(80),
    "whisper-128": _create_whisper_features(128),
    f"whisper-80{PROSODY_SUFFIX}": _create_whisper_prosody_features(80),
    f"whisper-128{PROSODY_SUFFIX}": _create_whisper_prosody_features(128),
    "aromi": _AROMI_FEATURES,
    f"aromi{PROSODY_SUFFIX}": _append_prosody(_AROMI_FEATURES, filterbanks.AROMI_FFT_SIZE),
    "lfbe": _LFBE_FEATURES,
    f"lfbe{PROSODY_SUFFIX}": _append_prosody(_LFBE_FEATURES, filterbanks.LFBE_WINDOW_SAMPLES),
    "mfcc": FeatureSet(filterbanks.compute_mfcc_with_deltas, 60, _FRAME_RATE),
    "waveform": FeatureSet(filterbanks.standardize_waveform, 1, SAMPLE_RATE),
    # A converted checkpoint does its own preprocessing, which may depend on the level.
    "raw-waveform": FeatureSet(_to_padded_column, 1, SAMPLE_RATE, normalizes_level=False),
}
