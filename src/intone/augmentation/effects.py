"""Room, microphone and channel simulation.

Every transform takes 16 kHz mono float32 samples and returns a new array of the same length.
"""

import numpy as np
from numpy.random import Generator
from scipy import fft, signal

from intone.audio import SAMPLE_RATE, Samples

_OCTAVE_FREQUENCIES_HZ = 62.5 * 2.0 ** np.arange(8)
_FFT_PADDING_SAMPLES = 512  # Limits the wraparound of circular convolution.


def add_reverb(samples: Samples, rng: Generator) -> Samples:
    """Convolve with a synthetic impulse response: a direct path plus decaying Gaussian noise."""
    rt60_seconds = rng.uniform(0.1, 0.8)
    times = np.arange(int(rt60_seconds * SAMPLE_RATE), dtype=np.float32) / SAMPLE_RATE
    envelope = 10 ** (-3 * times / rt60_seconds)
    impulse_response = rng.standard_normal(len(times), np.float32) * envelope
    direct_to_reverberant_db = rng.uniform(0, 18)
    impulse_response *= 10 ** (-direct_to_reverberant_db / 20) / np.linalg.norm(impulse_response)
    impulse_response[0] = 1
    return signal.fftconvolve(samples, impulse_response)[: len(samples)].astype(np.float32)


def apply_random_equalizer(samples: Samples, rng: Generator, gain_std_db: float = 4.0) -> Samples:
    """Simulate a microphone response, with a gain per octave from N(0, `gain_std_db`²)."""
    gains_db = rng.normal(0, gain_std_db, len(_OCTAVE_FREQUENCIES_HZ))
    return _apply_frequency_response(samples, _OCTAVE_FREQUENCIES_HZ, gains_db)


def apply_bandpass(samples: Samples, low_hz: float, high_hz: float) -> Samples:
    """Apply a zero-phase filter whose passband is `low_hz` to `high_hz`."""
    frequencies_hz = np.array([low_hz / 3, low_hz, high_hz, high_hz * 1.15])
    return _apply_frequency_response(samples, frequencies_hz, np.array([-40.0, 0, 0, -80]))


def simulate_telephone(samples: Samples) -> Samples:
    """Simulate a narrowband channel: 300–3400 Hz, 8 kHz sampling and 8-bit mu-law companding."""
    narrowband = signal.resample_poly(apply_bandpass(samples, 300, 3400), 1, 2)
    narrowband /= max(np.abs(narrowband).max(), 1e-9)
    codes = np.round(127 * np.sign(narrowband) * np.log1p(255 * np.abs(narrowband)) / np.log(256))
    decoded = np.sign(codes) * (256 ** (np.abs(codes) / 127) - 1) / 255
    return signal.resample_poly(decoded, 2, 1)[: len(samples)].astype(np.float32)


def generate_colored_noise(sample_count: int, rng: Generator) -> Samples:
    """Generate noise with a random spectral slope between white and Brownian."""
    spectrum = np.fft.rfft(rng.standard_normal(sample_count, np.float32))
    gains = (np.arange(len(spectrum), dtype=np.float32) + 20) ** -rng.uniform(0, 1)
    return np.fft.irfft(spectrum * gains, sample_count).astype(np.float32)


def add_noise(samples: Samples, noise: Samples, snr_db: float, rng: Generator) -> Samples:
    """Mix a random excerpt of `noise` into `samples`.

    Args:
        samples: The signal.
        noise: A recording of any length; it is looped if necessary.
        snr_db: Signal-to-noise ratio, from the mean powers over the full length of `samples`.
        rng: Selects the excerpt.
    """
    # A noise recording may be mostly silent, so the excerpt is made to contain an anchor sample
    # that is drawn in proportion to energy.
    cumulative_energy = np.square(noise).cumsum()
    anchor_index = np.searchsorted(cumulative_energy, rng.random() * cumulative_energy[-1])
    shift = rng.integers(len(samples)) - anchor_index
    excerpt = np.resize(np.roll(noise, shift), len(samples))
    gain = samples.std() / np.maximum(excerpt.std(), 1e-9) * 10 ** (-snr_db / 20)
    return (samples + gain * excerpt).astype(np.float32)


def apply_time_frequency_masks(samples: Samples, rng: Generator) -> Samples:
    """Attenuate one random frequency band and one random time interval by 40 dB.

    This is SpecAugment-style masking on the waveform, so it works with any feature set.
    """
    low_hz = 100 * 60 ** rng.random()
    band_ratio = rng.uniform(1.05, 1.5)
    frequencies_hz = np.array(
        [low_hz * 0.97, low_hz, low_hz * band_ratio, low_hz * 1.03 * band_ratio]
    )
    masked = _apply_frequency_response(samples, frequencies_hz, np.array([0, -40.0, -40, 0]))
    mask_start = rng.integers(len(samples))
    mask_length = int(rng.uniform(0, 0.1) * len(samples))
    masked[mask_start : mask_start + mask_length] *= 0.01
    return masked


def _apply_frequency_response(
    samples: Samples, frequencies_hz: np.ndarray, gains_db: np.ndarray
) -> Samples:
    """Apply a zero-phase FFT filter, interpolating `gains_db` between `frequencies_hz`."""
    fft_size = fft.next_fast_len(len(samples) + _FFT_PADDING_SAMPLES, real=True)
    bin_frequencies_hz = fft.rfftfreq(fft_size, 1 / SAMPLE_RATE)
    response = 10 ** (np.interp(bin_frequencies_hz, frequencies_hz, gains_db) / 20)
    spectrum = fft.rfft(samples, fft_size) * response.astype(np.float32)
    return fft.irfft(spectrum, fft_size)[: len(samples)]
