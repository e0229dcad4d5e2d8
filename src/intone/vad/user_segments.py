"""Voice activity detection inside user-supplied spans, such as diarization turns."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from intone.audio import SAMPLE_RATE, AudioArray, Block, extract_spans
from intone.errors import AudioError, UsageError
from intone.results import Span
from intone.vad.crosstalk import create_segmenter
from intone.vad.multichannel import ChannelMode, parse_channel_mode
from intone.vad.utterance import Utterance

# The units of other tools' times, by the number of them in a second.
_UNIT_NAMES = {
    1000: "milliseconds",
    SAMPLE_RATE: "samples",
    48_000: "samples",
    1_000_000: "microseconds",
    10_000_000: "100-nanosecond ticks",
}
_END_TOLERANCE_SECONDS = 1.0
_MIN_COVERED_FRACTION = 0.1


class UserSpanSegmenter:
    """Segments each span independently, as if its samples were a separate file.

    Args:
        spans: The user-supplied spans. A span's `channel` overrides a named `channel_mode`.
        channel_mode: See ChannelMode. With an index, spans on other channels are skipped.

    Raises:
        UsageError: If a span does not satisfy 0 <= start < end.
    """

    def __init__(self, spans: Sequence[Span], channel_mode: ChannelMode) -> None:
        for span in spans:
            if not 0 <= span.start < span.end:
                raise UsageError(
                    f"invalid segment from {span.start} to {span.end} s: "
                    "start must be at least 0 and less than end"
                )
        self._spans = spans
        self._channel_mode = channel_mode

    def run(self, blocks: Iterable[Block]) -> Iterator[Utterance]:
        """Yield each utterance, with its span's index as `id` and its span's `speaker`.

        Raises:
            AudioError: If a span is too long, or its channel index is out of range.
        """
        for span_index, samples in extract_spans(blocks, self._spans):
            span = self._spans[span_index]
            if isinstance(samples, AudioError):
                hint = " in seconds, not milliseconds" if span.end < math.inf else ""
                raise AudioError(f"{samples.cause}{hint}") from samples
            span_mode = self._channel_mode if span.channel is None else span.channel
            is_excluded = isinstance(self._channel_mode, int) and span_mode != self._channel_mode
            if is_excluded or not samples.size:
                continue
            segmenter = create_segmenter(span_mode, origin=round(span.start * SAMPLE_RATE))
            recording = AudioArray(samples, channel_count=len(samples))
            for utterance in segmenter.run(recording.iter_blocks()):
                yield replace(utterance, id=span_index, speaker=span.speaker)


def check_span_times(
    spans: Sequence[Span] | None, duration: float, description: str, recording_name: str | None
) -> None:
    """Raise AudioError, prefixed by `recording_name`, if `describe_time_mismatch` finds one."""
    if message := describe_time_mismatch(spans, duration, description):
        raise AudioError(message, recording_name)


def describe_time_mismatch(
    spans: Sequence[Span] | None, duration: float, description: str, *, requires_unit: bool = False
) -> str | None:
    """Return an error message if most of the times in `spans` lie past a recording's end.

    Args:
        spans: User-supplied segments or words, if any.
        duration: The recording's length in seconds.
        description: What the spans are, such as "segment".
        requires_unit: Whether to return None unless the times fit the recording in another unit.
    """
    limit = duration + _END_TOLERANCE_SECONDS
    # An end alone proves nothing: a large one can stand for the end of the recording.
    if not spans or all(span.start <= limit for span in spans):
        return None
    times = [time for span in spans for time in (span.start, span.end) if time < math.inf]
    if 2 * sum(time > limit for time in times) <= len(times):
        return None
    message = (
        f"most {description} times lie past the end of the recording ({duration:.2f} s), "
        f"up to {max(times):g}"
    )
    for units_per_second, unit_name in _UNIT_NAMES.items():
        if _MIN_COVERED_FRACTION * duration <= max(times) / units_per_second <= limit:
            return f"{message}; they are probably in {unit_name}, but were read as seconds"
    return None if requires_unit else f"{message}; check their unit and their recording"


def resolve_channel_mode(channel: str | int, user_spans: Sequence[Span] | None) -> str | int:
    """Replace "auto" by "mix" if there are user-supplied spans, since each has one speaker."""
    if user_spans is not None and parse_channel_mode(channel) == "auto":
        return "mix"
    return channel
