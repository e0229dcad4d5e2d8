"""The labels that a model gives to speech that is assumed to be neutral, by set and by speaker."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

from benchmarks.bundled.conversational import compute_time_fractions
from benchmarks.common.data import COMMON_VOICE, VALIDATION_CONVERSATIONS, DataDirectory
from intone.io.transcripts import read_segments
from intone.recognizer import Recognizer
from intone.results import Result, Segment, Span

# A speaker with less speech has too few segments for a rate of their own.
MIN_SPEAKER_SECONDS = 15


def evaluate_false_alarms(data: DataDirectory, recognizer: Recognizer) -> dict[str, dict]:
    """Return each label's fraction of the speech time, for each set and each of its speakers."""
    segments_by_set = {
        name: predict_conversations(data, recognizer, name) for name in VALIDATION_CONVERSATIONS
    }
    segments_by_set[COMMON_VOICE] = predict_common_voice(data, recognizer)
    results = {}
    for name, segments_by_speaker in segments_by_set.items():
        all_segments = list(chain.from_iterable(segments_by_speaker.values()))
        speaker_fractions = [
            compute_time_fractions(segments, ("neutral", "anger"))
            for segments in segments_by_speaker.values()
            if sum(segment.duration for segment in segments) >= MIN_SPEAKER_SECONDS
        ]
        fractions = compute_time_fractions(all_segments, recognizer.labels)
        # Speaker IDs are omitted: Common Voice's terms forbid identifying its speakers.
        results[name] = {**fractions, "speakers": speaker_fractions}
    return results


def predict_conversations(
    data: DataDirectory, recognizer: Recognizer, name: str
) -> dict[str, list[Segment]]:
    """Return the segments of each speaker. A recording without RTTM turns has one speaker."""
    rttm_path = data.path / "ordinary" / name / "turns.rttm"
    turns = read_segments(rttm_path, "mix") if rttm_path.exists() else []
    segments_by_speaker = defaultdict(list)
    for path in data.list_conversations(name):
        recording_turns = [turn for recording_name, turn in turns if recording_name == path.stem]
        for segment in recognizer.predict(path).segments:
            speaker = find_speaker(segment, recording_turns) or path.stem
            segments_by_speaker[speaker].append(segment)
    return segments_by_speaker


def predict_common_voice(data: DataDirectory, recognizer: Recognizer) -> dict[str, list[Segment]]:
    """Return the segments of each held-out speaker. Each clip is predicted on its own."""
    clips = data.load_common_voice(held_out=True).clips
    results = recognizer.predict_all(clip.path for clip in clips)
    segments_by_speaker = defaultdict(list)
    for clip, result in zip(clips, results, strict=True):
        if isinstance(result, Result):
            segments_by_speaker[str(clip.speaker)] += result.segments
    return segments_by_speaker


def find_speaker(segment: Span, turns: Sequence[Span]) -> str | None:
    """Return the speaker of the turn that overlaps `segment` most, or None without `turns`."""

    def compute_overlap(turn: Span) -> float:
        return min(turn.end, segment.end) - max(turn.start, segment.start)

    return max(turns, key=compute_overlap).speaker if turns else None
