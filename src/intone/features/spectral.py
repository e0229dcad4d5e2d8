"""Framing, windows, power spectra and mel filterbanks, shared by all feature sets."""

import math
from functools import cache

import numpy as np

from intone.audio import SAMPLE_RATE, Samples
from intone.utils.arrays import Array, Matrix

_MATMUL_BLOCK_ROWS = 8
# A block times a group is under 2**18 multiplications, above which OpenBLAS uses threads.
_MEL_BLOCK_FRAMES = 112
_MEL_GROUP_BANDS = 16

# Slaney's mel scale is linear up to 1 kHz and logarithmic above.
_HZ_PER_MEL = 200 / 3
_BREAK_HZ = 1000.0
_BREAK_MEL = _BREAK_HZ / _HZ_PER_MEL
_LOG_HZ_PER_MEL = np.log(6.4) / 27


def pad_to_length(samples: Samples, min_length: int) -> Samples:
    """Append zeros to `samples` if it is shorter than `min_length`."""
    if len(samples) >= min_length:
        return samples
    return np.pad(samples, (0, min_length - len(samples)))


def frame_signal(samples: Samples, frame_length: int, hop_length: int) -> Matrix:
    """Return a read-only (frames, frame_length) view of overlapping frames.

    An incomplete last frame is dropped, except that input shorter than one frame is zero-padded.
    """
    samples = np.ascontiguousarray(pad_to_length(samples, frame_length))
    frame_count = 1 + (len(samples) - frame_length) // hop_length
    strides = (hop_length * samples.itemsize, samples.itemsize)
    # The constructor costs a fifth of `as_strided`, which matters for a live stream's few frames.
    frames = np.ndarray((frame_count, frame_length), samples.dtype, samples, strides=strides)
    frames.flags.writeable = False
    return frames


def compute_power_spectrum(windowed_frames: Matrix, fft_size: int) -> Matrix:
    """Return the squared FFT magnitude of each frame, as (frames, fft_size // 2 + 1)."""
    # NumPy stays in single precision, which is four times as fast, only with a scaled `norm`.
    magnitude = np.abs(np.fft.rfft(windowed_frames, fft_size, norm="ortho"))
    return np.square(magnitude, out=magnitude) * fft_size


def compute_mel_power(
    frames: Matrix, window: Matrix, band_count: int, *, remove_mean: bool = False
) -> Matrix:
    """Return the power of windowed `frames` in unit-area Slaney bands, as (frames, band_count).

    It equals `compute_power_spectrum` followed by the filterbank, and takes half the time: the
    temporaries are small enough for the CPU's cache, and the filters' zeros are skipped.

    Args:
        frames: Shape (frame_count, fft_size).
        window: Shape (fft_size,).
        band_count: Number of mel bands.
        remove_mean: Whether to subtract each frame's mean before windowing.
    """
    frame_count, fft_size = frames.shape
    filter_groups = _get_filter_groups(band_count, fft_size)
    mel_power = np.empty((frame_count, band_count), np.float32)
    for start in range(0, frame_count, _MEL_BLOCK_FRAMES):
        block = frames[start : start + _MEL_BLOCK_FRAMES]
        if remove_mean:
            block = block - np.add.reduce(block, axis=1, keepdims=True) / fft_size
        magnitude = np.abs(np.fft.rfft(block * window, norm="ortho"))
        power = np.square(magnitude, out=magnitude)
        for bins, bands, filters in filter_groups:
            np.matmul(power[:, bins], filters, out=mel_power[start : start + len(block), bands])
    return mel_power


@cache
def _get_filter_groups(band_count: int, fft_size: int) -> list[tuple[slice, slice, Matrix]]:
    """Split the filterbank into dense (bins, bands, filters) blocks, undoing the FFT's scaling."""
    filterbank = fft_size * get_slaney_filterbank(band_count, fft_size, unit_area=True)
    groups = []
    for first_band in range(0, band_count, _MEL_GROUP_BANDS):
        bands = slice(first_band, first_band + _MEL_GROUP_BANDS)
        nonzero_bins = np.flatnonzero(filterbank[:, bands].any(axis=1)).tolist()
        bins = slice(nonzero_bins[0], nonzero_bins[-1] + 1)
        groups.append((bins, bands, filterbank[bins, bands].copy()))
    return groups


def multiply_single_threaded(left: Matrix, right: Matrix) -> Matrix:
    """Return `left @ right`, computed in row blocks that are too small for BLAS to parallelize.

    BLAS threads busy-wait after each product, which would take CPU time from model inference.
    """
    row_count = len(left)
    inner_size, column_count = right.shape
    block_count = math.ceil(row_count / _MATMUL_BLOCK_ROWS)
    blocks = np.zeros((block_count, _MATMUL_BLOCK_ROWS, inner_size), np.float32)
    blocks.reshape(-1, inner_size)[:row_count] = left
    return (blocks @ right).reshape(-1, column_count)[:row_count]


def apply_preemphasis(samples: Samples, coefficient: float = 0.97) -> Samples:
    """Apply the filter y[n] = x[n] - coefficient * x[n - 1], with y[0] = x[0]."""
    return np.concatenate([samples[:1], samples[1:] - coefficient * samples[:-1]])


@cache
def get_hann_window(length: int) -> Matrix:
    """Return the periodic Hann window. The array is cached, so do not modify it."""
    return np.hanning(length + 1)[:-1].astype(np.float32)


@cache
def get_hamming_window(length: int) -> Matrix:
    """Return the periodic Hamming window. The array is cached, so do not modify it."""
    return np.hamming(length + 1)[:-1].astype(np.float32)


@cache
def get_slaney_filterbank(band_count: int, fft_size: int, *, unit_area: bool) -> Matrix:
    """Return triangular filters on Slaney's mel scale, from 0 Hz to the Nyquist frequency.

    Args:
        band_count: Number of filters.
        fft_size: Length of the FFT whose bins are filtered.
        unit_area: Normalize each filter to unit area rather than to unit peak.

    Returns:
        A cached array of shape (fft_size // 2 + 1, band_count).
    """
    max_mel = _BREAK_MEL + np.log(SAMPLE_RATE / 2 / _BREAK_HZ) / _LOG_HZ_PER_MEL
    edges_mel = np.linspace(0, max_mel, band_count + 2)
    edges_hz = np.where(
        edges_mel < _BREAK_MEL,
        edges_mel * _HZ_PER_MEL,
        _BREAK_HZ * np.exp(_LOG_HZ_PER_MEL * (edges_mel - _BREAK_MEL)),
    )
    filters = _build_triangular_filters(np.fft.rfftfreq(fft_size, 1 / SAMPLE_RATE), edges_hz)
    if unit_area:
        filters *= 2 / (edges_hz[2:] - edges_hz[:-2])
    return filters.astype(np.float32)


@cache
def get_htk_filterbank(band_count: int, fft_size: int) -> Matrix:
    """Return unit-peak triangular filters on the HTK mel scale, with edges floored to FFT bins.

    The cached array has shape (fft_size // 2 + 1, band_count).
    """
    edges_mel = np.linspace(0, 2595 * np.log10(1 + SAMPLE_RATE / 2 / 700), band_count + 2)
    edge_bins = np.floor((fft_size + 1) * 700 * (10 ** (edges_mel / 2595) - 1) / SAMPLE_RATE)
    bins = np.arange(fft_size // 2 + 1, dtype=np.float64)
    return _build_triangular_filters(bins, edge_bins).astype(np.float32)


def _build_triangular_filters(frequencies: Array, edges: Array) -> Array:
    """Evaluate one triangle per three consecutive `edges`; return (frequencies, bands)."""
    filters = [
        np.interp(frequencies, edges[band : band + 3], [0.0, 1.0, 0.0])
        for band in range(len(edges) - 2)
    ]
    return np.stack(filters, axis=1)
