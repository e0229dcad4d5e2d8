"""Synthetic non-speech sounds, and conversion of voiced speech to whispered speech."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import fft, signal

from intone.audio import SAMPLE_RATE, Samples
from intone.augmentation.effects import (
    apply_bandpass,
    apply_random_equalizer,
    generate_colored_noise,
)

_MAJOR_SCALE_SEMITONES = [0, 2, 4, 5, 7, 9, 11, 12, 14, 16]
_VIBRATO_RATE_HZ = 5.5
_STFT_OPTIONS = {"nperseg": 512, "noverlap": 384}
# The pitch peak lies at a higher quefrency for any F0 below 600 Hz.
_LIFTER_CUTOFF = 26


def generate_modulated_noise(sample_count: int, rng: Generator) -> Samples:
    """Generate amplitude-modulated or bursty noise, at up to the syllable rate of speech."""
    levels = rng.random(rng.integers(3, 60)) ** rng.uniform(1, 8)
    noise = generate_colored_noise(sample_count, rng) * _interpolate_knots(levels, sample_count)
    return apply_random_equalizer(noise.astype(np.float32), rng, gain_std_db=8)


def generate_tones(sample_count: int, rng: Generator) -> Samples:
    """Generate steady or gated sine tones, like beeps, DTMF and ringtones."""
    samples = np.zeros(sample_count, np.float32)
    tone_length = int(SAMPLE_RATE * _sample_log_uniform(0.05, 6, rng))
    gap_length = int(SAMPLE_RATE * rng.uniform(0, 1) ** 2)
    frequencies_hz = [_sample_log_uniform(80, 5000, rng) for _ in range(rng.integers(1, 4))]
    varies_frequency = rng.random() < 0.5
    for start in range(0, sample_count, tone_length + gap_length):
        tone = samples[start : start + tone_length]
        for frequency_hz in frequencies_hz:
            ratio = rng.uniform(0.7, 1.4) if varies_frequency else 1.0
            tone += _synthesize_harmonics(np.full(len(tone), frequency_hz * ratio), 1, 1)
    return samples


def generate_hum(sample_count: int, rng: Generator) -> Samples:
    """Generate mains hum or motor noise."""
    f0_hz = rng.choice([50, 60, 100, 120, rng.uniform(30, 400)])
    harmonic_count = rng.integers(2, 30)
    hum = _synthesize_harmonics(np.full(sample_count, f0_hz), harmonic_count, rng.uniform(0, 2))
    return apply_random_equalizer(hum, rng)


def generate_siren(sample_count: int, rng: Generator) -> Samples:
    """Generate a frequency-modulated tone, like a sweep, whistle or alarm."""
    log_f0_knots = rng.normal(0, rng.uniform(0.05, 0.5), rng.integers(2, 25))
    center_hz = _sample_log_uniform(150, 2500, rng)
    f0_hz = center_hz * np.exp(_interpolate_knots(log_f0_knots, sample_count))
    return _synthesize_harmonics(f0_hz, rng.integers(1, 8), rng.uniform(0.5, 2))


def generate_music(sample_count: int, rng: Generator) -> Samples:
    """Generate one to three additive-synthesis melodies, with drums in half of the clips."""
    samples = np.zeros(sample_count, np.float32)
    beat_length = int(SAMPLE_RATE * rng.uniform(0.12, 0.5))
    for _ in range(rng.integers(1, 4)):
        _add_melody(samples, beat_length, rng)
    if rng.random() < 0.5:
        drum_noise = generate_colored_noise(2 * beat_length, rng)
        drum = drum_noise * np.exp(-np.arange(2 * beat_length) / rng.uniform(200, 2000))
        samples += np.resize(drum / np.abs(drum).max(), sample_count) * rng.uniform(0.3, 3)
    return apply_random_equalizer(samples, rng, gain_std_db=6)


def generate_birdsong(sample_count: int, rng: Generator) -> Samples:
    """Generate short high-frequency chirps over low-level noise."""
    samples = generate_colored_noise(sample_count, rng)
    samples *= _sample_log_uniform(1e-3, 0.1, rng) / samples.std()
    center_hz = _sample_log_uniform(900, 5000, rng)
    start = 0
    while start < sample_count:
        chirp = samples[start : start + int(SAMPLE_RATE * _sample_log_uniform(0.03, 0.4, rng))]
        log_f0_knots = rng.normal(0, 0.2, rng.integers(2, 8))
        f0_hz = center_hz * np.exp(_interpolate_knots(log_f0_knots, len(chirp)))
        chirp += np.hanning(len(chirp)) * _synthesize_harmonics(f0_hz, 2, 3)
        start += len(chirp) + int(SAMPLE_RATE * _sample_log_uniform(0.01, 0.5, rng))
    return samples


# Each takes a sample count and a random generator.
GENERATORS = (
    generate_colored_noise,
    generate_modulated_noise,
    generate_tones,
    generate_hum,
    generate_siren,
    generate_music,
    generate_birdsong,
)


def convert_to_whisper(samples: Samples, rng: Generator) -> Samples:
    """Replace the excitation of speech with noise, preserving its spectral envelope."""
    padded = np.pad(samples, (0, _STFT_OPTIONS["nperseg"]))
    _, _, spectrum = signal.stft(padded, **_STFT_OPTIONS)
    cepstrum = fft.irfft(np.log(np.abs(spectrum) + 1e-7), axis=0)
    cepstrum[_LIFTER_CUTOFF : 1 - _LIFTER_CUTOFF] = 0
    envelope = np.exp(fft.rfft(cepstrum, axis=0).real)
    _, _, excitation = signal.stft(rng.standard_normal(len(padded)), **_STFT_OPTIONS)
    _, unvoiced = signal.istft(envelope * excitation, **_STFT_OPTIONS)
    unvoiced = unvoiced[: len(samples)].astype(np.float32)
    return apply_bandpass(unvoiced, rng.uniform(300, 900), SAMPLE_RATE / 2)


def _add_melody(samples: Samples, beat_length: int, rng: Generator) -> None:
    """Add random notes of one scale and timbre to `samples`, in place."""
    tonic_hz = _sample_log_uniform(55, 500, rng)
    harmonic_count = rng.integers(2, 16)
    rolloff = rng.uniform(0.3, 2)
    decay_rate = rng.choice([0, rng.uniform(1, 12)])
    vibrato_depth = rng.choice([0, rng.uniform(0, 0.02)])
    attack_seconds = _sample_log_uniform(0.003, 0.1, rng)
    start = 0
    while start < len(samples):
        note = samples[start : start + beat_length * rng.choice([1, 1, 2, 4])]
        start += len(note)
        times = np.arange(len(note), dtype=np.float32) / SAMPLE_RATE
        note_hz = tonic_hz * 2 ** (rng.choice(_MAJOR_SCALE_SEMITONES) / 12)
        ramp = np.minimum(1, np.minimum(times, times[::-1]) / attack_seconds)
        envelope = ramp * np.exp(-decay_rate * times)
        if rng.random() < 0.85:  # Otherwise the note is a rest.
            f0_hz = note_hz * (1 + vibrato_depth * np.sin(2 * np.pi * _VIBRATO_RATE_HZ * times))
            note += envelope * _synthesize_harmonics(f0_hz, harmonic_count, rolloff)


def _synthesize_harmonics(
    f0_hz: NDArray[np.floating], harmonic_count: int | np.integer, rolloff: float
) -> Samples:
    """Synthesize a tone with per-sample `f0_hz`, whose nth harmonic has amplitude n ** -rolloff."""
    cycles = np.cumsum(f0_hz / SAMPLE_RATE, dtype=float)
    phase = (2 * np.pi * (cycles % 1)).astype(np.float32)
    harmonics_below_nyquist = int(SAMPLE_RATE / 2 / f0_hz.max())
    last_harmonic = max(1, min(int(harmonic_count), harmonics_below_nyquist))
    samples = np.zeros(len(phase), np.float32)
    for harmonic in range(1, last_harmonic + 1):
        samples += np.sin(harmonic * phase) * np.float32(harmonic**-rolloff)
    return samples


def _interpolate_knots(knots: NDArray[np.floating], sample_count: int) -> NDArray[np.floating]:
    """Linearly interpolate evenly spaced `knots` to `sample_count` values."""
    return np.interp(np.linspace(0, len(knots) - 1, sample_count), range(len(knots)), knots)


def _sample_log_uniform(low: float, high: float, rng: Generator) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
