"""The speech on which `intone convert` calibrates int8 weights and checks its output."""

import os
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np

from intone.audio import SAMPLE_RATE, AudioFile, Samples, find_audio_files
from intone.augmentation import effects
from intone.augmentation.voice import change_speed
from intone.errors import UsageError
from intone.models import BUNDLED_DIRECTORY
from intone.vad.multichannel import ChannelSegmenter
from intone.vad.segmenter import MAX_MARGIN_SECONDS

REFERENCE_SPEECH_PATH = BUNDLED_DIRECTORY / "reference-speech.opus"
CLIP_COUNT = 96
_MIN_UTTERANCE_COUNT = 4


def load_conversion_clips(paths: Sequence[str | os.PathLike[str]]) -> list[Samples]:
    """Return CLIP_COUNT utterances in a seeded random order.

    Args:
        paths: The user's recordings and directories; if empty, the bundled synthetic speech is
            used. If there are too few utterances, augmented copies are added.

    Raises:
        AudioError: If a recording cannot be decoded.
        UsageError: If `paths` contain almost no speech.
    """
    rng = np.random.default_rng(0)
    files = [
        file
        for path in map(Path, paths or [REFERENCE_SPEECH_PATH])
        for file in (find_audio_files(path) if path.is_dir() else [path])
    ]
    utterances_per_file = -(-CLIP_COUNT // max(len(files), 1))
    clip_lists = (
        _read_utterances(files[index], utterances_per_file) for index in rng.permutation(len(files))
    )
    clips = list(islice(chain.from_iterable(clip_lists), CLIP_COUNT))
    if len(clips) < _MIN_UTTERANCE_COUNT:
        raise UsageError(
            f"audio must contain at least {_MIN_UTTERANCE_COUNT} utterances, got {len(clips)}"
        )
    clips += [_augment(clips[index % len(clips)], rng) for index in range(CLIP_COUNT - len(clips))]
    return [
        clips[index] / max(1, np.abs(clips[index]).max()) for index in rng.permutation(CLIP_COUNT)
    ]


def _read_utterances(path: Path, max_count: int) -> list[Samples]:
    recording = AudioFile(path)
    with recording.attach_name_to_errors():
        utterances = islice(ChannelSegmenter("mix").run(recording.iter_blocks()), max_count)
        return [utterance.add_margins(MAX_MARGIN_SECONDS).samples for utterance in utterances]


def _augment(samples: Samples, rng: np.random.Generator) -> Samples:
    samples = effects.apply_random_equalizer(change_speed(samples, rng.uniform(0.8, 1.3)), rng)
    if rng.random() < 0.5:
        samples = effects.add_reverb(samples, rng)
    noise = effects.generate_colored_noise(SAMPLE_RATE, rng)
    samples = effects.add_noise(samples, noise, rng.uniform(10, 50), rng)
    if rng.random() < 0.25:
        samples = effects.simulate_telephone(samples)
    return (samples * 10 ** rng.uniform(-1, 0.2)).astype(np.float32)
