"""The ONNX counterparts of `intone.features.spectral`."""

import numpy as np

from intone.inference.export.graph import Value, concatenate
from intone.utils.arrays import Matrix


def pad_to_length(samples: Value, min_length: int) -> Value:
    return samples.pad(0, (min_length - samples.get_length()).maximum(0))


def frame_signal(samples: Value, frame_length: int, hop_length: int) -> Value:
    samples = pad_to_length(samples, frame_length)
    frame_count = (samples.get_length() - frame_length) // hop_length + 1
    indices = frame_count.list_indices()[:, None] * hop_length + np.arange(frame_length)
    return samples.apply("Gather", indices)


def compute_power_spectrum(frames: Value, window: Matrix, fft_size: int) -> Value:
    """Apply `window` and the DFT as matrix products, which are faster than ONNX's DFT operator."""
    basis = np.fft.rfft(np.diag(window.astype(np.float64)), fft_size)
    return (frames @ basis.real).square() + (frames @ basis.imag).square()


def apply_preemphasis(samples: Value, coefficient: float = 0.97) -> Value:
    return concatenate([samples[:1], samples[1:] - coefficient * samples[:-1]], axis=0)
