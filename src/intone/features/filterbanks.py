"""Input features of each model family. Each function maps 16 kHz samples to (frames, bands)."""

import math
from functools import cache

import numpy as np

from intone.audio import Samples
from intone.audio.samples import INT16_FULL_SCALE
from intone.features.spectral import (
    apply_preemphasis,
    compute_mel_power,
    compute_power_spectrum,
    frame_signal,
    get_hamming_window,
    get_hann_window,
    get_htk_filterbank,
    get_slaney_filterbank,
    multiply_single_threaded,
    pad_to_length,
)
from intone.utils.arrays import Matrix

WINDOW_SAMPLES = 400  # 25 ms
HOP_SAMPLES = 160  # 10 ms
AROMI_FFT_SIZE = 512
LFBE_WINDOW_SAMPLES = 736  # 46 ms
LFBE_HOP_SAMPLES = 368  # 23 ms
WAV2VEC2_MIN_SAMPLES = 400  # the receptive field of its convolutional feature encoder

_MFCC_COUNT = 20
_MFCC_BAND_COUNT = 40
_MFCC_DYNAMIC_RANGE_DB = 40


def compute_whisper_log_mel(samples: Samples, band_count: int = 80) -> Matrix:
    """Return Whisper's log-mel spectrogram, without Whisper's padding to 30 s."""
    samples = pad_to_length(samples, WINDOW_SAMPLES)
    margin = WINDOW_SAMPLES // 2  # reflected at each end
    padded = np.concatenate([samples[margin:0:-1], samples, samples[-2 : -2 - margin : -1]])
    frames = frame_signal(padded, WINDOW_SAMPLES, HOP_SAMPLES)[:-1]
    mel_power = compute_mel_power(frames, get_hann_window(WINDOW_SAMPLES), band_count)
    # Whisper clamps at 80 dB below the peak, and returns (log10(power) + 4) / 4. NumPy's natural
    # logarithm is three times as fast as its log10.
    floor = max(1e-8 * float(mel_power.max()), 1e-10)
    log_mel = np.log(np.maximum(mel_power, floor, out=mel_power), out=mel_power)
    log_mel *= 1 / (4 * math.log(10))
    log_mel += 1
    return log_mel


def compute_aromi_log_mel(samples: Samples) -> Matrix:
    """Return the 80 log-mel magnitudes of Aromí (2021), with each band's mean subtracted."""
    fft_size = AROMI_FFT_SIZE
    window = np.pad(get_hamming_window(WINDOW_SAMPLES), (fft_size - WINDOW_SAMPLES) // 2)
    frames = frame_signal(apply_preemphasis(samples * INT16_FULL_SCALE), fft_size, HOP_SAMPLES)
    magnitude = np.sqrt(compute_power_spectrum(frames * window, fft_size))
    filterbank = get_slaney_filterbank(80, fft_size, unit_area=False)
    log_mel = np.log(np.maximum(1, multiply_single_threaded(magnitude, filterbank)))
    log_mel -= log_mel.mean(axis=0)
    return log_mel


def compute_lfbe(samples: Samples) -> Matrix:
    """Return the 64 log filterbank energies of Nediyanchath et al. (2020).

    The window is rectangular, and the last frame is zero-padded.
    """
    fft_size = 1024
    padding = (LFBE_WINDOW_SAMPLES - len(samples)) % LFBE_HOP_SAMPLES
    padded = np.pad(apply_preemphasis(samples), (0, padding))
    frames = frame_signal(padded, LFBE_WINDOW_SAMPLES, LFBE_HOP_SAMPLES)
    power = compute_power_spectrum(frames, fft_size)
    energies = multiply_single_threaded(power, get_htk_filterbank(64, fft_size)) / fft_size
    return np.log(np.maximum(energies, np.float32(np.finfo(np.float64).eps)))


def compute_mfcc_with_deltas(samples: Samples) -> Matrix:
    """Return 20 MFCCs with deltas and delta-deltas, for the frames within 40 dB of the loudest."""
    fft_size = 512
    frames = frame_signal(apply_preemphasis(samples), WINDOW_SAMPLES, HOP_SAMPLES)
    power = compute_power_spectrum(frames * get_hamming_window(WINDOW_SAMPLES), fft_size)
    filterbank = get_slaney_filterbank(_MFCC_BAND_COUNT, fft_size, unit_area=False)
    mel_power = multiply_single_threaded(power, filterbank)
    log_mel = np.log(np.maximum(mel_power, 1e-8), dtype=np.float32)
    mfcc = multiply_single_threaded(log_mel, _get_dct_matrix())
    deltas = _compute_deltas(mfcc)
    frame_energy = power.sum(axis=1)
    is_speech = frame_energy >= frame_energy.max() * 10 ** (-_MFCC_DYNAMIC_RANGE_DB / 10)
    return np.hstack([mfcc, deltas, _compute_deltas(deltas)])[is_speech]


def standardize_waveform(samples: Samples) -> Matrix:
    """Return the input of wav2vec2 encoders: (samples, 1), with zero mean and unit variance."""
    samples = pad_to_length(samples, WAV2VEC2_MIN_SAMPLES)
    return ((samples - samples.mean()) / np.sqrt(samples.var() + 1e-7))[:, None]


@cache
def _get_dct_matrix() -> Matrix:
    """Return the orthonormal DCT-II basis, as (bands, coefficients)."""
    angles = np.outer(np.arange(_MFCC_BAND_COUNT) + 0.5, np.arange(_MFCC_COUNT))
    basis = np.cos(angles * np.pi / _MFCC_BAND_COUNT)
    return (basis / np.linalg.norm(basis, axis=0)).astype(np.float32)


def _compute_deltas(features: Matrix) -> Matrix:
    """Return the least-squares slope over a window of five frames."""
    padded = np.pad(features, ((2, 2), (0, 0)), mode="edge")
    return (padded[3:-1] - padded[1:-3] + 2 * (padded[4:] - padded[:-4])) / 10
