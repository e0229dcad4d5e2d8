"""The internal sample format, 16 kHz float32, and the limits on source audio."""

import numpy as np
from numpy.typing import NDArray

from intone.errors import AudioError

SAMPLE_RATE = 16_000
MIN_SOURCE_SAMPLE_RATE = 4_000
MAX_SOURCE_SAMPLE_RATE = 768_000
MAX_CHANNEL_COUNT = 64
INT16_FULL_SCALE = np.float32(2**15)

Samples = NDArray[np.float32]

# Float audio is sometimes stored at the scale of 32-bit integers. No valid audio exceeds that,
# and the squares of larger values overflow float32.
_MAX_AMPLITUDE = 2.0**32


def check_stream_parameters(sample_rate: float, channel_count: int) -> None:
    """Raise AudioError if `sample_rate` or `channel_count` is outside the supported range."""
    if not MIN_SOURCE_SAMPLE_RATE <= sample_rate <= MAX_SOURCE_SAMPLE_RATE:
        raise AudioError(
            f"a sample rate of {sample_rate} Hz is outside the supported range of "
            f"{MIN_SOURCE_SAMPLE_RATE} to {MAX_SOURCE_SAMPLE_RATE} Hz"
        )
    if not 1 <= channel_count <= MAX_CHANNEL_COUNT:
        raise AudioError(
            f"a count of {channel_count} channels is outside the supported range of "
            f"1 to {MAX_CHANNEL_COUNT}"
        )


def compute_peak(samples: Samples) -> float:
    """Return the largest magnitude: 0 if `samples` is empty, and NaN if any sample is."""
    return float(max(samples.max(initial=0), -samples.min(initial=0)))


def check_sample_values(samples: Samples) -> None:
    """Raise AudioError if any sample is NaN, infinite or greater than 2**32 in magnitude."""
    peak = compute_peak(samples)
    if not peak <= _MAX_AMPLITUDE:
        raise AudioError(
            f"the audio contains NaN, infinite or out-of-range samples (peak amplitude {peak:g})"
        )


def normalize_level(samples: Samples) -> Samples:
    """Remove the DC offset and scale the peak to 1, so that models cannot use recording level."""
    if not samples.size:
        return samples
    centered = samples - samples.mean()
    centered /= max(compute_peak(centered), 1e-9)
    return centered
