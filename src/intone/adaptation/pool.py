"""The candidate pool of `intone label`: speech segments, with the parent model's outputs."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import batched
from pathlib import Path

import numpy as np

import intone
from intone.adaptation.examples import Examples
from intone.batch import BatchOptions, ScoredOutcome
from intone.corpora import Clip
from intone.corpora.cache import ClipCache
from intone.errors import CorpusError
from intone.io.inputs import InputItem
from intone.models.store import compute_model_digest
from intone.recognizer import Recognizer
from intone.results import Failure, Span
from intone.utils.progress import escape_control_characters, show_progress

logger = logging.getLogger(__name__)

_MAX_SEGMENTS = 3000  # a few hours of speech, far more than one user labels
# Shorter segments are hard to label, so they are used only to reach _MIN_POOL_SEGMENTS.
_MIN_SEGMENT_SECONDS = 1.0
_MIN_POOL_SEGMENTS = 60
_ITEMS_PER_BATCH = 16
# A spreadsheet can round a row's times, and another model can find other segment boundaries.
_MIN_INTERSECTION_OVER_UNION = 0.5
_TIME_TOLERANCE_SECONDS = 5e-4
_NO_CHANNEL = -1  # stands for None in a segment record


class Pool:
    """Candidate segments, each with a start and an end, and one row of `examples` for each."""

    def __init__(self, clips: list[Clip], examples: Examples) -> None:
        self.clips = clips
        self.examples = examples
        self._times = np.array([(clip.start, clip.end) for clip in clips], float)
        self._indices_by_track: dict[tuple[Path, int | None], list[int]] = defaultdict(list)
        resolve_path = cache(Path.resolve)
        for index, clip in enumerate(clips):
            self._indices_by_track[resolve_path(clip.path), clip.channel].append(index)

    def find_segment(self, resolved_path: Path, span: Span) -> int | None:
        """Return the index of the segment that mostly overlaps `span`, or else starts with it."""
        indices = self._indices_by_track.get((resolved_path, span.channel))
        if not indices:
            return None
        starts, ends = self._times[indices].T
        intersections = np.minimum(ends, span.end) - np.maximum(starts, span.start)
        overlaps = intersections / (np.maximum(ends, span.end) - np.minimum(starts, span.start))
        if overlaps.max() > _MIN_INTERSECTION_OVER_UNION:
            return indices[overlaps.argmax()]
        offsets = np.abs(starts - span.start)
        return indices[offsets.argmin()] if offsets.min() < _TIME_TOLERANCE_SECONDS else None


def build_pool(recognizer: Recognizer, items: Sequence[InputItem | Failure], channel: str) -> Pool:
    """Score recordings in a seeded random order until the pool is full.

    Results are cached on disk. A recording that fails is logged and skipped.

    Args:
        recognizer: The parent model.
        items: The recordings or table rows.
        channel: The channel mode, as for `Recognizer.predict`.

    Raises:
        CorpusError: If no item contains speech.
    """
    clips: list[Clip] = []
    pool_records = []
    segment_keys = set()
    scored_items = _iter_segment_records(recognizer, items, channel)
    for item, records in show_progress(scored_items, "Finding speech", len(items)):
        sampled_indices = np.random.default_rng(0).permutation(len(records))[:_MAX_SEGMENTS]
        resolved_path = Path(item.path).resolve()
        for record in records[np.sort(sampled_indices)]:
            clip = _build_clip(item, record)
            key = (resolved_path, clip.channel, clip.start, clip.end)
            if key not in segment_keys:  # the inputs can list a recording twice
                segment_keys.add(key)
                clips.append(clip)
                pool_records.append(record)
        if len(clips) >= _MAX_SEGMENTS:
            break
    if not clips:
        raise CorpusError(f"no speech to label was found in the {len(items)} input(s)")
    records = np.array(pool_records)
    durations = np.diff(records["times"])[:, 0].astype(np.float32)
    longest_durations = np.sort(durations)[-_MIN_POOL_SEGMENTS:]
    min_duration = min(_MIN_SEGMENT_SECONDS, longest_durations[0])
    kept_indices = np.flatnonzero(durations >= min_duration)
    examples = Examples(records["logits"], records["features"].astype(np.float32), durations)
    return Pool([clips[index] for index in kept_indices], examples[kept_indices])


def _build_clip(item: InputItem, record: np.void) -> Clip:
    start, end = record["times"]
    return Clip(
        id=item.file,
        path=Path(item.path),
        corpus="",
        speaker=item.speaker,
        start=round(float(start), 3),
        end=round(float(end), 3),
        channel=None if record["channel"] == _NO_CHANNEL else int(record["channel"]),
    )


def _iter_segment_records(
    recognizer: Recognizer, items: Sequence[InputItem | Failure], channel: str
) -> Iterator[tuple[InputItem, np.ndarray]]:
    """Yield each readable item with its segment records, in a seeded random order."""
    predictor = recognizer.with_features().create_batch_predictor(BatchOptions(channel=channel))
    clip_cache = ClipCache()
    settings = (compute_model_digest(recognizer.directory), channel)

    def get_cache_key(item: InputItem) -> tuple[str, Clip]:
        kind = f"segments {intone.__version__} {settings} {item.span}"
        return kind, Clip(id="", path=Path(item.path), corpus="")

    shuffled_items = [items[index] for index in np.random.default_rng(0).permutation(len(items))]
    for batch in batched(shuffled_items, _ITEMS_PER_BATCH, strict=False):
        lookups = []
        for item in batch:
            if isinstance(item, Failure):
                _log_failure(item)
            else:
                lookups.append((item, clip_cache.get(*get_cache_key(item))))
        outcomes = predictor.predict_items([item for item, records in lookups if records is None])
        for item, records in lookups:
            if records is None:
                outcome = next(outcomes)
                if isinstance(outcome.result, Failure):
                    _log_failure(outcome.result)
                    continue
                records = _build_segment_records(outcome)
                clip_cache.put(*get_cache_key(item), records)
            yield item, records


def _log_failure(failure: Failure) -> None:
    logger.error("%s: %s", escape_control_characters(failure.file), failure.error)


def _build_segment_records(outcome: ScoredOutcome) -> np.ndarray:
    """Return a structured array with the times, channel, logits and features of each segment."""
    default_channel = _NO_CHANNEL
    if outcome.item and outcome.item.span and outcome.item.span.channel is not None:
        default_channel = outcome.item.span.channel
    first_outputs = outcome.segments[0].outputs if outcome.segments else {}
    dtype = [
        ("times", np.float64, (2,)),
        ("channel", np.int16),
        ("logits", np.float32, (len(first_outputs.get("logits", ())),)),
        ("features", np.float32, (len(first_outputs.get("features", ())),)),
    ]
    records = [
        (
            (segment.start, segment.end),
            default_channel if segment.channel is None else segment.channel,
            segment.outputs.get("logits", ()),
            segment.outputs["features"],
        )
        for segment in outcome.segments
    ]
    return np.array(records, dtype)
