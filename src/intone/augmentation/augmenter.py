"""Random, label-preserving augmentation of training audio."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated

from numpy.random import Generator
from pydantic import Field

from intone.audio import SAMPLE_RATE, Samples, find_audio_files, read_audio
from intone.augmentation import effects, voice
from intone.augmentation.codecs import CODECS, transcode
from intone.errors import UsageError
from intone.utils.setting_types import (
    NonNegativeInt,
    PathString,
    PositiveInt,
    SettingsSection,
    TupleOf,
    UnitFloat,
)

_MAX_NOISE_SECONDS = 30  # Per file, because all noise files are held in memory.
_RECORDED_NOISE_PROBABILITY = 0.7  # Otherwise the noise is synthetic.
_SYNTHETIC_NOISE_SAMPLES = 2**15


@dataclass(frozen=True)
class AugmentationSettings(SettingsSection):
    """The [augmentation] section of a recipe. Field names are recipe keys.

    Each `*_chance` is the probability of one transform, sampled independently per example.

    Attributes:
        noise_folder: Directory of noise recordings, used in addition to synthetic noise.
        noise_files: Glob pattern that selects file names in `noise_folder`.
        copies: Number of augmented copies per clip, for recipes that cache them.
        voices_below: Corpora with fewer clips than this get speaker perturbation by default.
    """

    speed_chance: UnitFloat = 0.0
    speed_range: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    reverb_chance: UnitFloat = 0.0
    microphone_chance: UnitFloat = 0.0
    noise_chance: UnitFloat = 0.0
    noise_snr_db: TupleOf[float] = (5.0, 40.0)
    noise_folder: PathString = ""
    noise_files: str = "*"
    telephone_chance: UnitFloat = 0.0
    pitch_chance: UnitFloat = 0.0
    pitch_semitones: Annotated[float, Field(gt=0, le=12)] = 3.0
    formant_chance: UnitFloat = 0.0
    formant_range: Annotated[float, Field(ge=0, le=0.5)] = 0.12
    codec_chance: UnitFloat = 0.0
    mask_chance: UnitFloat = 0.0
    copies: PositiveInt = 1
    voices_below: NonNegativeInt = 0

    def resolve_for_corpus(self, clip_count: int) -> AugmentationSettings:
        """Return the effective settings for a corpus of `clip_count` clips.

        Below `voices_below` clips, speed, pitch and formant perturbation get default
        probabilities where theirs are zero: a small corpus has the least speaker diversity, and
        is the cheapest to augment.
        """
        if clip_count >= self.voices_below:
            return self
        return replace(
            self,
            speed_chance=self.speed_chance or 0.4,
            pitch_chance=self.pitch_chance or 0.7,
            formant_chance=self.formant_chance or 0.7,
        )

    @property
    def is_enabled(self) -> bool:
        """Whether any transform has a nonzero probability."""
        names = [field.name for field in fields(self) if field.name.endswith("_chance")]
        return any(getattr(self, name) for name in names)


class Augmenter:
    """Applies a random subset of the transforms that `settings` enables.

    Raises:
        UsageError: If `settings.noise_folder` is set and has no usable noise recording.
    """

    def __init__(self, settings: AugmentationSettings) -> None:
        self._settings = settings
        self.noises: list[Samples] = []
        if settings.noise_folder:
            self.noises = load_noises(Path(settings.noise_folder), settings.noise_files)

    def __call__(self, samples: Samples, rng: Generator) -> Samples:
        """Return augmented `samples`, whose length may differ.

        Transforms run in signal-chain order: speaker, room, microphone, transmission channel.
        """
        settings = self._settings
        if rng.random() < settings.speed_chance:
            samples = voice.change_speed(samples, 1 + settings.speed_range * rng.uniform(-1, 1))
        if rng.random() < settings.pitch_chance:
            samples = voice.shift_pitch(samples, settings.pitch_semitones * rng.uniform(-1, 1))
        if rng.random() < settings.formant_chance:
            samples = voice.shift_formants(samples, 1 + settings.formant_range * rng.uniform(-1, 1))
        if rng.random() < settings.reverb_chance:
            samples = effects.add_reverb(samples, rng)
        if rng.random() < settings.noise_chance:
            snr_db = rng.uniform(min(settings.noise_snr_db), max(settings.noise_snr_db))
            samples = effects.add_noise(samples, self._sample_noise(rng), snr_db, rng)
        if rng.random() < settings.microphone_chance:
            samples = effects.apply_random_equalizer(samples, rng)
        if rng.random() < settings.telephone_chance:
            samples = effects.simulate_telephone(samples)
        if rng.random() < settings.codec_chance:
            samples = transcode(samples, str(rng.choice(list(CODECS))))
        if rng.random() < settings.mask_chance:
            samples = effects.apply_time_frequency_masks(samples, rng)
        return samples

    def _sample_noise(self, rng: Generator) -> Samples:
        if self.noises and rng.random() < _RECORDED_NOISE_PROBABILITY:
            return self.noises[rng.integers(len(self.noises))]
        return effects.generate_colored_noise(_SYNTHETIC_NOISE_SAMPLES, rng)


def load_noises(directory: Path, pattern: str = "*") -> list[Samples]:
    """Decode the noise recordings under `directory` whose paths match the glob `pattern`.

    Returns:
        The first 30 s of each recording. All-zero recordings are omitted.

    Raises:
        UsageError: If no recording remains.
    """
    paths = find_audio_files(directory) if directory.is_dir() else []
    max_samples = _MAX_NOISE_SECONDS * SAMPLE_RATE
    # The copy releases the rest of the decoded buffer.
    decoded = [read_audio(path)[:max_samples].copy() for path in paths if path.match(pattern)]
    noises = [noise for noise in decoded if noise.any()]
    if not noises:
        raise UsageError(f"no noise recordings match {pattern!r} in {directory}")
    return noises
