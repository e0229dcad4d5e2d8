"""The forms of audio that `predict`, `predict_all`, `embed` and `enroll` accept."""

import os
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, Protocol

import numpy as np

from intone.audio.arrays import AudioArray, to_raw_bytes
from intone.audio.pcm import PcmFormat
from intone.audio.recording import Recording
from intone.audio.samples import MAX_CHANNEL_COUNT
from intone.audio.signatures import has_container_signature
from intone.audio.sources import AudioInput, open_recording
from intone.errors import AudioError, UsageError


class AudioDecoderLike(Protocol):
    """torchcodec's `AudioDecoder`, which is the decoded audio of a Hugging Face dataset."""

    def get_all_samples(self) -> Any: ...


# Also a (samples, sample rate) pair, or the audio of a Hugging Face dataset, decoded or not.
AudioLike = AudioInput | tuple[AudioInput, float] | Mapping[str, Any] | AudioDecoderLike

_BATCH_ADVICE = "pass a batch to predict_all, or call this method once per recording"
_MAX_LISTED_CHANNELS = 2  # [left, right] is stereo; a longer list of arrays is a batch


def open_audio(
    audio: AudioLike,
    sample_rate: int | None = None,
    track: int | None = None,
    encoding: str | PcmFormat | None = None,
    *,
    is_fallback_rate: bool = False,
) -> Recording:
    """Open one recording in any supported form.

    Args:
        audio: A path, a binary file object, bytes, an array, a (samples, sample rate) pair, an
            `AudioDecoder`, or a dictionary with "array" and "sampling_rate", or with "bytes" or
            "path".
        sample_rate: Sample rate in Hz of an array or of raw PCM.
        track: Zero-based index of a file's audio track.
        encoding: Sample encoding of raw PCM.
        is_fallback_rate: Whether to ignore `sample_rate` if `audio` has its own, as when one value
            is passed for several inputs. Otherwise that conflict is an error.

    Raises:
        AudioError: If `audio` is a batch of recordings, or is not a valid array.
        UsageError: If `sample_rate` is missing, or conflicts with that of `audio`.
    """
    source, attached_rate = _unpack_audio(audio)
    _check_not_batch(source)
    if attached_rate is not None:
        if not is_fallback_rate and sample_rate not in (None, attached_rate):
            raise UsageError(
                f"sample_rate={sample_rate!r} conflicts with the audio's rate of {attached_rate!r}"
            )
        sample_rate = attached_rate
    elif is_fallback_rate and not encoding and _is_encoded_file(source):
        sample_rate = None
    return open_recording(source, sample_rate, track, encoding)


def is_single_recording(audio: object) -> bool:
    """Return whether `audio` is one recording in a form other than a bare array."""
    return (
        isinstance(audio, str | os.PathLike | Mapping | Recording)
        or hasattr(audio, "read")
        or hasattr(audio, "get_all_samples")
        or to_raw_bytes(audio) is not None
        or _is_pair(audio)
    )


def count_stacked_rows(audio: AudioLike) -> int:
    """Return the row count of an array of shape (rows, samples), or 1 for any other form.

    The shape alone cannot distinguish such rows, which are read as channels, from a batch.
    """
    if hasattr(audio, "get_all_samples"):  # a decoder's rows are always channels
        return 1
    source, _ = _unpack_audio(audio)
    shape: Sequence[int] = getattr(source, "shape", ())
    if isinstance(source, list | tuple):
        shape = np.shape(source)
    return shape[0] if len(shape) == 2 and shape[0] < shape[1] else 1


def _unpack_audio(audio: Any) -> tuple[Any, Any]:
    """Return the audio of a pair, decoder or dictionary, and its sample rate or None."""
    if hasattr(audio, "get_all_samples"):
        return _decode_all_samples(audio)
    if _is_pair(audio):
        return audio[0], audio[1]
    if not isinstance(audio, Mapping):
        return audio, None
    if audio.get("array") is not None:
        return audio["array"], audio.get("sampling_rate")
    encoded_file = audio.get("bytes") or audio.get("path")
    if not encoded_file:
        raise AudioError(
            'an audio dictionary must have a value for "array", "bytes" or "path"; '
            f"its keys are {list(audio)}"
        )
    return encoded_file, None


def _decode_all_samples(decoder: AudioDecoderLike) -> tuple[Recording, int]:
    try:
        decoded = decoder.get_all_samples()
    except RuntimeError as error:
        raise AudioError(f"the AudioDecoder failed ({error})") from error
    return AudioArray(decoded.data, decoded.sample_rate, len(decoded.data)), decoded.sample_rate


def _is_pair(audio: object) -> bool:
    if not isinstance(audio, tuple) or len(audio) != 2:
        return False
    return isinstance(audio[1], Real) and not isinstance(audio[0], Real)


def _is_encoded_file(source: object) -> bool:
    content = to_raw_bytes(source)
    if content is not None:
        return has_container_signature(content)
    return isinstance(source, str | os.PathLike) or hasattr(source, "read")


def _check_not_batch(source: object) -> None:
    shape = tuple(getattr(source, "shape", ()))
    if len(shape) > 2 or (len(shape) == 2 and min(shape) > MAX_CHANNEL_COUNT):
        raise AudioError(
            "expected one recording of shape (samples,), (samples, channels) or "
            f"(channels, samples) with at most {MAX_CHANNEL_COUNT} channels, "
            f"got shape {shape}; {_BATCH_ADVICE}"
        )
    if isinstance(source, list | tuple) and _is_list_of_clips(source):
        raise AudioError(
            f"expected one recording, got a {type(source).__name__} of {len(source)} arrays; "
            f"{_BATCH_ADVICE}"
        )


def _is_list_of_clips(elements: Sequence[Any]) -> bool:
    if not elements or not all(getattr(element, "ndim", 0) >= 1 for element in elements):
        return False
    if len({element.shape for element in elements}) > 1 or elements[0].ndim > 1:
        return True
    # Many short arrays are the frames of one recording, of shape (samples, channels).
    return len(elements) > _MAX_LISTED_CHANNELS and len(elements[0]) > MAX_CHANNEL_COUNT
