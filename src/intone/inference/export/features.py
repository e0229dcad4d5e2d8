"""The ONNX counterpart of each feature set of a network. Tests hold the two forms equal."""

from collections.abc import Callable
from functools import partial

import numpy as np

from intone.audio import SAMPLE_RATE
from intone.audio.samples import INT16_FULL_SCALE
from intone.features import FEATURE_SETS, PROSODY_SUFFIX, filterbanks
from intone.features.filterbanks import HOP_SAMPLES, WINDOW_SAMPLES
from intone.features.spectral import (
    get_hamming_window,
    get_hann_window,
    get_htk_filterbank,
    get_slaney_filterbank,
)
from intone.inference.export.graph import Value, concatenate
from intone.inference.export.prosody import compute_prosody_features
from intone.inference.export.spectral import (
    apply_preemphasis,
    compute_power_spectrum,
    frame_signal,
    pad_to_length,
)


def compute_features(samples: Value, feature_set: str) -> Value:
    """Map samples of shape (samples,) to features of shape (frames, bands)."""
    if FEATURE_SETS[feature_set].normalizes_level:
        centered = samples - samples.mean(0)
        samples = centered / centered.apply("Abs").max().maximum(1e-9)
    base_name = feature_set.removesuffix(PROSODY_SUFFIX)
    bands = _TRANSFORMS[base_name](samples)
    if base_name == feature_set:
        return bands
    return concatenate([bands, _compute_aligned_prosody(samples, bands, base_name)], axis=1)


def _compute_aligned_prosody(samples: Value, bands: Value, base_name: str) -> Value:
    frame_samples = _UNCENTERED_FRAME_SAMPLES.get(base_name)
    tracks = compute_prosody_features(pad_to_length(samples, frame_samples or WINDOW_SAMPLES))
    if frame_samples is None:
        return tracks
    hop_samples = round(SAMPLE_RATE / FEATURE_SETS[base_name].frame_rate)
    center_samples = bands.get_length().list_indices() * hop_samples + frame_samples // 2
    nearest_indices = (center_samples.to_float() / float(HOP_SAMPLES)).apply("Round").to_integer()
    return tracks.apply("Gather", nearest_indices.minimum(tracks.get_length() - 1))


def _compute_whisper_log_mel(samples: Value, band_count: int) -> Value:
    half_window = WINDOW_SAMPLES // 2
    padded = pad_to_length(samples, WINDOW_SAMPLES).pad(half_window, half_window, "reflect")
    frames = frame_signal(padded, WINDOW_SAMPLES, HOP_SAMPLES)[:-1]
    power = compute_power_spectrum(frames, get_hann_window(WINDOW_SAMPLES), WINDOW_SAMPLES)
    filterbank = get_slaney_filterbank(band_count, WINDOW_SAMPLES, unit_area=True)
    log_mel = (power @ filterbank).maximum(1e-10).log(10)
    return (log_mel.maximum(log_mel.max() - 8.0) + 4.0) / 4.0


def _compute_aromi_log_mel(samples: Value) -> Value:
    fft_size = filterbanks.AROMI_FFT_SIZE
    window = np.pad(get_hamming_window(WINDOW_SAMPLES), (fft_size - WINDOW_SAMPLES) // 2)
    emphasized = apply_preemphasis(samples * float(INT16_FULL_SCALE))
    frames = frame_signal(emphasized, fft_size, HOP_SAMPLES)
    magnitude = compute_power_spectrum(frames, window, fft_size).apply("Sqrt")
    log_mel = (magnitude @ get_slaney_filterbank(80, fft_size, unit_area=False)).maximum(1.0).log()
    return log_mel - log_mel.mean(0)


def _compute_lfbe(samples: Value) -> Value:
    fft_size = 1024
    frame_samples, hop_samples = filterbanks.LFBE_WINDOW_SAMPLES, filterbanks.LFBE_HOP_SAMPLES
    padded = apply_preemphasis(samples).pad(0, (frame_samples - samples.get_length()) % hop_samples)
    frames = frame_signal(padded, frame_samples, hop_samples)
    power = compute_power_spectrum(frames, np.ones(frame_samples, np.float32), fft_size)
    energies = power @ (get_htk_filterbank(64, fft_size) / fft_size)
    return energies.maximum(float(np.finfo(np.float64).eps)).log()


def _to_padded_column(samples: Value) -> Value:
    return pad_to_length(samples, filterbanks.WAV2VEC2_MIN_SAMPLES)[:, None]


def _standardize_waveform(samples: Value) -> Value:
    column = _to_padded_column(samples)
    centered = column - column.mean(0)
    return centered / (centered.square().mean(0) + 1e-7).apply("Sqrt")


_TRANSFORMS: dict[str, Callable[[Value], Value]] = {
    "whisper-80": partial(_compute_whisper_log_mel, band_count=80),
    "whisper-128": partial(_compute_whisper_log_mel, band_count=128),
    "aromi": _compute_aromi_log_mel,
    "lfbe": _compute_lfbe,
    "waveform": _standardize_waveform,
    "raw-waveform": _to_padded_column,
}
_UNCENTERED_FRAME_SAMPLES = {
    "aromi": filterbanks.AROMI_FFT_SIZE,
    "lfbe": filterbanks.LFBE_WINDOW_SAMPLES,
}
