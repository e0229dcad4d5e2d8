"""Block-by-block decoding of audio and video files."""

import math
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer

from intone.audio.arrays import ArrayResampler
from intone.audio.blocks import BLOCK_SECONDS, Block, Gap, count_samples
from intone.audio.containers import (
    get_declared_end_seconds,
    get_max_gap_seconds,
    get_start_seconds,
    is_truncated_ogg,
    open_container,
    select_track_index,
)
from intone.audio.declared_size import compute_available_fraction
from intone.audio.embedded import open_audio_path
from intone.audio.pcm import PcmFormat
from intone.audio.recording import Recording
from intone.audio.samples import SAMPLE_RATE, Samples
from intone.audio.signatures import SIGNATURE_BYTES, is_encoded_file
from intone.audio.stdin import STDIN_PATH, spool_stdin
from intone.audio.timestamps import iter_aligned_blocks
from intone.audio.wav import WavPart, find_plain_pcm, find_wav_parts
from intone.errors import AudioError, TooLongError

_DURATION_TOLERANCE_SECONDS = 0.15  # codecs add a few frames of padding and delay
_MAX_DURATION_SECONDS = 10_000 * 3600  # only a corrupt timestamp exceeds this
_BIT_RATE_TOLERANCE = 1.02


class AudioFile(Recording):
    """One audio track of a file. The file is not opened until its blocks are read.

    Args:
        source: A path, a file opened in binary mode, or the string "-" for standard input.
        name: Name for results and error messages, if `source` is an open file.
        max_seconds: Reading raises TooLongError if the recording is longer than this.
        track: Zero-based audio track index, or None for the container's default track.
        pcm: Sample format to assume if the file has no header.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | BinaryIO,
        name: str | None = None,
        max_seconds: float = math.inf,
        track: int | None = None,
        pcm: PcmFormat | None = None,
    ) -> None:
        super().__init__(os.fspath(source) if isinstance(source, str | os.PathLike) else name)
        self._source = source
        self._max_seconds = min(max_seconds, _MAX_DURATION_SECONDS)
        self._track = track
        self._pcm = pcm
        self._demuxed_byte_count = 0

    def iter_blocks(self) -> Iterator[Block]:
        self.duration = 0.0
        self.warnings = []
        self.notes = []
        with self.attach_name_to_errors():
            try:
                with self._open_source() as file:
                    yield from self._decode_file(file)
            except IsADirectoryError as error:
                raise AudioError("is a directory, not an audio file") from error
            except (OSError, av.FFmpegError) as error:
                raise AudioError((error.strerror or "cannot be read").lower()) from error
            except ValueError as error:  # a NUL in the path, or a stream that PyAV cannot use
                raise AudioError(f"cannot be read ({error})") from error

    def _open_source(self) -> AbstractContextManager[BinaryIO]:
        if self._source == STDIN_PATH:
            return spool_stdin().open("rb")
        if isinstance(self._source, str | os.PathLike):
            return open_audio_path(self._source)
        return nullcontext(self._source)  # the caller closes its own file

    def _decode_file(self, file: BinaryIO) -> Iterator[Block]:
        if file.seekable():
            yield from self._decode_seekable_file(file)
        else:
            self.is_seekable = False
            yield from self._decode_part(file, WavPart(), self._pcm)
        if self.warnings and not self.duration:
            raise AudioError("the file is truncated or corrupt, and contains no decodable audio")

    def _decode_seekable_file(self, file: BinaryIO) -> Iterator[Block]:
        if file.seek(0, os.SEEK_END) == 0:
            raise AudioError("the file is empty")
        file.seek(0)
        signature = file.read(SIGNATURE_BYTES)
        if signature.startswith(b"RIFX"):  # FFmpeg would decode its samples as noise
            raise AudioError("big-endian WAV (RIFX) is not supported; convert it to a standard WAV")
        if not self._track and (plain_pcm := find_plain_pcm(file)):
            yield from self._read_plain_pcm(file, *plain_pcm)
            return
        pcm = None if is_encoded_file(signature, self.name or "") else self._pcm
        for wav_part in find_wav_parts(file) or [WavPart()]:
            file.seek(0)
            yield from self._decode_part(file, wav_part, pcm)

    def _read_plain_pcm(self, file: BinaryIO, pcm: PcmFormat, byte_count: int) -> Iterator[Block]:
        self._check_duration(byte_count / pcm.frame_bytes / pcm.sample_rate)
        read_block = partial(file.read, BLOCK_SECONDS * pcm.sample_rate * pcm.frame_bytes)
        chunks = (pcm.decode(content)[0] for content in iter(read_block, b""))
        for block in ArrayResampler(pcm.sample_rate).run(chunks):
            self.duration += count_samples(block) / SAMPLE_RATE
            yield block

    def _decode_part(
        self, file: BinaryIO, wav_part: WavPart, pcm: PcmFormat | None
    ) -> Iterator[Block]:
        with open_container(file, self.name or "", wav_part, pcm) as container:
            stream = self._select_stream(container)
            declared_seconds = get_declared_end_seconds(container, stream) or 0
            # The declared duration allows an early rejection, but it can be wrong either way.
            self._check_duration(declared_seconds)
            frames = self._decode_frames(container, stream)
            origin_seconds = get_start_seconds(container)
            for block in iter_aligned_blocks(
                frames, origin_seconds, get_max_gap_seconds(container)
            ):
                self.duration += count_samples(block) / SAMPLE_RATE
                self._check_duration(self.duration)
                yield block

            expected_seconds = self._estimate_full_duration(
                file, container, stream, wav_part, declared_seconds
            )
            if self.duration < expected_seconds - _DURATION_TOLERANCE_SECONDS:
                self.warnings.append(
                    "the file is truncated or corrupt: "
                    f"decoded {self.duration:.2f} s of {expected_seconds:.2f} s"
                )
            elif file.seekable() and is_truncated_ogg(container, file):
                self.warnings.append("the file is truncated: the final Ogg page is missing")

    def _select_stream(self, container: InputContainer) -> av.AudioStream:
        streams = container.streams.audio
        track_index = select_track_index(container, self._track)
        if len(streams) > 1 and self._track is None:
            self.notes.append(
                f"using track {track_index} of {len(streams)} audio tracks; "
                "select another with --track (indexed from 0)"
            )
        return streams[track_index]

    def _decode_frames(
        self, container: InputContainer, stream: av.AudioStream
    ) -> Iterator[av.AudioFrame]:
        """Decode every packet of `stream`, skipping corrupt packets with a warning."""
        if stream.codec_context is None:
            raise AudioError("the audio codec is not supported")
        self._demuxed_byte_count = 0
        error_count = 0
        last_packet_failed = False
        try:
            for packet in container.demux(stream):
                self._demuxed_byte_count += packet.size
                try:
                    yield from stream.decode(packet)
                    if packet.size:  # an empty packet only flushes the decoder
                        last_packet_failed = False
                except av.FFmpegError:
                    error_count += 1
                    last_packet_failed = True
        except av.FFmpegError:
            error_count += 1
            last_packet_failed = False
        # These demuxers pass a pad byte or a trailing tag to the decoder as the last packet.
        if last_packet_failed and container.format.name in ("wav", "mp3"):
            error_count -= 1
        if error_count:
            self.warnings.append("part of the audio is corrupt and was skipped")

    def _estimate_full_duration(
        self,
        file: BinaryIO,
        container: InputContainer,
        stream: av.AudioStream,
        wav_part: WavPart,
        declared_seconds: float,
    ) -> float:
        """Return the duration of the untruncated file, or 0 if unknown. Call after decoding."""
        format_name = container.format.name
        fraction = compute_available_fraction(file, format_name) if file.seekable() else None
        if fraction is None and format_name == "wav":
            fraction = wav_part.available_fraction
        if fraction is not None and (fraction < 1 or format_name == "wav"):
            if not self.duration:
                # No ratio can be taken; this is nonzero only if declared data is missing.
                return 1 - fraction
            return self.duration / max(fraction, 1e-9)
        if format_name == "mp3":
            # With a long trailing tag, FFmpeg overestimates the duration from the file size.
            # The demuxed packets then account for all the bytes of that duration.
            declared_byte_count = declared_seconds * (stream.codec_context.bit_rate or math.inf) / 8
            if declared_byte_count <= _BIT_RATE_TOLERANCE * self._demuxed_byte_count:
                return 0
        return declared_seconds

    def _check_duration(self, seconds: float) -> None:
        if seconds > self._max_seconds:
            raise TooLongError(f"the recording is longer than the limit of {self._max_seconds:g} s")


def read_audio(path: str | os.PathLike[str]) -> Samples:
    """Decode a whole file to 16 kHz mono.

    Args:
        path: An audio or video file. The default audio track is read and its channels are mixed.

    Returns:
        A float32 array of shape (samples,). Timestamp gaps are filled with zeros.

    Raises:
        AudioError: If the file cannot be decoded.
    """
    blocks = [
        np.zeros(block.sample_count, np.float32) if isinstance(block, Gap) else block
        for block in AudioFile(path).iter_mono_blocks()
    ]
    return np.concatenate(blocks)
