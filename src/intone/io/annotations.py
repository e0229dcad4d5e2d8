"""Writers of a result's segments as Audacity labels, WebVTT, RTTM, TextGrid and ELAN.

Every writer takes a result and its recording and returns the file's text, so that callers can
select one by format name. Only RTTM and ELAN store a reference to the recording.
"""

import html
import tempfile
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import NamedTuple

from intone.io.csv_output import escape_formula
from intone.results import Result, Segment, format_track_name
from intone.utils.progress import escape_control_characters
from intone.utils.validation import require_extra

# This WebVTT comment distinguishes a timeline from a transcript, wherever the file is moved.
TIMELINE_NOTE = "NOTE Intone emotion timeline"
_TIME_DECIMALS = 3
_MIN_TEXTGRID_SECONDS = 0.001  # A TextGrid cannot have zero duration.


class _Interval(NamedTuple):
    start: float
    end: float
    label: str


def format_audacity_labels(result: Result, recording: Path) -> str:
    """Format `result` as an Audacity label track, with one label per segment."""
    return "".join(
        f"{segment.start:.3f}\t{segment.end:.3f}\t{escape_formula(_format_caption(segment))}\n"
        for segment in result.segments
    )


def format_webvtt(result: Result, recording: Path) -> str:
    """Format `result` as WebVTT subtitles, with one cue per segment."""
    blocks = ["WEBVTT\n", f"{TIMELINE_NOTE}\n"]
    for segment in result.segments:
        timing = f"{_format_timestamp(segment.start)} --> {_format_timestamp(segment.end)}"
        caption = html.escape(_format_caption(segment), quote=False)
        blocks.append(f"{timing}\n{caption}\n")
    return "\n".join(blocks)


def format_rttm(result: Result, recording: str) -> str:
    """Format the speaker turns of `result` as RTTM, which has no emotion or text field.

    Args:
        result: The segments to write.
        recording: The RTTM file ID.
    """
    file_id = _format_rttm_field(recording)
    lines = []
    for segment in result.segments:
        channel_number = (segment.channel or 0) + 1
        speaker = _format_rttm_field(segment.speaker or "<NA>")
        lines.append(
            f"SPEAKER {file_id} {channel_number} {segment.start:.3f} {segment.duration:.3f} "
            f"<NA> <NA> {speaker} <NA> <NA>\n"
        )
    return "".join(lines)


def format_textgrid(result: Result, recording: Path) -> str:
    """Format `result` as a Praat TextGrid, with emotion and word tiers for each track.

    Raises:
        UsageError: If the [annotate] extra is not installed.
    """
    with require_extra("annotate"):
        from praatio.textgrid import IntervalTier, Textgrid
        from praatio.utilities.constants import Interval

    end_times = [result.duration, *(segment.end for segment in result.segments)]
    end = max(round(max(end_times), _TIME_DECIMALS), _MIN_TEXTGRID_SECONDS)
    textgrid = Textgrid(0, end)
    for name, intervals in _build_tiers(result).items():
        entries = [Interval(*interval) for interval in intervals]
        textgrid.addTier(IntervalTier(name, entries, 0, end))
    return _capture_saved_text(
        lambda path: textgrid.save(path, format="long_textgrid", includeBlankSpaces=True)
    )


def format_elan(result: Result, recording: Path) -> str:
    """Format `result` as an ELAN document that links to the media file `recording`.

    Raises:
        UsageError: If the [annotate] extra is not installed.
    """
    with require_extra("annotate"):
        from pympi import Eaf

    document = Eaf(author="")
    document.remove_tier("default")
    mime_type = "audio/x-wav" if recording.suffix.lower() == ".wav" else "audio/*"
    document.add_linked_file(recording.absolute().as_uri(), mimetype=mime_type)
    for name, intervals in _build_tiers(result).items():
        document.add_tier(name)
        for start, end, label in intervals:
            document.add_annotation(name, round(1000 * start), round(1000 * end), label)
    return _capture_saved_text(document.to_file)


def _capture_saved_text(save_file: Callable[[str], None]) -> str:
    """Return what `save_file` writes. The libraries require a path, and rename an existing file."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        path = Path(temporary_directory, "annotation")
        save_file(str(path))
        return path.read_text("utf-8")


def _build_tiers(result: Result) -> dict[str, list[_Interval]]:
    """Build an emotion tier and, if there is text, a word tier for each channel and speaker."""
    tiers: dict[str, list[_Interval]] = {}

    def add_interval(tier_name: str, segment: Segment, label: str) -> None:
        interval = _Interval(
            round(segment.start, _TIME_DECIMALS), round(segment.end, _TIME_DECIMALS), label
        )
        tier_name = escape_control_characters(tier_name.rstrip())
        # Intervals in a tier cannot overlap, so an overlapping one goes to "NAME (2)", and so on.
        for number in count(1):
            tier = tiers.setdefault(tier_name if number == 1 else f"{tier_name} ({number})", [])
            if not tier or tier[-1].end <= interval.start:
                tier.append(interval)
                return

    for (channel, speaker), segments in result.tracks().items():
        track_name = format_track_name(channel, speaker)
        for segment in segments:
            add_interval(f"emotion {track_name}", segment, _format_label(segment))
        for segment in segments:
            if segment.text:
                text = escape_control_characters(segment.text)
                add_interval(f"words {track_name}", segment, text)
    return tiers or {"emotion": []}


def _format_label(segment: Segment) -> str:
    """Return the emotion, or the ratings if the model has no classes."""
    if segment.scores:
        label = segment.emotion or "unsure"
    else:
        label = " ".join(f"{name} {value:.2f}" for name, value in segment.ratings.items())
    return escape_control_characters(label)


def _format_caption(segment: Segment) -> str:
    parts = (
        escape_control_characters(format_track_name(segment.channel, segment.speaker)),
        _format_label(segment),
        escape_control_characters(segment.text or ""),
    )
    return ": ".join(part for part in parts if part)


def _format_rttm_field(text: str) -> str:
    return "_".join(escape_control_characters(text).split())


def _format_timestamp(seconds: float) -> str:
    total_minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    hours, minutes = divmod(total_minutes, 60)
    return f"{hours:02}:{minutes:02}:{milliseconds / 1000:06.3f}"
