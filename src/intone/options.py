"""Keyword arguments of the prediction methods: their static types and their validation."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, TypedDict

from intone.audio import PcmFormat
from intone.diarization.pipeline import MAX_SPEAKERS
from intone.errors import UsageError
from intone.inference.priors import Priors, Thresholds
from intone.io.dataframes import FrameTable, is_data_frame, to_table_source
from intone.io.segments import SegmentTable
from intone.io.transcript_index import TranscriptIndex
from intone.models.profile import Profile
from intone.results import Span
from intone.utils.validation import check_integer, check_number, check_path, check_string
from intone.vad.multichannel import parse_channel_mode


class DataFrameLike(Protocol):
    """A pandas or Polars frame, or an Arrow table."""

    @property
    def columns(self) -> Any: ...


class DatasetLike(Protocol):
    """A Hugging Face dataset."""

    @property
    def column_names(self) -> Any: ...


PathLike = str | os.PathLike[str]
SpeakerInput = Profile | PathLike
SegmentsInput = Iterable[Span | tuple[float, float]] | PathLike | DataFrameLike | DatasetLike
TranscriptInput = PathLike | TranscriptIndex | DataFrameLike | DatasetLike


class AnnotationArguments(TypedDict, total=False):
    """The diarization and transcription keywords of `Recognizer.predict`."""

    diarize: bool
    num_speakers: int | None
    transcript: TranscriptInput | None
    transcribe: bool
    asr_model: PathLike | None
    language: str | None


class PredictArguments(AnnotationArguments, total=False):
    """All the keywords of `Recognizer.predict`."""

    sample_rate: int | None
    channel: str | int
    track: int | None
    encoding: str | PcmFormat | None
    segments: SegmentsInput | None
    min_confidence: float
    threshold: Thresholds | None
    speaker: SpeakerInput | None
    priors: Priors | None
    speaker_baseline: bool
    threads: int | None


@dataclass(frozen=True)
class AnnotationOptions:
    """Validated diarization and transcription options; see `Recognizer.predict`."""

    diarize: bool = False
    num_speakers: int | None = None
    transcript: TranscriptIndex | None = None
    transcribe: bool = False
    asr_model: PathLike | None = None
    language: str | None = None

    @classmethod
    def from_arguments(
        cls,
        diarize: bool = False,
        num_speakers: int | None = None,
        transcript: TranscriptInput | None = None,
        transcribe: bool = False,
        asr_model: PathLike | None = None,
        language: str | None = None,
    ) -> AnnotationOptions:
        """Validate the arguments, and index `transcript`.

        `num_speakers` implies `diarize`; `asr_model` and `language` imply `transcribe`.

        Raises:
            UsageError: If an argument is invalid, or `transcript` is combined with `transcribe`.
        """
        check_integer(optional=True, num_speakers=num_speakers)
        check_path(optional=True, asr_model=asr_model)
        check_string(optional=True, language=language)
        if num_speakers is not None and not 1 <= num_speakers <= MAX_SPEAKERS:
            raise UsageError(f"num_speakers must be from 1 to {MAX_SPEAKERS}, not {num_speakers}")
        transcribe = bool(transcribe or asr_model or language)
        if transcribe and transcript is not None:
            raise UsageError("transcript cannot be combined with transcribe, asr_model or language")
        return cls(
            diarize=bool(diarize or num_speakers),
            num_speakers=num_speakers,
            transcript=None if transcript is None else _to_transcript_index(transcript),
            transcribe=transcribe,
            asr_model=asr_model,
            language=language.strip().lower() if language else None,
        )

    @property
    def has_words(self) -> bool:
        """Whether segments receive a `text`."""
        return self.transcribe or self.transcript is not None

    def get_cache_key(self) -> object:
        """Return every option that affects a result, except the transcript files' contents."""
        return replace(self, transcript=None), self.has_words


def to_segment_source(segments: Any, channel: str | int) -> list[Span] | SegmentTable:
    """Convert the `segments` argument of a batch, in which a file can name many recordings."""
    if isinstance(segments, str | os.PathLike):
        return SegmentTable(Path(segments), parse_channel_mode(channel), {})
    return to_spans(segments)


def to_spans(segments: Any, audio: object = None, channel: str | int = "auto") -> list[Span]:
    """Convert a `segments` argument: spans, (start, end) pairs, a data frame or a path.

    Args:
        segments: The argument.
        audio: The recording. If it is a path, it selects the rows of a file of segments.
        channel: The `channel` argument, which determines whether a file's channels apply.

    Raises:
        UsageError: If `segments` has another form, or describes several recordings.
    """
    if isinstance(segments, str | os.PathLike):
        table = SegmentTable(Path(segments), parse_channel_mode(channel), {})
        if not isinstance(audio, str | os.PathLike):
            return table.get_single_recording_spans()
        if matching_spans := table.get_spans(os.fspath(audio)):
            return matching_spans
        raise UsageError(f"segments ({segments}) has no rows for {audio}")
    if is_data_frame(segments):
        return SegmentTable(to_table_source(segments), "auto", {}).get_single_recording_spans()
    spans = []
    try:
        for segment in segments:
            if isinstance(segment, Span):
                spans.append(segment)
            else:
                start, end = segment
                spans.append(Span(float(start), float(end)))
    except TypeError, ValueError:
        raise UsageError(
            f"segments must be a list of (start, end) pairs in seconds, not {segments!r:.80}"
        ) from None
    return spans


def create_pcm_format(
    encoding: str | None, sample_rate: int | None, channels: int
) -> PcmFormat | None:
    """Return the format of headerless input files, or None if there is no `encoding`.

    Raises:
        UsageError: If an argument is invalid, or is given without `encoding`.
    """
    if encoding:
        return PcmFormat.from_encoding(encoding, sample_rate, channels)
    if sample_rate or channels > 1:
        raise UsageError(
            "a sample rate and a channel count describe raw PCM input; add --encoding, "
            "or encoding= in a request"
        )
    return None


def check_threads(threads: int | None) -> None:
    """Raise UsageError unless `threads` is None or a positive integer."""
    check_integer(optional=True, threads=threads)
    if threads is not None and threads < 1:
        raise UsageError(f"threads must be at least 1, not {threads}")


def check_min_confidence(min_confidence: float) -> None:
    """Raise UsageError unless `min_confidence` is a number from 0 to 1."""
    check_number(min_confidence=min_confidence)
    if not 0 <= min_confidence <= 1:
        raise UsageError(f"min_confidence must be from 0 to 1, not {min_confidence}")


def _to_transcript_index(transcript: TranscriptInput) -> TranscriptIndex:
    if isinstance(transcript, TranscriptIndex):
        return transcript
    source = to_table_source(transcript)
    if isinstance(source, FrameTable):
        return TranscriptIndex(source)
    check_path(transcript=source)
    return TranscriptIndex(Path(source))
