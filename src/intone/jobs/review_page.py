"""Builds the page of `intone review`, with the waveforms and the audio that it plays."""

import base64
import hashlib
import io
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from intone.audio import (
    SAMPLE_RATE,
    STDIN_PATH,
    AudioFile,
    Block,
    Gap,
    extract_spans,
    normalize_level,
    select_channel,
)
from intone.errors import AudioError, TooLongError
from intone.reports.audio_links import build_relative_url
from intone.reports.playback import (
    PLAYBACK_MEDIA_TYPE,
    is_browser_playable,
    list_result_channels,
    render_playback,
)
from intone.reports.review import Review
from intone.reports.review_page import (
    Clip,
    PageAudio,
    PageEntry,
    PageModel,
    render_review_page,
    serialize_details,
)
from intone.reports.waveform import Waveform
from intone.results import Result
from intone.utils.filesystem import is_special_file, open_text_output, write_atomically
from intone.utils.overwrite import OutputGuard
from intone.utils.progress import show_progress

logger = logging.getLogger(__name__)

PLAYBACK_DIRECTORY = "playback"
# No audio format has this suffix, so a scan of a directory that holds the report skips the copies.
_COPY_SUFFIX = ".audio"
_COPY_NAME_PATTERN = re.compile(rf"[0-9a-f]{{32}}{re.escape(_COPY_SUFFIX)}")
# A corrupt timestamp can make a small file arbitrarily long.
_MAX_PLAYBACK_SECONDS = 24 * 3600
_CACHED_RECORDING_COUNT = 32  # the rows of a table can be many spans of one recording
# Together, these limit the page's embedded audio to about 25 MB.
_MAX_EMBEDDED_RECORDINGS = 50
_MAX_EMBEDDED_EPISODES = 3  # per recording
_MAX_EMBEDDED_SECONDS = 30  # per episode
_EMBEDDED_PEAK = 0.5


@dataclass(frozen=True)
class _RecordingAudio:
    """A recording's waveform, and the fields of `PageEntry` that say how it is played."""

    waveform: Waveform | None = None
    is_linked: bool = False
    copy_name: str = ""


class ReviewPageBuilder:
    """Creates the page's entries, and writes the page and its playback copies.

    Args:
        track: The 0-based index of the audio track that was scored, or None for the default.
    """

    def __init__(self, track: int | None) -> None:
        self._track = track
        self._analyze_cached = lru_cache(_CACHED_RECORDING_COUNT)(self._analyze_recording)

    def create_entry(self, review: Review, result: Result) -> PageEntry:
        """Decode the recording of `review` for its waveform, and return its entry.

        Args:
            review: The recording's episodes.
            result: The prediction that they were found in.
        """
        try:
            audio = self._analyze_cached(review.path, tuple(list_result_channels(result)))
        except TooLongError:
            audio = _RecordingAudio(is_linked=_can_link(review.path, result.duration))
        except AudioError as error:
            logger.warning("%s: the page cannot play it: %s", review.file, error.cause)
            audio = _RecordingAudio()
        details_json = serialize_details(result, audio.waveform)
        return PageEntry(review, details_json, result.start, audio.is_linked, audio.copy_name)

    def write_page(
        self,
        entries: Sequence[PageEntry],
        page_path: Path,
        guard: OutputGuard,
        *,
        emotion: str,
        model: PageModel,
        embed_audio: bool,
    ) -> None:
        """Write the page and any missing playback copies, and delete the unused copies.

        Args:
            entries: The recordings, in rank order.
            page_path: The HTML file. The copies go to a subdirectory next to it.
            guard: The overwrite policy.
            emotion: The class that the recordings are ranked by.
            model: The model that scored them.
            embed_audio: Whether the page also embeds the audio of the top episodes.
        """
        copy_directory = page_path.parent / PLAYBACK_DIRECTORY
        copy_names = self._write_copies(entries, copy_directory)

        def iter_audio() -> Iterator[PageAudio]:
            for index, entry in enumerate(entries):
                url = ""
                if entry.is_linked:
                    url = build_relative_url(Path(entry.review.path), page_path.parent)
                elif entry.copy_name in copy_names:
                    url = f"{PLAYBACK_DIRECTORY}/{entry.copy_name}"
                is_embedded = embed_audio and index < _MAX_EMBEDDED_RECORDINGS
                yield PageAudio(url, self._encode_episodes(entry.review) if is_embedded else ())

        with (
            guard.write_atomically(page_path) as temporary_path,
            open_text_output(temporary_path) as file,
        ):
            file.writelines(render_review_page(entries, iter_audio(), emotion=emotion, model=model))
        _delete_unused_copies(copy_directory, copy_names)

    def _open_recording(self, path: str) -> AudioFile:
        # Opening a named pipe again would block. Standard input is spooled to a file.
        if path != STDIN_PATH and is_special_file(Path(path)):
            raise AudioError("a pipe can be read only once")
        return AudioFile(path, max_seconds=_MAX_PLAYBACK_SECONDS, track=self._track)

    def _analyze_recording(self, path: str, channels: Sequence[int | None]) -> _RecordingAudio:
        recording = self._open_recording(path)
        # A copy is named by its content, so that a later run can reuse it.
        digest = hashlib.sha256()
        mono_peak = 0.0  # of the plain mean of the channels, as a phone's loudspeaker plays it

        def iter_measured_blocks() -> Iterator[Block]:
            nonlocal mono_peak
            for block in recording.iter_blocks():
                if isinstance(block, Gap):
                    digest.update(repr(block).encode())
                else:
                    digest.update(block.tobytes())
                    mono_peak = max(mono_peak, float(abs(block.mean(axis=0)).max(initial=0)))
                yield block

        waveform = render_playback(iter_measured_blocks(), channels, {})
        if not recording.duration:
            return _RecordingAudio()
        would_clip = waveform.max_peak > 2  # lossy codecs overshoot full scale a little
        would_cancel = mono_peak < waveform.max_peak / 4  # the channels are in antiphase
        is_intact = not (recording.warnings or would_clip or would_cancel)
        if is_intact and _can_link(path, recording.duration):
            return _RecordingAudio(waveform, is_linked=True)
        return _RecordingAudio(waveform, copy_name=digest.hexdigest()[:32] + _COPY_SUFFIX)

    def _write_copies(self, entries: Sequence[PageEntry], directory: Path) -> set[str]:
        """Write the entries' missing playback copies, and return the names of all that exist."""
        reviews_by_name = {entry.copy_name: entry.review for entry in entries if entry.copy_name}
        missing_names = [name for name in reviews_by_name if not (directory / name).is_file()]
        for name in show_progress(missing_names, "Encoding", len(missing_names)):
            review = reviews_by_name[name]
            try:
                with write_atomically(directory / name) as path, path.open("wb") as file:
                    blocks = self._open_recording(review.path).iter_blocks()
                    render_playback(blocks, [], {None: file})
            except AudioError as error:
                logger.warning("%s: the page cannot play it: %s", review.file, error.cause)
                del reviews_by_name[name]
        if reviews_by_name:
            logger.info(
                "%s holds the audio of %d recording(s) that a browser cannot play as they are.",
                directory,
                len(reviews_by_name),
            )
        return set(reviews_by_name)

    def _encode_episodes(self, review: Review) -> list[Clip]:
        """Return a level-normalized clip with a data URL for each of the top episodes."""
        spans = [
            replace(episode, end=min(episode.end, episode.start + _MAX_EMBEDDED_SECONDS))
            for episode in review.episodes[:_MAX_EMBEDDED_EPISODES]
        ]
        if not spans:
            return []
        try:
            blocks = self._open_recording(review.path).iter_blocks()
            samples_by_index = dict(extract_spans(blocks, spans))
        except AudioError as error:
            logger.warning("%s: its audio cannot be embedded: %s", review.file, error.cause)
            return []
        clips = []
        for index, samples in sorted(samples_by_index.items()):
            if isinstance(samples, AudioError) or not samples.size:
                continue
            span = spans[index]
            mono_samples = _EMBEDDED_PEAK * normalize_level(select_channel(samples, span.channel))
            buffer = io.BytesIO()
            render_playback([mono_samples[None]], [], {None: buffer})
            content = base64.b64encode(buffer.getvalue()).decode()
            url = f"data:{PLAYBACK_MEDIA_TYPE};base64,{content}"
            end = span.start + len(mono_samples) / SAMPLE_RATE
            clips.append(Clip(url, span.start, end, span.channel))
        return clips


def _can_link(path: str, duration: float) -> bool:
    """Return whether `path` is a regular file, not embedded audio, that a browser can play."""
    return path != STDIN_PATH and Path(path).is_file() and is_browser_playable(Path(path), duration)


def _delete_unused_copies(directory: Path, used_names: set[str]) -> None:
    for path in directory.glob(f"*{_COPY_SUFFIX}"):
        if _COPY_NAME_PATTERN.fullmatch(path.name) and path.name not in used_names:
            path.unlink()
    with suppress(OSError):  # it is missing or not empty
        directory.rmdir()
