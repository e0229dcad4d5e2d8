"""Selecting the neutral reference clips on which a speaker-conditioned model scores a corpus."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from intone.corpora import Clip
from intone.labels import standardize_label

# With one neutral clip, only that clip would lack a reference, which would reveal its label.
_MIN_NEUTRAL_CLIP_COUNT = 2


class ReferencePool:
    """The neutral clips of each speaker in `clips` who has at least two.

    Attributes:
        speakers: The IDs of those speakers.
    """

    def __init__(self, clips: Sequence[Clip]) -> None:
        neutral_clips = defaultdict(list)
        for clip in clips:
            if clip.speaker and clip.label and standardize_label(clip.label) == "neutral":
                neutral_clips[clip.speaker].append(clip)
        self._clips_by_speaker: dict[str | None, list[Clip]] = {
            speaker: speaker_clips
            for speaker, speaker_clips in neutral_clips.items()
            if len(speaker_clips) >= _MIN_NEUTRAL_CLIP_COUNT
        }
        self.speakers = self._clips_by_speaker.keys()

    def sample_reference(self, clip: Clip, rng: np.random.Generator) -> Clip | None:
        """Return a random neutral clip of the same speaker, never `clip` itself; None if none."""
        candidates = self._clips_by_speaker.get(clip.speaker)
        if not candidates:
            return None
        reference = clip
        while reference is clip:
            reference = candidates[rng.integers(len(candidates))]
        return reference


def assign_references(clips: Sequence[Clip]) -> dict[Clip, Clip]:
    """Draw a reference from `clips`, with a fixed seed, for each clip that can have one."""
    pool = ReferencePool(clips)
    rng = np.random.default_rng(0)
    return {clip: reference for clip in clips if (reference := pool.sample_reference(clip, rng))}


def describe_conditioning(test_sets: Sequence[Sequence[Clip]]) -> tuple[str, list[str]]:
    """Return the protocol clause for conditioned scores, and a note on clips with no reference."""
    clip_count = sum(len(clips) for clips in test_sets)
    conditioned_count = sum(len(assign_references(clips)) for clips in test_sets)
    notes = []
    if conditioned_count < clip_count:
        notes.append(
            f"{clip_count - conditioned_count} of {clip_count} test clips are scored without "
            "speaker conditioning, which needs a speaker ID and two neutral test clips per speaker"
        )
    if not conditioned_count:
        return "without speaker conditioning", notes
    return "conditioned on another neutral clip of the same speaker", notes
