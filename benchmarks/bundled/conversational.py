"""Evaluation of a model on conversations and music, neither of which is in its training data."""

from collections.abc import Iterable, Sequence
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

from benchmarks.common.data import CONVERSATIONS, TEST_MUSIC, DataDirectory
from intone.audio import SAMPLE_RATE, read_audio
from intone.inference.pipeline import ScoredRecording
from intone.recognizer import Recognizer
from intone.results import Segment


class DecisionSettings(NamedTuple):
    """The `predict` options that trade recall for fewer false alarms."""

    priors: str | None = None
    min_confidence: float = 0.0


DEFAULT_SETTINGS = DecisionSettings()
DECISION_SETTINGS = {
    "default settings": DEFAULT_SETTINGS,
    "--min-confidence 0.6": DecisionSettings(min_confidence=0.6),
    "--priors neutral=0.8": DecisionSettings(priors="neutral=0.8"),
    "--priors neutral=0.95": DecisionSettings(priors="neutral=0.95"),
}


def classify_segments(
    recognizer: Recognizer,
    recordings: Iterable[ScoredRecording],
    settings: DecisionSettings = DEFAULT_SETTINGS,
) -> list[Segment]:
    """Return the segments of all `recordings`, classified under `settings`."""
    adapted = recognizer.adapted(priors=settings.priors)
    return [
        segment
        for recording in recordings
        for segment in adapted.summarise(recording, settings.min_confidence).segments
    ]


def compute_time_fractions(segments: Sequence[Segment], labels: Sequence[str]) -> dict[str, float]:
    """Return the total duration of `segments` as "seconds", and each label's fraction of it."""
    total_seconds = sum(segment.duration for segment in segments)
    results = {"seconds": total_seconds}
    for label in labels:
        label_seconds = sum(segment.duration for segment in segments if segment.emotion == label)
        results[label] = label_seconds / total_seconds
    return results


def compute_alarm_rates(segments: Sequence[Segment]) -> dict[str, float]:
    """Return the numbers of angry and of non-neutral segments per hour of speech."""
    hours = sum(segment.duration for segment in segments) / 3600
    return {
        "hours": hours,
        "anger": sum(segment.emotion == "anger" for segment in segments) / hours,
        "any": sum(segment.emotion not in ("neutral", None) for segment in segments) / hours,
    }


def count_provisional_events(recognizer: Recognizer, paths: Iterable[Path]) -> dict[str, int]:
    """Count a stream's provisional events, their label changes, and matches of the final label."""
    counts = {"events": 0, "changes": 0, "as_final": 0}
    for path in paths:
        provisional_labels = []
        for event in recognizer.stream(SAMPLE_RATE).run([read_audio(path)]):
            if not event.final:
                provisional_labels.append(event.emotion)
                continue
            counts["events"] += len(provisional_labels)
            counts["changes"] += sum(
                previous != current for previous, current in pairwise(provisional_labels)
            )
            counts["as_final"] += provisional_labels.count(event.emotion)
            provisional_labels = []
    return counts


def evaluate_conversations(data: DataDirectory, recognizer: Recognizer) -> dict:
    """Return the label distribution, stream stability and false-alarm rates of `recognizer`."""
    recordings_by_set = {}
    time_fractions = {}
    provisional_counts = {}
    for name in CONVERSATIONS:
        paths = data.list_conversations(name)
        recordings_by_set[name] = [recognizer.score(path) for path in paths]
        segments = classify_segments(recognizer, recordings_by_set[name])
        time_fractions[name] = compute_time_fractions(segments, recognizer.labels)
        provisional_counts[name] = count_provisional_events(recognizer, paths)

    recordings = list(chain.from_iterable(recordings_by_set.values()))
    alarm_rates = {
        name: compute_alarm_rates(classify_segments(recognizer, recordings, settings))
        for name, settings in DECISION_SETTINGS.items()
    }
    music_result = recognizer.predict(read_audio(data.get_music_path(TEST_MUSIC)), SAMPLE_RATE)
    return {
        "conversations": time_fractions,
        "provisional": provisional_counts,
        "alarms_an_hour": alarm_rates,
        "music_with_an_emotion": music_result.speech_seconds / music_result.duration,
    }
