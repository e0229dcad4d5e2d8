"""Conversion of any supported audio argument to a Recording."""

import io
import os
from typing import BinaryIO, cast

from numpy.typing import ArrayLike

from intone.audio.arrays import AudioArray, to_raw_bytes
from intone.audio.decode import AudioFile
from intone.audio.pcm import PcmFormat
from intone.audio.recording import Recording
from intone.audio.signatures import has_container_signature
from intone.errors import UsageError
from intone.utils.validation import check_integer, check_number

AudioInput = str | os.PathLike[str] | BinaryIO | ArrayLike | Recording


def open_recording(
    source: AudioInput,
    sample_rate: int | None,
    track: int | None = None,
    encoding: str | PcmFormat | None = None,
) -> Recording:
    """Wrap `source` in a Recording, without decoding a file yet.

    Args:
        source: A path, "-" for standard input, a binary file, bytes, an array of samples, or a
            Recording, which is returned unchanged. Bytes are a file's content, unless they have
            no container signature and `sample_rate` is set, in which case they are 16-bit PCM.
        sample_rate: In Hz. Required for arrays, and not allowed for files with a header.
        track: Zero-based audio track index, or None for the default track.
        encoding: Sample format of headerless input.

    Raises:
        UsageError: If the arguments are invalid for this type of `source`.
        AudioError: If an array's shape, type or sample rate is not supported.
    """
    check_number(optional=True, sample_rate=sample_rate)
    check_integer(optional=True, track=track)
    if isinstance(source, Recording):
        return source
    if isinstance(encoding, PcmFormat | None):
        pcm = encoding
    else:
        pcm = PcmFormat.from_encoding(encoding, sample_rate)

    content = to_raw_bytes(source)
    if content is not None:
        if pcm is None and sample_rate is not None and not has_container_signature(content):
            samples, _ = PcmFormat.from_encoding("s16le").decode(content)
            return AudioArray(samples, sample_rate)
        source = io.BytesIO(content)

    if isinstance(source, str | os.PathLike) or hasattr(source, "read"):
        # The wrappers of `tempfile` keep the underlying file object in `file`.
        if isinstance(getattr(source, "file", source), io.TextIOBase):
            raise UsageError('the file is open in text mode; open it with mode "rb"')
        if sample_rate is not None and pcm is None:
            raise UsageError(
                f"sample_rate={sample_rate} applies only to arrays and raw PCM; "
                "a file's sample rate is read from its header"
            )
        return AudioFile(cast("BinaryIO", source), track=track, pcm=pcm)

    if sample_rate is None:
        raise UsageError(
            "sample_rate is required for an array of samples; for multiple files, use predict_all"
        )
    return AudioArray(cast("ArrayLike", source), sample_rate)
