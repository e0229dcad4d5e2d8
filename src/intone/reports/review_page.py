"""The page of `intone review`: one HTML file with its style, scripts and data inline."""

import base64
import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from intone.inference.episodes import MIN_EPISODE_SCORE
from intone.reports.palette import get_label_colors
from intone.reports.review import Review
from intone.reports.speakers import summarize_tracks
from intone.reports.waveform import Waveform
from intone.results import Episode, ModelInfo, Result, Segment

_STATIC_DIRECTORY = Path(__file__).parents[1] / "static"
# A page on file:// cannot import modules, so these are classic scripts, inlined in this order.
_SCRIPT_PATHS = (
    "shared/dom.js",
    "shared/segments.js",
    "shared/waveform.js",
    "shared/playback.js",
    "shared/lanes.js",
    "shared/player.js",
    "shared/table.js",
    "shared/scores.js",
    "shared/triage.js",
    "shared/timeline.js",
    "review/calls.js",
    "review/filters.js",
    "review/list.js",
    "review/details.js",
    "review/main.js",
)
_STYLE_PATHS = ("shared/style.css", "review/style.css")
_MAX_PEAK_COUNT = 1500  # per channel and recording, so that one page holds thousands


@dataclass(frozen=True)
class PageEntry:
    """The data that the review page holds for one recording.

    Attributes:
        review: The recording's episodes and diagnostics.
        details_json: Its segments, triage rows and waveform, from `serialize_details`.
        start: The start of the scored range in seconds; 0 unless a table row selected a span.
        is_linked: Whether the page plays the original file.
        copy_name: Otherwise the file name of its playback copy, or "" if it cannot have one.
    """

    review: Review
    details_json: str = '{"segments":[]}'
    start: float = 0.0
    is_linked: bool = False
    copy_name: str = ""

    def to_json(self) -> str:
        """Serialize the entry for a job's journal."""
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Read the output of `to_json`."""
        fields = json.loads(text)
        review_fields = fields.pop("review")
        review_fields["episodes"] = [Episode(**episode) for episode in review_fields["episodes"]]
        if review_fields["model"]:
            review_fields["model"] = ModelInfo(**review_fields["model"])
        return cls(Review(**review_fields), **fields)


@dataclass(frozen=True)
class Clip:
    """An audio file that holds the range of a recording from `start` to `end` seconds.

    Attributes:
        url: A URL relative to the page, or a data URL.
        channel: The only channel that the file holds, or None for all.
    """

    url: str
    start: float
    end: float
    channel: int | None = None


@dataclass(frozen=True)
class PageAudio:
    """The audio that the page can play for one recording.

    Attributes:
        url: The relative URL of the whole recording or of its playback copy, or "".
        embedded_clips: Episodes whose audio is inside the page.
    """

    url: str = ""
    embedded_clips: Sequence[Clip] = ()


@dataclass(frozen=True)
class PageModel:
    """The model's properties that the page shows, and the order of its outputs."""

    name: str
    terms: str
    labels: Sequence[str]
    ratings: Sequence[str] = ()


def serialize_details(result: Result, waveform: Waveform | None) -> str:
    """Serialize a result compactly, so that one page can hold thousands of results.

    Args:
        result: The prediction.
        waveform: The whole recording's waveform, if it could be computed.

    Returns:
        The JSON object that `loadDetails` in static/review/calls.js reads.
    """
    end = result.start + result.duration
    details = {
        "segments": [_serialize_segment(segment) for segment in result.segments],
        "triage": summarize_tracks(result),
        "waveform": waveform.serialize(result.start, end, _MAX_PEAK_COUNT) if waveform else None,
    }
    return _serialize_json(details)


def render_review_page(
    entries: Sequence[PageEntry], audio: Iterable[PageAudio], *, emotion: str, model: PageModel
) -> Iterator[str]:
    """Render the review page incrementally, so that embedded audio is never all in memory.

    Args:
        entries: The recordings, in rank order.
        audio: The audio of each entry.
        emotion: The class that the recordings are ranked by.
        model: The model that scored them.

    Yields:
        Consecutive fragments of the HTML document.
    """
    scripts = [_read_static_file(path) for path in _SCRIPT_PATHS]
    icon_url = f"data:image/svg+xml,{quote(_read_static_file('shared/icon.svg'))}"
    style = "".join(map(_read_static_file, _STYLE_PATHS)).replace("icon.svg", icon_url)
    script_hashes = " ".join(map(_compute_csp_hash, scripts))
    policy = (
        f"default-src 'none'; script-src {script_hashes}; style-src {_compute_csp_hash(style)}; "
        "img-src data:; media-src 'self' file: data:"
    )
    head, tail = _read_static_file("review/index.html").split("<!-- data and scripts -->")
    yield head.format(policy=policy, style=style, icon_url=icon_url)

    # Each recording has its own elements, which the page parses only when it needs them.
    calls = []
    for index, (entry, entry_audio) in enumerate(zip(entries, audio, strict=True)):
        calls.append(_summarize_entry(entry, entry_audio))
        yield _render_json_element(f"call-{index}", entry.details_json)
        if entry_audio.embedded_clips:
            clips = [asdict(clip) for clip in entry_audio.embedded_clips]
            yield _render_json_element(f"clips-{index}", _serialize_json(clips))
    ranking = {
        "emotion": emotion,
        "min_episode_score": MIN_EPISODE_SCORE,
        "model": asdict(model) | {"colors": get_label_colors(model.labels)},
        "calls": calls,
    }
    yield _render_json_element("ranking", _serialize_json(ranking))
    for script in scripts:
        yield f"<script>{script}</script>\n"
    yield tail


def _serialize_segment(segment: Segment) -> list[object]:
    return [
        round(segment.start, 2),
        round(segment.end, 2),
        segment.channel,
        segment.speaker,
        list(segment.scores).index(segment.emotion) if segment.emotion else None,
        [round(100 * score) for score in segment.scores.values()],
        [round(100 * rating) for rating in segment.ratings.values()],
        segment.text or "",
    ]


def _summarize_entry(entry: PageEntry, audio: PageAudio) -> Mapping[str, Any]:
    review = entry.review
    episodes = [
        {
            "start": round(episode.start, 3),
            "end": round(episode.end, 3),
            # Not rounded, so that the page's comparison with the minimum equals Python's.
            "score": episode.score,
            "channel": episode.channel,
            "speaker": episode.speaker,
            "text": episode.text,
        }
        for episode in review.episodes
    ]
    return {
        "file": review.file,
        "start": entry.start,
        "duration": review.duration,
        "warnings": review.warnings,
        "error": review.error,
        # Pairs, because JavaScript reorders an object's numeric keys.
        "columns": list(review.columns.items()),
        "episodes": episodes,
        "url": audio.url,
        "is_copy": bool(entry.copy_name),
        "embedded_seconds": [round(clip.end - clip.start, 1) for clip in audio.embedded_clips],
    }


def _read_static_file(relative_path: str) -> str:
    return (_STATIC_DIRECTORY / relative_path).read_text("utf-8")


def _serialize_json(value: object) -> str:
    """Serialize `value` with "<" escaped, so that no string can close a script element."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def _render_json_element(element_id: str, content: str) -> str:
    return f'<script type="application/json" id="{element_id}">{content}</script>\n'


def _compute_csp_hash(source: str) -> str:
    """Return the Content-Security-Policy source expression that allows inline `source`."""
    digest = hashlib.sha256(source.encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"
