"""Speech recognition of segments with faster-whisper."""

import logging
import os
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from intone.audio import (
    SAMPLE_RATE,
    Recording,
    Samples,
    extract_spans,
    normalize_level,
    select_channel,
)
from intone.errors import AudioError, ModelError, UsageError
from intone.models.hub import describe_download_failure
from intone.results import Span
from intone.transcription.alignment import align_words
from intone.transcription.cublas import load_cublas
from intone.utils.validation import require_extra

logger = logging.getLogger(__name__)

DEFAULT_ASR_MODEL = "base"
# Without tokenizer.json, faster-whisper would silently download one.
_REQUIRED_MODEL_FILES = ("model.bin", "tokenizer.json")
# Whisper pads every input to 30 s, so segments are packed into windows with a short separator.
_WINDOW_SAMPLES = 28 * SAMPLE_RATE
_SEPARATOR_SAMPLES = int(0.3 * SAMPLE_RATE)
_MIN_LANGUAGE_PROBABILITY = 0.8
# On a short input, Whisper can enter a repetition loop. The token budget bounds the loop, and its
# text is discarded for its high compression ratio.
_MAX_COMPRESSION_RATIO = 2.4
_BASE_TOKENS = 16
_TOKENS_PER_SECOND = 24
_MAX_TOKENS = 440
# Whisper starts a word at the previous word's end, so only the end time is reliable.
_MAX_WORD_SECONDS = 0.4

_load_lock = threading.Lock()


class Transcriber:
    """A faster-whisper model. It is thread-safe: concurrent calls run one at a time.

    Args:
        model: A Whisper size such as "base", a Hugging Face repository, or a directory.
        device: "cpu", "cuda" or "cuda:N".
        threads: Number of CPU threads for each call.

    Raises:
        ModelError: If the model cannot be found, downloaded or loaded.
        UsageError: If `device` is a GPU, and cuBLAS 12 is not installed.
    """

    def __init__(self, model: str, device: str, threads: int) -> None:
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        with require_extra("words"):
            from faster_whisper import WhisperModel
        device_type, _, device_index = device.partition(":")
        if device_type == "cuda":
            load_cublas()
        directory = _resolve_model_directory(model)
        try:
            self._model = WhisperModel(
                str(directory),
                device=device_type,
                device_index=int(device_index or 0),
                compute_type="int8" if device_type == "cpu" else "default",
                cpu_threads=threads,
            )
        except Exception as error:  # CTranslate2 and the tokenizer raise bare Exception
            raise ModelError(f"cannot load the ASR model in {directory}: {error}") from error

    def check_language(self, language: str | None) -> None:
        """Raise UsageError unless `language` is None or a code that the model supports."""
        supported = self._model.supported_languages
        if language is not None and language not in supported:
            raise UsageError(f"language must be one of {', '.join(supported)}; got {language!r}")

    def _detect_languages(
        self, recording: Recording, segments: Sequence[Span], channels: Collection[int | None]
    ) -> dict[int | None, str]:
        """Detect the language of each of `channels` from its first window of `segments`."""
        languages: dict[int | None, str] = {}
        if len(self._model.supported_languages) == 1:
            return languages
        segments = [segment for segment in segments if segment.channel in channels]
        for channel, window in _iter_windows(recording, segments):
            if channel not in languages:
                samples = np.concatenate([normalize_level(clip) for clip in window.values()])
                languages[channel] = self._model.detect_language(samples)[0]
            if len(languages) == len(channels):
                break
        return languages

    def transcribe[S: Span](
        self,
        recording: Recording,
        segments: Sequence[S],
        language: str | None,
        *,
        context_segments: Sequence[Span] = (),
    ) -> list[S]:
        """Transcribe the audio inside `segments`.

        Args:
            recording: The source of the segments; it is decoded again.
            segments: The spans to transcribe.
            language: A language code, or None to detect one for each channel.
            context_segments: All of the recording's speech, if `segments` is only a part of it.
                Languages are then detected from these, because a few words are often misidentified.

        Returns:
            Copies of `segments` with `text` set.

        Raises:
            AudioError: If the recording is a pipe, or cannot be decoded.
        """
        if not recording.is_seekable:
            raise AudioError("cannot transcribe a pipe; save the audio to a file", recording.name)
        if not segments:
            return []
        languages: dict[int | None, str | None] = {}
        if context_segments and not language:
            channels = {segment.channel for segment in segments}
            languages.update(self._detect_languages(recording, context_segments, channels))
        texts: dict[int, str | None] = {}
        for channel, window in _iter_windows(recording, segments):
            window_texts, languages[channel] = self._transcribe_window(
                list(window.values()), languages.get(channel, language)
            )
            texts.update(zip(window, window_texts, strict=True))
        return [
            replace(segment, text=texts.get(index, "")) for index, segment in enumerate(segments)
        ]

    def _transcribe_window(
        self, clips: list[Samples], language: str | None
    ) -> tuple[list[str | None], str | None]:
        """Return the text of each clip, and the language to use for the channel's next window."""
        padded_clips = [np.pad(normalize_level(clip), (0, _SEPARATOR_SAMPLES)) for clip in clips]
        boundaries = np.cumsum([0, *map(len, padded_clips)]) / SAMPLE_RATE
        token_budget = _BASE_TOKENS + round(_TOKENS_PER_SECOND * boundaries[-1])
        # No sampling and no conditioning on earlier windows, so the output is deterministic.
        whisper_segments, info = self._model.transcribe(
            np.concatenate(padded_clips),
            language,
            beam_size=2,
            temperature=0,
            condition_on_previous_text=False,
            word_timestamps=True,
            max_new_tokens=min(_MAX_TOKENS, token_budget),
        )
        words = [
            Span(max(word.start, word.end - _MAX_WORD_SECONDS), word.end, text=word.word)
            for segment in whisper_segments
            if segment.compression_ratio < _MAX_COMPRESSION_RATIO
            for word in segment.words
        ]
        if info.language_probability >= _MIN_LANGUAGE_PROBABILITY:
            language = info.language  # detecting it again would cost an encoder pass per window
        separator_seconds = _SEPARATOR_SAMPLES / SAMPLE_RATE
        clip_spans = [Span(start, end - separator_seconds) for start, end in pairwise(boundaries)]
        aligned_spans, _ = align_words(clip_spans, words)
        return [span.text for span in aligned_spans], language


_load_cached_transcriber = lru_cache(maxsize=1)(Transcriber)


def open_transcriber(
    model: str | os.PathLike[str] | None, device: str, threads: int
) -> Transcriber:
    """Return a Transcriber, reusing the previous one if the arguments are the same.

    The arguments are those of Transcriber; a `model` of None means DEFAULT_ASR_MODEL.
    """
    with _load_lock:
        return _load_cached_transcriber(os.fspath(model or DEFAULT_ASR_MODEL), device, threads)


def _iter_windows(
    recording: Recording, segments: Sequence[Span]
) -> Iterator[tuple[int | None, dict[int, Samples]]]:
    """Yield each window's channel, and its samples by segment index.

    Speech on different channels may overlap in time, so a window holds one channel only.
    """
    windows: dict[int | None, dict[int, Samples]] = defaultdict(dict)
    for index, samples in extract_spans(recording.iter_blocks(), segments):
        if isinstance(samples, AudioError):
            raise samples
        channel = segments[index].channel
        window_length = sum(len(clip) + _SEPARATOR_SAMPLES for clip in windows[channel].values())
        if window_length and window_length + samples.shape[-1] > _WINDOW_SAMPLES:
            yield channel, windows.pop(channel)
        if samples.size:
            windows[channel][index] = select_channel(samples, channel)
    yield from ((channel, window) for channel, window in windows.items() if window)


def _resolve_model_directory(model: str) -> Path:
    try:
        directory = Path(model) if Path(model).is_dir() else _fetch_model(model)
    except Exception as error:  # the hub client raises the exceptions of several libraries
        # faster-whisper raises ValueError for a name that is neither a size nor a repository.
        is_invalid_name = type(error) is ValueError
        reason = str(error) if is_invalid_name else describe_download_failure(error)
        raise ModelError(
            f"ASR model {model!r} is not a directory and could not be downloaded ({reason}); "
            "to work offline, pass a directory to --asr-model"
        ) from error
    if not _has_model_files(directory):
        raise ModelError(
            f"ASR model {model!r} lacks {' or '.join(_REQUIRED_MODEL_FILES)}; expected a model in "
            "CTranslate2 format, or a size such as base"
        )
    return directory


def _fetch_model(model: str) -> Path:
    """Return the directory of `model` in the hub cache, downloading it on a cache miss."""
    from faster_whisper import download_model

    # A cache miss is an OSError. An invalid size or repository name is a ValueError, which
    # propagates without any network access.
    with suppress(OSError):
        cached_directory = Path(download_model(model, local_files_only=True))
        if _has_model_files(cached_directory):
            return cached_directory
    # A warning, so that network access is visible under the default logging configuration.
    logger.warning("downloading ASR model %r from huggingface.co; no audio is sent", model)
    return Path(download_model(model, local_files_only=False))


def _has_model_files(directory: Path) -> bool:
    return all((directory / name).is_file() for name in _REQUIRED_MODEL_FILES)
