"""Opening media containers safely, and reading their metadata."""

import math
import os
from typing import BinaryIO

import av
from av.container import InputContainer

from intone.audio.pcm import PcmFormat
from intone.audio.wav import WavPart
from intone.errors import AudioError

# Self-contained formats only: for a playlist, FFmpeg would open other files or URLs.
_ALLOWED_FORMATS = (
    "wav,w64,flac,mp3,mov,aac,ogg,asf,aiff,au,caf,amr,amrnb,amrwb,gsm,nistsphere,ac3,eac3,"
    "matroska,wv,ape,tta,voc,avi,flv,mpeg,mpegts,s16le,f32le,mulaw,alaw"
)
# For other formats, FFmpeg estimates the duration from the bit rate.
_FORMATS_WITH_DURATION = frozenset(
    {"wav", "ogg", "flac", "mov", "aiff", "caf", "avi", "matroska", "wv", "ape", "tta"}
)
# Splicing or restarting an MPEG program or transport stream moves its clock arbitrarily.
_FORMATS_WITH_DISCONTINUITIES = frozenset({"mpeg", "mpegts"})
_MAX_CONTINUOUS_GAP_SECONDS = 10.0  # as in the ffmpeg command
_WAVE_SIGNATURES = (b"RIFF", b"RF64", b"BW64", b"riff")

_OGG_MAX_PAGE_BYTES = 65_307
_OGG_HEADER_BYTES = 27  # the last header byte is the length of the segment table
_OGG_FLAGS_OFFSET = 5
_OGG_END_OF_STREAM_FLAG = 0x04


def open_container(
    file: BinaryIO, name: str, wav_part: WavPart, pcm: PcmFormat | None
) -> InputContainer:
    """Open `file` for demuxing.

    Args:
        file: An open file. FFmpeg would parse a path such as `take:1.flac` as a protocol.
        name: The file name. The suffix `.l16` implies 16 kHz s16le, as in the INTERFACE corpus.
        wav_part: The byte offset to start at, and whether to ignore the declared WAV length.
        pcm: The sample format of headerless input, or None to probe the container format.

    Raises:
        AudioError: If the format is not recognized or there is no audio track.
    """
    if not pcm and name.lower().endswith(".l16"):
        pcm = PcmFormat.from_encoding("s16le")
    options = {"protocol_whitelist": "none", "format_whitelist": _ALLOWED_FORMATS}
    if pcm:
        options["sample_rate"] = f"{pcm.sample_rate:.0f}"
        options["ch_layout"] = f"{pcm.channels}c"
    if file.seekable() and _is_wave_file(file):
        # By default FFmpeg spends milliseconds searching 16-bit samples for a disguised codec.
        # MPEG streams need their probing to identify the codec; other formats do none.
        options["max_probe_packets"] = "1"
    if wav_part.offset:
        options["skip_initial_bytes"] = str(wav_part.offset)
    if wav_part.exceeds_declared_length:
        options["ignore_length"] = "1"
    try:
        container = av.open(
            file, "r", format=pcm.encoding if pcm else None, container_options=options
        )
    except (av.FFmpegError, OSError) as error:
        raise AudioError("not an audio file, or too damaged to open") from error
    if not container.streams.audio:
        container.close()
        raise AudioError("the file has no audio track")
    return container


def _is_wave_file(file: BinaryIO) -> bool:
    position = file.tell()
    signature = file.read(4)
    file.seek(position)
    return signature in _WAVE_SIGNATURES


def select_track_index(container: InputContainer, track: int | None) -> int:
    """Return the zero-based audio track index: `track`, or the container's default if None.

    Raises:
        AudioError: If `track` is out of range.
    """
    streams = container.streams.audio
    if track is None:
        for index, stream in enumerate(streams):
            if stream.disposition & av.stream.Disposition.default:
                return index
        return 0
    if not 0 <= track < len(streams):
        raise AudioError(
            f"there is no audio track {track}: the file has {len(streams)} track(s), indexed from 0"
        )
    return track


def get_start_seconds(container: InputContainer) -> float:
    """Return the timestamp at which playback starts."""
    return (container.start_time or 0) / av.time_base


def get_max_gap_seconds(container: InputContainer) -> float:
    """Return the longest forward jump in timestamps that means missing audio, not a new clock."""
    has_discontinuities = container.format.name in _FORMATS_WITH_DISCONTINUITIES
    return _MAX_CONTINUOUS_GAP_SECONDS if has_discontinuities else math.inf


def get_declared_end_seconds(container: InputContainer, stream: av.AudioStream) -> float | None:
    """Return the playback time at which `stream` ends according to the headers.

    Returns None if the headers have no duration, or if FFmpeg could only estimate it.
    """
    format_name = container.format.name.split(",")[0]
    # An MP3's start time comes from the same header as its frame count.
    has_mp3_frame_count = format_name == "mp3" and bool(stream.start_time)
    if format_name not in _FORMATS_WITH_DURATION and not has_mp3_frame_count:
        return None
    origin_seconds = get_start_seconds(container)
    if stream.duration and stream.time_base:
        # In Ogg and Matroska, the duration field is already the last timestamp.
        start_ticks = 0 if format_name in ("ogg", "matroska") else stream.start_time or 0
        return float((start_ticks + stream.duration) * stream.time_base) - origin_seconds
    if container.duration and len(container.streams) == 1:
        return container.duration / av.time_base - origin_seconds
    return None


def is_truncated_ogg(container: InputContainer, file: BinaryIO) -> bool:
    """Return whether `file` is Ogg and its last page is incomplete or not marked end-of-stream.

    Ogg declares no length, so this is its only sign of truncation. Moves the file position.
    """
    if container.format.name != "ogg":
        return False
    file_size = file.seek(0, os.SEEK_END)
    file.seek(max(0, file_size - _OGG_MAX_PAGE_BYTES))
    tail = file.read()
    page = tail[tail.rfind(b"OggS\0") :]
    if len(page) < _OGG_HEADER_BYTES or not page[_OGG_FLAGS_OFFSET] & _OGG_END_OF_STREAM_FLAG:
        return True
    body_offset = _OGG_HEADER_BYTES + page[_OGG_HEADER_BYTES - 1]
    body_size = sum(page[_OGG_HEADER_BYTES:body_offset])
    return len(page) < body_offset + body_size
