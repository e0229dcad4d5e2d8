"""The batch loop that `Recognizer.predict_all` and every batch command share.

Input items become scoring requests, a backend scores them locally or on a cluster, and the raw
outputs become one outcome per item, in input order.
"""

import logging
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from typing import Any

from intone.audio import AudioFile, PcmFormat
from intone.audio.cancellation import CancellableRecording
from intone.audio.input_forms import AudioLike, is_single_recording, open_audio
from intone.audio.samples import MAX_CHANNEL_COUNT
from intone.errors import AudioError, UsageError
from intone.inference.pipeline import ScoredRecording
from intone.inference.postprocessing import ScoredSegment
from intone.io.dataframes import FrameTable, is_data_frame, to_table_source
from intone.io.inputs import (
    InputItem,
    get_item_paths,
    is_table_input,
    list_input_items,
    map_recordings,
)
from intone.io.segments import SegmentTable
from intone.options import AnnotationOptions
from intone.results import Failure, Outcome, Result, Span
from intone.utils.parallel import CancellationToken, map_with_thread_budget
from intone.utils.validation import check_iterable
from intone.vad.multichannel import parse_channel_mode
from intone.vad.user_segments import describe_time_mismatch, resolve_channel_mode

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class BatchOptions:
    """Options that apply to every input. Most are those of `Recognizer.predict`.

    Attributes:
        sample_rate: Applies only to the inputs that do not have their own.
        segments: One list for every recording, or a table in which each is looked up.
        mono_fallback: Whether to score a mono file even if `channel` is an index that it lacks.
    """

    channel: str | int = "auto"
    track: int | None = None
    encoding: str | PcmFormat | None = None
    sample_rate: int | None = None
    segments: list[Span] | SegmentTable | None = None
    min_confidence: float = 0.0
    annotation: AnnotationOptions = field(default_factory=AnnotationOptions)
    mono_fallback: bool = False


@dataclass(frozen=True, kw_only=True)
class InMemoryItem(InputItem):
    """An input that has no path: an array, bytes or a file object."""

    audio: AudioLike


@dataclass(frozen=True)
class ScoringRequest:
    """One pass over one recording. It is self-contained, so a cluster worker can execute it."""

    audio: AudioLike
    segments: list[Span] | None
    options: BatchOptions


@dataclass(frozen=True)
class ScoredOutcome(Outcome):
    """An outcome that, if it is a success, also has its input item and raw outputs."""

    item: InputItem | None = None
    segments: Sequence[ScoredSegment] = ()


# Returns one value per request, in order. It passes a Failure through unchanged.
Backend = Callable[[Iterable[ScoringRequest | Failure]], Iterator[ScoredRecording | Failure]]
ScoreFunction = Callable[..., ScoredRecording]  # has the signature of Recognizer.score


@dataclass(frozen=True)
class BatchPredictor:
    """Predicts for many inputs. `Recognizer.create_batch_predictor` builds one.

    Attributes:
        backend: Computes the raw outputs.
        build_result: Converts raw outputs and a minimum confidence to a result.
        get_model_key: Returns a value that identifies the model, its profile and its priors.
        options: Options for every input.
    """

    backend: Backend
    build_result: Callable[[ScoredRecording, float], Result]
    get_model_key: Callable[[], object]
    options: BatchOptions

    def get_cache_key(self) -> object:
        """Return a value whose repr identifies the model and the options common to all items."""
        common_options = replace(self.options, segments=None, annotation=AnnotationOptions())
        return self.get_model_key(), common_options, self.options.annotation.get_cache_key()

    def get_item_cache_key(self, item: InputItem) -> object:
        """Return a value whose repr identifies the segments and the transcript of `item`."""
        transcripts = self.options.annotation.transcript
        transcript_version = transcripts.get_version(item.path) if transcripts else None
        return self._get_user_segments(item), transcript_version

    def predict_items(self, items: Sequence[InputItem | Failure]) -> Iterator[ScoredOutcome]:
        """Yield one outcome per item, in order.

        A recording is decoded once for all the items that are spans of it.
        """
        for outcome in map_recordings(self._predict_groups, items):
            yield ScoredOutcome(outcome, outcome.file) if isinstance(outcome, Failure) else outcome

    def predict_sources(self, sources: Iterable[Any]) -> Iterator[ScoredOutcome]:
        """Yield one outcome per recording or table row of `sources`, in order.

        `sources` is consumed lazily, so a generator of arrays needs bounded memory.

        Raises:
            UsageError: If a table is combined with `segments`, or a transcript is ambiguous.
        """
        for is_table, items in self._iter_source_runs(sources):
            if is_table:
                yield from self.predict_items(list(items))
            else:
                for outcomes in self._predict_groups([item] for item in items):
                    yield from outcomes

    def list_source_items(self, sources: Iterable[Any]) -> list[InputItem | Failure]:
        """Expand `sources` to the items that `predict_sources` would predict."""
        return [item for _, items in self._iter_source_runs(sources) for item in items]

    def _iter_source_runs(
        self, sources: Iterable[Any]
    ) -> Iterator[tuple[bool, Iterable[InputItem | Failure]]]:
        """Yield the items of each run of consecutive tables (True) or other sources (False)."""
        transcripts = self.options.annotation.transcript
        for is_table, source_run in groupby(map(to_table_source, sources), is_table_input):
            if is_table and isinstance(self.options.segments, list):
                raise UsageError(
                    "segments cannot be combined with a table input; "
                    "use the table's start and end columns"
                )
            items: Iterable[InputItem | Failure] = _iter_items(
                source_run, include_raw=self.options.encoding is not None
            )
            if transcripts:
                items = list(items)
                transcripts.match_recordings([path for path in get_item_paths(items) if path])
            if isinstance(self.options.segments, SegmentTable):
                items = list(items)
                self.options.segments.check_unambiguous(filter(None, get_item_paths(items)))
            yield is_table, items

    def _predict_groups(
        self, groups: Iterable[Sequence[InputItem | Failure]]
    ) -> Iterator[list[ScoredOutcome]]:
        """Yield each group's outcomes. A group is one item, or spans of one recording."""
        pending_groups: deque[Sequence[InputItem | Failure]] = deque()

        def iter_requests() -> Iterator[ScoringRequest | Failure]:
            for group in groups:
                pending_groups.append(group)
                yield self._build_request(group)

        for scored in self.backend(iter_requests()):
            group = pending_groups.popleft()
            if isinstance(scored, ScoredRecording):
                scored = _reject_mismatched_times(scored, bool(_get_item_spans(group)))
            if isinstance(scored, ScoredRecording) and _get_item_spans(group):
                parts = _split_by_item_span(scored)
            else:
                parts = [scored] * len(group)
            yield [self._build_outcome(item, part) for item, part in zip(group, parts, strict=True)]

    def _build_request(self, group: Sequence[InputItem | Failure]) -> ScoringRequest | Failure:
        item = group[0]
        if isinstance(item, Failure):
            return item
        audio = item.audio if isinstance(item, InMemoryItem) else item.path
        options = replace(self.options, segments=None)  # a cluster need not receive the table
        item_spans = _get_item_spans(group)
        if item_spans:
            return ScoringRequest(audio, item_spans, options)
        segments = self._get_user_segments(item)
        if isinstance(self.options.segments, SegmentTable) and not segments:
            return Failure(item.file, "the --segments file has no rows for this recording")
        channel = resolve_channel_mode(options.channel, segments)
        return ScoringRequest(audio, segments, replace(options, channel=channel))

    def _build_outcome(
        self, item: InputItem | Failure, scored: ScoredRecording | Failure
    ) -> ScoredOutcome:
        if isinstance(item, Failure):
            return ScoredOutcome(item, item.file)
        if isinstance(scored, Failure):
            return ScoredOutcome(Failure(item.file, scored.error, item.columns), item.path)
        result = self.build_result(scored, self.options.min_confidence)
        result = replace(result, file=item.file or result.file, columns=item.columns)
        return ScoredOutcome(result, item.path, item, scored.segments)

    def _get_user_segments(self, item: InputItem) -> list[Span] | None:
        segments = self.options.segments
        return segments.get_spans(item.path) if isinstance(segments, SegmentTable) else segments


def score_locally(
    score: ScoreFunction, threads: int, requests: Iterable[ScoringRequest | Failure]
) -> Iterator[ScoredRecording | Failure]:
    """Score `requests` in this process. With `score` and `threads` bound, this is a `Backend`.

    Closing the iterator stops the worker threads at their next block of audio.
    """
    cancellation = CancellationToken()
    score_request = partial(_score_request, score, cancellation)
    return map_with_thread_budget(score_request, requests, threads, cancellation=cancellation)


def to_source_iterable(inputs: Any) -> Iterable[Any]:
    """Convert the first argument of `predict_all` to an iterable of inputs.

    Raises:
        UsageError: If `inputs` is not iterable, or is the samples of a single recording.
    """
    if is_data_frame(inputs) or is_single_recording(inputs):
        return [inputs]
    check_iterable(paths=inputs)
    shape = tuple(inputs.shape) if hasattr(inputs, "ndim") else ()
    has_sample_rows = len(shape) == 1 or (len(shape) == 2 and shape[1] <= MAX_CHANNEL_COUNT)
    if has_sample_rows and getattr(inputs.dtype, "kind", "f") in "fiu":
        raise UsageError(
            f"paths is an array of shape {shape}, which is a single recording; "
            "call predict, or wrap it in a list"
        )
    return inputs


def _score_request(
    score: ScoreFunction,
    cancellation: CancellationToken,
    request: ScoringRequest | Failure,
    threads: int,
) -> ScoredRecording | Failure:
    if isinstance(request, Failure):
        return request
    options = request.options
    channel = options.channel
    annotation = options.annotation
    try:
        recording = open_audio(
            request.audio,
            options.sample_rate,
            options.track,
            options.encoding,
            is_fallback_rate=True,
        )
        if options.mono_fallback and isinstance(parse_channel_mode(channel), int):
            if isinstance(recording, AudioFile) and recording.read_channel_count() == 1:
                channel = "mix"
            else:  # num_speakers counts the speakers of all channels, not of this one
                annotation = replace(annotation, num_speakers=None)
        start_time = time.monotonic()
        scored = score(
            CancellableRecording(recording, cancellation),
            channel=channel,
            segments=request.segments,
            threads=threads,
            **vars(annotation),
        )
    except AudioError as error:
        return Failure("", error.cause)  # the predictor fills in the item's name
    logger.debug(
        "%s: scored %d segments of %.1f s of audio in %.2f s",
        *(scored.name, len(scored.segments), scored.duration, time.monotonic() - start_time),
    )
    return scored


def _iter_items(sources: Iterable[Any], *, include_raw: bool) -> Iterator[InputItem | Failure]:
    for source in sources:
        if isinstance(source, str | os.PathLike | FrameTable):
            yield from list_input_items([source], {}, include_raw=include_raw)
        else:
            yield InMemoryItem("", "", audio=source)


def _get_item_spans(group: Sequence[InputItem | Failure]) -> list[Span]:
    return [item.span for item in group if isinstance(item, InputItem) and item.span]


def _reject_mismatched_times(scored: ScoredRecording, is_table: bool) -> ScoredRecording | Failure:
    """A table's rows past the end fail one by one, unless a wrong unit invalidates them all."""
    message = describe_time_mismatch(
        scored.user_segments, scored.duration, "segment", requires_unit=is_table
    )
    return Failure("", message) if message else scored


def _split_by_item_span(scored: ScoredRecording) -> list[ScoredRecording | Failure]:
    failure = Failure("", f"the row starts after the recording's end, at {scored.duration:.2f} s")
    return [part if part.duration > 0 else failure for part in scored.split_by_user_segment()]
