"""Score a whole recording, and aggregate its segments into a `Result`."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Protocol

import numpy as np

from intone.audio import Block, Recording
from intone.inference.postprocessing import (
    DecisionRule,
    LogitAdjustment,
    ScoredSegment,
    classify_span,
    postprocess_segment,
)
from intone.inference.scoring import SegmentScorer
from intone.inference.speaker_baseline import SpeakerBaselines
from intone.models import ModelConfig
from intone.results import Result, Segment, Span, join_span_texts
from intone.utils.arrays import Matrix
from intone.utils.parallel import map_in_order
from intone.vad.utterance import Utterance


class Segmenter(Protocol):
    """Anything that finds utterances in audio."""

    def run(self, blocks: Iterable[Block]) -> Iterator[Utterance]:
        """Yield the utterances in consecutive 16 kHz blocks of shape (channels, samples)."""


@dataclass(frozen=True)
class ScoredRecording:
    """The model's raw outputs for a recording. Later stages need neither audio nor network.

    Attributes:
        name: The recording's path, or None for in-memory audio.
        duration: Length of the recording in seconds.
        segments: The speech segments, with their raw outputs.
        warnings: As in `Result`.
        notes: As in `Result`.
        user_segments: The user-supplied segments, if any. A segment's `id` is an index into them.
        start: As in `Result`.
    """

    name: str | None
    duration: float
    segments: list[ScoredSegment]
    warnings: list[str]
    notes: list[str]
    user_segments: Sequence[Span] | None = None
    start: float = 0.0

    def compute_mean_output(self, output_name: str) -> Matrix:
        """Return the duration-weighted mean of one raw output, such as "embedding"."""
        outputs = [segment.outputs[output_name] for segment in self.segments]
        return average_by_duration(self.segments, outputs)

    def split_by_user_segment(self) -> list[ScoredRecording]:
        """Return one recording per user-supplied segment. Times stay relative to the original.

        The duration is zero or negative for a segment that starts after the recording ends.
        """
        segments_by_index = defaultdict(list)
        for segment in self.segments:
            segments_by_index[segment.id].append(replace(segment, id=None))
        return [
            replace(
                self,
                duration=min(span.end, self.duration) - span.start,
                segments=segments_by_index[index],
                user_segments=None,
                start=span.start,
            )
            for index, span in enumerate(self.user_segments or ())
        ]

    def __repr__(self) -> str:
        return (
            f"<ScoredRecording name={self.name!r} duration={self.duration:.3f} "
            f"segments={len(self.segments)}>"
        )


def score_recording(
    recording: Recording,
    segmenter: Segmenter,
    scorer: SegmentScorer,
    threads: int,
    core_semaphore: threading.Semaphore | None = None,
) -> ScoredRecording:
    """Decode a recording, detect its utterances and score them.

    Args:
        recording: The audio.
        segmenter: Finds the utterances.
        scorer: Scores each utterance.
        threads: With more than 1, utterances are scored in parallel with decoding.
        core_semaphore: A CPU budget shared with other calls; used only if `threads` exceeds 1.

    Raises:
        AudioError: If the recording cannot be decoded.
    """
    utterances = segmenter.run(recording.iter_blocks())
    if threads > 1:
        segment_lists = map_in_order(scorer, utterances, threads, core_semaphore=core_semaphore)
    else:
        segment_lists = map(scorer, utterances)
    with recording.attach_name_to_errors():
        segments = list(chain.from_iterable(segment_lists))
    return ScoredRecording(
        recording.name, recording.duration, segments, recording.warnings, recording.notes
    )


def build_result(
    scored: ScoredRecording,
    config: ModelConfig,
    adjustment: LogitAdjustment,
    decision_rule: DecisionRule,
) -> Result:
    """Postprocess every segment and aggregate them. This is a pure function.

    Args:
        scored: The raw outputs.
        config: The configuration of the model that produced them.
        adjustment: Speaker bias and priors.
        decision_rule: Chooses each label.
    """
    baselines = SpeakerBaselines(config, adjustment)
    segments = []
    for scored_segment in sorted(scored.segments, key=lambda segment: segment.start):
        corrected_segment = baselines.correct_segment(scored_segment)
        baselines.add_segment(scored_segment)
        segments.append(postprocess_segment(corrected_segment, config, adjustment, decision_rule))
    speech_seconds = sum(segment.duration for segment in segments)
    warnings = list(scored.warnings)
    if scored.user_segments is not None:
        scored_indices = {segment.id for segment in segments}
        unscored_spans = [
            span for index, span in enumerate(scored.user_segments) if index not in scored_indices
        ]
        if unscored_spans:
            warnings.append(
                f"{len(unscored_spans)} user-supplied segments contain no speech or start after "
                f"the end, and were not scored (the first starts at {unscored_spans[0].start:g} s)"
            )
        segments = _merge_by_user_segment(
            segments, scored.user_segments, scored.duration, decision_rule
        )
    segments.sort(key=lambda segment: (segment.start, segment.channel or 0))
    overall = average_segments(segments, Span(0, scored.duration), decision_rule)
    return Result(
        file=scored.name,
        duration=scored.duration,
        emotion=overall.emotion,
        confidence=overall.confidence,
        scores=overall.scores,
        segments=segments,
        warnings=warnings,
        ratings=overall.ratings,
        speech_seconds=speech_seconds,
        notes=scored.notes,
        start=scored.start,
    )


def _merge_by_user_segment(
    segments: Sequence[Segment],
    user_segments: Sequence[Span],
    recording_duration: float,
    decision_rule: DecisionRule,
) -> list[Segment]:
    """Return one segment per user-supplied segment and channel."""
    groups = defaultdict(list)
    for segment in segments:
        groups[segment.id or 0, segment.channel].append(segment)
    merged_segments = []
    for (index, channel), group in groups.items():
        user_segment = user_segments[index]
        span = replace(
            user_segment,
            end=min(user_segment.end, recording_duration),
            channel=channel,
            speaker=user_segment.speaker or _find_dominant_speaker(group),
            text=join_span_texts(group),
        )
        merged_segments.append(average_segments(group, span, decision_rule))
    return merged_segments


def _find_dominant_speaker(segments: Sequence[Segment]) -> str | None:
    milliseconds_by_speaker = Counter[str | None]()
    for segment in segments:
        milliseconds_by_speaker[segment.speaker] += round(1000 * segment.duration)
    return milliseconds_by_speaker.most_common(1)[0][0]


def average_segments(
    segments: Sequence[Segment], span: Span, decision_rule: DecisionRule
) -> Segment:
    """Return `span` with the duration-weighted mean of the segments' scores and ratings.

    Both are empty if `segments` is empty.
    """
    if not segments:
        return classify_span(span, {}, {}, decision_rule)

    def average_values(mappings: Sequence[dict[str, float]]) -> dict[str, float]:
        means = average_by_duration(segments, [list(mapping.values()) for mapping in mappings])
        return dict(zip(mappings[0], means.tolist(), strict=True))

    scores = average_values([segment.scores for segment in segments])
    ratings = average_values([segment.ratings for segment in segments])
    return classify_span(span, scores, ratings, decision_rule)


def average_by_duration(spans: Sequence[Span], rows: Sequence[Matrix | list[float]]) -> Matrix:
    """Return the mean of `rows`, each weighted by the duration of the corresponding span."""
    durations = np.array([span.duration for span in spans])
    return (np.array(rows) * durations[:, None]).sum(axis=0) / durations.sum()
