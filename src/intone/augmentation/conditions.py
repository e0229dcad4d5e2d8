"""Deterministic test conditions, built from the training transforms."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from intone.audio import Samples
from intone.augmentation import effects, voice
from intone.augmentation.augmenter import load_noises
from intone.augmentation.codecs import CODECS, transcode
from intone.errors import UsageError


@dataclass(frozen=True)
class _ParameterRange:
    minimum: float
    maximum: float
    example: float


_PARAMETER_RANGES = {
    "noise": _ParameterRange(-20, 100, example=10),
    "speed": _ParameterRange(0.5, 2, example=1.1),
    "pitch": _ParameterRange(-12, 12, example=2),
    "formants": _ParameterRange(0.5, 2, example=1.1),
}
_PARAMETERLESS_CONDITIONS = ("reverb", "microphone", "telephone", *CODECS, "masks")
_SYNTHETIC_NOISE_SAMPLES = 2**16


class Conditions:
    """A chain of transforms, seeded by the audio so that equal input gives equal output.

    Args:
        specifications: `NAME` or `NAME=NUMBER` strings, applied in order.
        noise: A directory of noise recordings, or a glob pattern within one. If None, the
            `noise` condition uses synthetic noise.

    Attributes:
        description: The conditions, as text for an evaluation's protocol.

    Raises:
        UsageError: If a specification is invalid, or `noise` is set without a `noise` condition
            or matches no recording.
    """

    def __init__(self, specifications: Sequence[str], noise: Path | None = None) -> None:
        self._steps = [_parse_condition(specification) for specification in specifications]
        self._noises: list[Samples] = []
        self.description = "under " + ", ".join(
            f"{name}={value:g}" if name in _PARAMETER_RANGES else name
            for name, value in self._steps
        )
        if noise is None:
            return
        if "noise" not in dict(self._steps):
            raise UsageError(
                f"--noise {noise} requires a noise condition with an SNR in dB, "
                "such as --condition noise=10"
            )
        if noise.is_dir():
            self._noises = load_noises(noise)
        else:
            self._noises = load_noises(noise.parent, noise.name)
        self.description += f" ({len(self._noises)} noise recordings)"

    def __call__(self, samples: Samples) -> Samples:
        """Return `samples` with every condition applied."""
        rng = np.random.default_rng(zlib.crc32(samples.tobytes()))
        for name, value in self._steps:
            samples = self._apply_condition(name, value, samples, rng)
        return samples

    def _apply_condition(
        self, name: str, value: float, samples: Samples, rng: Generator
    ) -> Samples:
        match name:
            case "noise":
                noises = self._noises or [
                    effects.generate_colored_noise(_SYNTHETIC_NOISE_SAMPLES, rng)
                ]
                return effects.add_noise(samples, noises[rng.integers(len(noises))], value, rng)
            case "speed":
                return voice.change_speed(samples, value)
            case "pitch":
                return voice.shift_pitch(samples, value)
            case "formants":
                return voice.shift_formants(samples, value)
            case "reverb":
                return effects.add_reverb(samples, rng)
            case "microphone":
                return effects.apply_random_equalizer(samples, rng)
            case "telephone":
                return effects.simulate_telephone(samples)
            case "masks":
                return effects.apply_time_frequency_masks(samples, rng)
            case _:
                return transcode(samples, name)


def _parse_condition(specification: str) -> tuple[str, float]:
    """Return the condition's name and parameter value (0 if it has no parameter)."""
    name, _, value_text = specification.lower().partition("=")
    name = name.strip()
    value_text = value_text.strip()
    if name in _PARAMETERLESS_CONDITIONS and not value_text:
        return name, 0
    if name not in _PARAMETER_RANGES:
        examples = [f"{key}={limits.example}" for key, limits in _PARAMETER_RANGES.items()]
        examples.extend(_PARAMETERLESS_CONDITIONS)
        raise UsageError(
            f"invalid --condition {specification!r}; valid examples: {', '.join(examples)}"
        )
    limits = _PARAMETER_RANGES[name]
    try:
        value = float(value_text.removesuffix("db"))
    except ValueError:
        value = np.nan  # Fails the range check.
    if not limits.minimum <= value <= limits.maximum:
        raise UsageError(
            f"invalid --condition {specification!r}: {name} requires a number from "
            f"{limits.minimum} to {limits.maximum}, such as {name}={limits.example}"
        )
    return name, value
