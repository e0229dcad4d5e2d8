"""Whether the speaker baseline suppresses anger that lasts for a whole recording."""

from dataclasses import replace
from itertools import cycle

import numpy as np

from benchmarks.bundled.conversational import compute_time_fractions
from benchmarks.common.clips import group_by_speaker
from benchmarks.common.data import DataDirectory
from intone.audio import SAMPLE_RATE, read_audio
from intone.corpora import Clip
from intone.inference.pipeline import ScoredRecording
from intone.recognizer import Recognizer

DURATIONS_SECONDS = (30, 180)


def evaluate_sustained_anger(data: DataDirectory, recognizer: Recognizer) -> dict[str, dict]:
    """Score one all-angry recording for each ESD speaker, with and without the baseline.

    Returns:
        By duration and setting, the fractions of recordings and of speech time labeled anger.
    """
    clips_by_speaker = group_by_speaker(data.load_corpora("esd", labels=("anger",)).clips)
    recordings = [
        recognizer.score(concatenate_clips(clips, max(DURATIONS_SECONDS)), SAMPLE_RATE)
        for clips in clips_by_speaker.values()
    ]
    recognizers = {
        "with_baseline": recognizer,
        "without_baseline": recognizer.adapted(speaker_baseline=False),
    }
    return {
        str(seconds): {
            setting: measure_anger(adapted, recordings, seconds)
            for setting, adapted in recognizers.items()
        }
        for seconds in DURATIONS_SECONDS
    }


def concatenate_clips(clips: list[Clip], seconds: int) -> np.ndarray:
    """Join `clips` with their own leading and trailing pauses, repeating them up to `seconds`."""
    waveforms = cycle([read_audio(clip.path) for clip in clips])
    samples = np.zeros(0, np.float32)
    while len(samples) < seconds * SAMPLE_RATE:
        samples = np.concatenate([samples, next(waveforms)])
    return samples[: seconds * SAMPLE_RATE]


def measure_anger(
    recognizer: Recognizer, recordings: list[ScoredRecording], seconds: int
) -> dict[str, float]:
    """Return the anger rates in the first `seconds` of `recordings`."""
    results = []
    for recording in recordings:
        segments = [segment for segment in recording.segments if segment.end <= seconds]
        results.append(recognizer.summarise(replace(recording, segments=segments)))
    all_segments = [segment for result in results for segment in result.segments]
    return {
        "recordings": float(np.mean([result.emotion == "anger" for result in results])),
        "time": compute_time_fractions(all_segments, ["anger"])["anger"],
    }
