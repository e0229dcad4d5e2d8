"""VAD training examples: speech and non-speech, mixed in the mel power domain."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from intone.audio import SAMPLE_RATE, Samples, normalize_level
from intone.augmentation import effects
from intone.augmentation.voice import change_speed, shift_formants
from intone.features.vad import VAD_BAND_COUNT, VAD_OVERLAP_SAMPLES, compute_vad_features
from intone.utils.arrays import Matrix
from tools.build_models.vad import synthetic_sounds

# Frame targets.
SPEECH = 1.0
NON_SPEECH = 0.0
IGNORED = -1.0

_MAX_BRIDGED_GAP_FRAMES = 10  # A gap of up to 0.2 s, such as a stop closure, counts as speech.
_COLLAR_FRAMES = 2
_MAX_SYLLABLE_RADIUS_FRAMES = 11  # From the energy peak to the minimum on either side.
_NON_SPEECH_SAMPLES = 5 * SAMPLE_RATE
# Music is listed twice, to double its probability.
_WEIGHTED_GENERATORS = (*synthetic_sounds.GENERATORS, synthetic_sounds.generate_music)


@dataclass(frozen=True)
class Example:
    """Mel power of shape (frames, VAD_BAND_COUNT), and targets of shape (frames,)."""

    power: Matrix
    targets: Matrix


def augment_utterance(samples: Samples, rng: Generator) -> Example:
    """Augment a clean clip, deriving its frame targets from the energy before any degradation."""
    samples = change_speed(normalize_level(samples), rng.uniform(0.82, 1.3))
    targets = _compute_energy_targets(_compute_normalized_power(samples))
    if rng.random() < 0.12:
        samples = synthetic_sounds.convert_to_whisper(samples, rng)
    return Example(_compute_normalized_power(_simulate_channel(samples, rng)), targets)


def generate_non_speech(
    noise: Sequence[Samples], music: Sequence[Samples], clip_count: int, rng: Generator
) -> Iterator[Matrix]:
    """Yield the normalized mel power of augmented noise, augmented music and synthetic sounds."""
    for source in rng.choice(["noise", "music", "synthetic"], clip_count, p=[0.58, 0.27, 0.15]):
        if source == "noise":
            samples = _augment_noise(_choose_item(noise, rng), rng)
        elif source == "music":
            samples = _augment_music(_choose_item(music, rng), rng)
        else:
            generate_sound = _choose_item(_WEIGHTED_GENERATORS, rng)
            samples = generate_sound(_NON_SPEECH_SAMPLES, rng)
        yield _compute_normalized_power(_simulate_channel(normalize_level(samples), rng))


def generate_mixture(
    utterances: Sequence[Example], non_speech: Sequence[Matrix], frame_count: int, rng: Generator
) -> Example:
    """Generate `frame_count` frames of speech and non-speech events, with optional background."""
    power = np.zeros((frame_count, VAD_BAND_COUNT), np.float32)
    targets = np.full(frame_count, NON_SPEECH, np.float32)
    speech_probability = rng.choice([0.0, 0.6, 1.0], p=[0.35, 0.3, 0.35])
    offset = int(rng.integers(frame_count // 2))
    while offset < frame_count:
        remaining_frames = frame_count - offset
        gain = 10 ** rng.normal(0, 0.4)
        is_isolated_syllable = rng.random() < 0.35
        if rng.random() < speech_probability:
            crop = _crop_syllable if is_isolated_syllable else _crop_utterance
            excerpt = crop(_choose_item(utterances, rng), rng)
            event = excerpt.power[:remaining_frames]
            targets[offset : offset + len(event)] = excerpt.targets[:remaining_frames]
        else:
            event = _crop_non_speech(_choose_item(non_speech, rng), remaining_frames, rng)
            # Non-speech gets the same crop, so that the crop itself does not predict speech.
            if is_isolated_syllable and event.any():
                example = Example(event, np.full(len(event), NON_SPEECH, np.float32))
                event = _crop_syllable(example, rng).power[:remaining_frames]
        power[offset : offset + len(event)] += gain * event
        long_gap = int(rng.integers(20, 80))
        short_gap = int(rng.integers(60))
        gap = long_gap if is_isolated_syllable else _choose_item([long_gap, 0, short_gap], rng)
        offset += len(event) + gap
    if rng.random() < 0.6:
        background = _choose_item(non_speech, rng)
        frame_indices = (rng.integers(len(background)) + np.arange(frame_count)) % len(background)
        power += background[frame_indices] * 10 ** -rng.uniform(0.2, 4)
    if rng.random() < 0.3:  # Simulate the all-zero context before the start of a file.
        silent_frames = rng.integers(frame_count // 2)
        power[:silent_frames] = 0
        targets[:silent_frames] = NON_SPEECH
    return Example(power * _sample_frequency_response(rng), targets)


def _choose_item[T](items: Sequence[T], rng: Generator) -> T:
    return items[int(rng.integers(len(items)))]


def _sample_frequency_response(rng: Generator) -> Matrix:
    """Return a smooth random power gain per mel band, with a random spectral tilt."""
    log_gain_knots = rng.normal(0, 0.5, 7) + np.linspace(-1, 1, 7) * rng.normal(0, 0.5)
    log_gains = np.interp(np.linspace(0, 6, VAD_BAND_COUNT), range(7), log_gain_knots)
    return (10**log_gains).astype(np.float32)


def _augment_noise(samples: Samples, rng: Generator) -> Samples:
    # Slowing moves crying or barking into the F0 range of adult speech, giving hard negatives.
    samples = change_speed(samples, np.exp(rng.normal(-0.05, 0.22)))
    if rng.random() < 0.5:
        samples = shift_formants(samples, np.exp(rng.normal(0, 0.18)))
    return samples[::-1] if rng.random() < 0.15 else samples


def _augment_music(recording: Samples, rng: Generator) -> Samples:
    """Crop `recording` and vary its key, tempo and timbre, since there are few recordings."""
    speed = 2 ** rng.normal(0, 0.35)
    length = round(_NON_SPEECH_SAMPLES * speed)
    start = rng.integers(max(1, len(recording) - length))
    samples = change_speed(recording[start : start + length], speed)
    if rng.random() < 0.4:
        samples = effects.apply_bandpass(samples, rng.uniform(100, 600), rng.uniform(2000, 8000))
    if rng.random() < 0.2:
        samples = samples[::-1]
    return effects.apply_random_equalizer(samples, rng, gain_std_db=6)


def _crop_non_speech(power: Matrix, max_frames: int, rng: Generator) -> Matrix:
    """Crop a random length, starting at frame 0 in half of the calls to keep natural onsets."""
    random_start = rng.integers(len(power) // 2)
    start = random_start if rng.integers(2) else 0
    return power[start : start + min(max_frames, rng.integers(10, 300))]


def _crop_syllable(utterance: Example, rng: Generator) -> Example:
    """Crop, time-stretch and fade a high-energy syllable, to simulate an isolated word."""
    radius = _MAX_SYLLABLE_RADIUS_FRAMES
    energy = np.pad(utterance.power.sum(axis=1), radius, constant_values=1e-12)
    peak = rng.choice(len(energy), p=energy.astype(float) / energy.sum(dtype=float))
    peak = int(np.clip(peak, radius, len(energy) - radius - 1))
    first = peak - radius + energy[peak - radius : peak - 2].argmin()
    last = peak + 4 + energy[peak + 4 : peak + radius].argmin()
    frame_indices = np.arange(first, last + 1, rng.uniform(0.6, 1.1)).astype(int) - radius
    frame_indices = frame_indices.clip(0, len(utterance.power) - 1)
    ramp = np.arange(len(frame_indices))
    fade = np.minimum(1, np.minimum(ramp + 0.3, ramp[::-1] / 2 + 0.1) / 2)
    power = utterance.power[frame_indices] * np.square(fade, dtype=np.float32)[:, None]
    return Example(power / max(power.sum(axis=1).mean(), 1e-12), utterance.targets[frame_indices])


def _crop_utterance(utterance: Example, rng: Generator) -> Example:
    """Return the whole clip, the clip from its speech onset, or about its first word."""
    onset = int(np.argmax(utterance.targets == SPEECH))
    word_frames = int(rng.integers(18, 40))
    crops = (slice(None), slice(onset, None), slice(onset, onset + word_frames))
    crop = crops[rng.choice(3, p=[0.4, 0.4, 0.2])]
    return Example(utterance.power[crop], utterance.targets[crop])


def _simulate_channel(samples: Samples, rng: Generator) -> Samples:
    """Apply reverberation, clipping and a telephone channel, each at random."""
    if rng.random() < 0.25:
        samples = effects.add_reverb(samples, rng)
    if rng.random() < 0.1:
        clip_level = np.abs(samples).max() * rng.uniform(0.1, 0.6)
        samples = np.clip(samples, -clip_level, clip_level)
    return effects.simulate_telephone(samples) if rng.random() < 0.15 else samples


def _compute_normalized_power(samples: Samples) -> Matrix:
    """Return VAD features, scaled so that the mean frame power is 1."""
    power = compute_vad_features(np.pad(samples, (VAD_OVERLAP_SAMPLES, 0)))
    return power / max(power.sum(axis=1).mean(), np.float32(1e-12))


def _compute_energy_targets(power: Matrix) -> Matrix:
    """Label high-energy frames SPEECH, frames near the noise floor NON_SPEECH, others IGNORED."""
    level_db = 10 * np.log10(power[:, 2:].sum(axis=1) + 1e-12)
    floor_db = np.percentile(level_db, 5)
    peak_db = level_db.max()
    is_speech = level_db > np.clip(floor_db + 12, peak_db - 32, peak_db - 12)
    is_above_floor = level_db > np.clip(floor_db + 7, peak_db - 45, peak_db - 25)
    for previous_index, next_index in pairwise(np.flatnonzero(is_speech)):
        if next_index - previous_index <= _MAX_BRIDGED_GAP_FRAMES:
            is_speech[previous_index:next_index] = True
    neighbor_counts = np.convolve(is_speech, np.ones(2 * _COLLAR_FRAMES + 1), "full")
    is_in_collar = neighbor_counts[_COLLAR_FRAMES:-_COLLAR_FRAMES] > 0
    other_targets = np.where(is_above_floor | is_in_collar, IGNORED, NON_SPEECH)
    return np.where(is_speech, SPEECH, other_targets).astype(np.float32)
