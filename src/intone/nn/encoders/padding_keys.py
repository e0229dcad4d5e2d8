"""A few attention keys that approximate the zero padding of Whisper's 30 s input window.

Whisper's later layers use the padding as an attention sink, so their outputs diverge on an
unpadded clip. The keys of the padding are nearly independent of the clip and form a few clusters,
so each cluster is replaced by its mean key and value, weighted by its size.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from intone.audio import SAMPLE_RATE, Samples
from intone.nn.encoders.attention import StaticKeyValues

REFERENCE_SPEECH_SECONDS = 3
_CLUSTERS_PER_HEAD = 8
_KMEANS_ITERATIONS = 15
_HARMONIC_COUNT = 39
_FORMANT_HALF_BANDWIDTH_HZ = 90


def synthesize_reference_audio(total_seconds: float) -> Samples:
    """Synthesize REFERENCE_SPEECH_SECONDS of speech-like audio, zero-padded to `total_seconds`."""
    times = np.arange(REFERENCE_SPEECH_SECONDS * SAMPLE_RATE) / SAMPLE_RATE
    f0_hz = 150 + 30 * np.sin(2 * np.pi * 0.7 * times)
    phase = 2 * np.pi * f0_hz.cumsum() / SAMPLE_RATE
    formants_hz = [
        550 + 200 * np.sin(11 * times),
        1600 + 500 * np.sin(7 * times),
        np.full_like(times, 2700),
    ]
    waveform = np.zeros_like(times)
    for harmonic in range(1, _HARMONIC_COUNT + 1):
        resonance_gain = sum(
            1 / (1 + ((harmonic * f0_hz - formant_hz) / _FORMANT_HALF_BANDWIDTH_HZ) ** 2)
            for formant_hz in formants_hz
        )
        waveform += np.sin(harmonic * phase) / harmonic * resonance_gain
    waveform *= np.sin(4 * np.pi * times) ** 2  # Four syllables per second.
    padding = round(total_seconds * SAMPLE_RATE) - len(waveform)
    return np.pad(waveform, (0, padding)).astype(np.float32)


def cluster_keys(keys: Tensor, values: Tensor) -> StaticKeyValues:
    """Cluster each head's keys by k-means.

    Args:
        keys: Shape (head_count, steps, head_width).
        values: The same shape as `keys`.

    Returns:
        The mean key and value of each cluster, with its log size as the score bias.
    """
    initial_indices = torch.linspace(0, keys.shape[1] - 1, _CLUSTERS_PER_HEAD).long()
    centroids = keys[:, initial_indices]
    for _ in range(_KMEANS_ITERATIONS):
        assignments = torch.cdist(keys, centroids).argmin(dim=2)
        membership = functional.one_hot(assignments, _CLUSTERS_PER_HEAD)
        membership = membership.transpose(1, 2).to(keys.dtype)
        # The clamp avoids division by zero, and gives an empty cluster a negligible weight.
        sizes = membership.sum(dim=2, keepdim=True).clamp(min=1e-9)
        centroids = membership @ keys / sizes
    return StaticKeyValues(centroids, membership @ values / sizes, sizes.log().transpose(1, 2))
