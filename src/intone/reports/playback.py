"""Audio that a browser plays on the same timeline as Intone's results.

Browsers ignore a container's timestamp gaps, choose their own track, and lack many codecs. So the
pages play Intone's decoded samples, re-encoded as Opus in WebM, unless a file has none of these
problems.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import IO

import av
import numpy as np
from av.container import InputContainer

from intone.audio import SAMPLE_RATE, Block, Downmixer, Gap, Samples
from intone.audio.blocks import BLOCK_SECONDS
from intone.audio.containers import get_start_seconds, open_container
from intone.audio.wav import WavPart
from intone.errors import AudioError
from intone.reports.waveform import PeakMeter, Waveform
from intone.results import Result

PLAYBACK_MEDIA_TYPE = "audio/webm"

# 14 MB per hour. The lowest complexity is transparent enough for speech, and the fastest.
_OPUS_OPTIONS = {"b": "32000", "compression_level": "0"}
# WebM is omitted, because a browser's recorder writes it without a duration or an index.
_BROWSER_CODECS_BY_FORMAT = {
    "wav": ("pcm_s16le", "pcm_s24le", "pcm_f32le", "pcm_u8", "pcm_mulaw", "pcm_alaw"),
    "flac": ("flac",),
    "mp3": ("mp3",),
    "ogg": ("opus", "vorbis"),
    "mov": ("aac",),
}
_MIN_BROWSER_SAMPLE_RATE = 8000
_MP3_RATE_MASK = 0x0018FC00  # a frame header's MPEG version, bit rate and sample rate
_TIMELINE_TOLERANCE_SECONDS = 0.15  # codecs add a few frames of padding and delay


def list_result_channels(result: Result) -> list[int | None]:
    """Return the channel indices that `result` has segments for. None is the downmix."""
    return list(dict.fromkeys(channel for channel, _ in result.tracks())) or [None]


def render_playback(
    blocks: Iterable[Block],
    waveform_channels: Sequence[int | None],
    files_by_channel: Mapping[int | None, IO[bytes]],
) -> Waveform:
    """Compute a recording's waveform and encode its channels, in one pass.

    Args:
        blocks: The output of `Recording.iter_blocks`.
        waveform_channels: The channel indices whose peaks are returned. None is the downmix.
        files_by_channel: The seekable file that each channel is encoded to, as mono audio.

    Raises:
        AudioError: If the recording cannot be decoded.
    """
    meters = {channel: PeakMeter() for channel in waveform_channels}
    with ExitStack() as stack:
        encoders = {
            channel: stack.enter_context(_open_encoder(file))
            for channel, file in files_by_channel.items()
        }
        for channel, samples in _split_channels(blocks, {*meters, *encoders}):
            if channel in meters:
                meters[channel].push(samples)
            if channel in encoders:
                encoders[channel](samples)
    return Waveform({channel: meter.get_peaks() for channel, meter in meters.items()})


def is_browser_playable(path: Path, duration: float) -> bool:
    """Return whether a browser plays and seeks the file at `path` on Intone's timeline.

    Args:
        path: A regular file.
        duration: The length that Intone decoded, in seconds, including any timestamp gaps.
    """
    try:
        with path.open("rb") as file, open_container(file, path.name, WavPart(), None) as container:
            return _has_browser_format(container) and _has_linear_timeline(container, duration)
    except AudioError, OSError, av.FFmpegError:
        return False


def _has_browser_format(container: InputContainer) -> bool:
    stream, *other_streams = container.streams.audio
    codecs = _BROWSER_CODECS_BY_FORMAT.get(container.format.name.split(",")[0], ())
    return (
        not other_streams
        and stream.codec_context is not None
        and stream.codec_context.codec.canonical_name in codecs
        and stream.codec_context.channels <= 2
        and stream.codec_context.sample_rate >= _MIN_BROWSER_SAMPLE_RATE
        # Other video codecs can make a browser reject the whole file.
        and all(
            video.codec_context is not None
            and video.codec_context.codec.canonical_name in ("h264", "mjpeg", "png")
            for video in container.streams.video
        )
    )


def _has_linear_timeline(container: InputContainer, duration: float) -> bool:
    """Return whether the packets start at 0 and add up to `duration`, so that there is no gap."""
    stream = container.streams.audio[0]
    if abs(get_start_seconds(container)) > _TIMELINE_TOLERANCE_SECONDS or not stream.time_base:
        return False
    max_packet_ticks = _TIMELINE_TOLERANCE_SECONDS / stream.time_base
    format_name = container.format.name.split(",")[0]
    total_ticks = 0
    mp3_formats = set()
    for packet in container.demux(stream):
        if not packet.duration:
            continue
        # MP4 stores a gap as a long duration of the packet before it.
        if format_name != "mov" or packet.duration <= max_packet_ticks:
            total_ticks += packet.duration
        if format_name == "mp3":
            mp3_formats.add(int.from_bytes(bytes(packet)[:4]) & _MP3_RATE_MASK)
    # Browsers seek in MP3 by byte offset, which is exact only if the rates are constant.
    if len(mp3_formats) > 1:
        return False
    return abs(total_ticks * stream.time_base - duration) <= _TIMELINE_TOLERANCE_SECONDS


def _split_channels(
    blocks: Iterable[Block], channels: set[int | None]
) -> Iterator[tuple[int | None, Samples]]:
    """Yield consecutive mono chunks of each of `channels`. A missing channel is silent."""
    downmixer = Downmixer()
    for block in _fill_gaps(blocks):
        for channel in channels:
            if channel is None:
                yield channel, downmixer.push(block)
            else:
                yield channel, block[channel] if channel < len(block) else np.zeros_like(block[0])
    if None in channels:
        yield None, downmixer.flush()


def _fill_gaps(blocks: Iterable[Block]) -> Iterator[Samples]:
    block_samples = BLOCK_SECONDS * SAMPLE_RATE
    for block in blocks:
        if not isinstance(block, Gap):
            yield block
            continue
        for remaining_samples in range(block.sample_count, 0, -block_samples):
            yield np.zeros((block.channel_count, min(remaining_samples, block_samples)), np.float32)


@contextmanager
def _open_encoder(file: IO[bytes]) -> Generator[Callable[[Samples], None]]:
    """Yield a function that appends 16 kHz mono samples to `file`."""
    sample_count = 0
    full_scale = 1.0  # float audio is sometimes stored at the scale of integers

    def encode_samples(samples: Samples) -> None:
        nonlocal sample_count, full_scale
        if not samples.size:
            return
        full_scale = max(full_scale, float(np.abs(samples).max()))
        frame = av.AudioFrame.from_ndarray((samples / full_scale)[None], "flt", "mono")
        frame.sample_rate = SAMPLE_RATE
        frame.time_base = Fraction(1, SAMPLE_RATE)
        frame.pts = sample_count
        sample_count += len(samples)
        container.mux(stream.encode(frame))

    # Without "bitexact", every file gets a random identifier.
    with av.open(file, "w", "webm", container_options={"fflags": "+bitexact"}) as container:
        stream = container.add_stream("libopus", SAMPLE_RATE, dict(_OPUS_OPTIONS), layout="mono")
        yield encode_samples
        container.mux(stream.encode(None))
