"""Resampling of decoded frames to 16 kHz float32, with all channels preserved."""

from typing import NamedTuple

import av
import numpy as np

from intone.audio.samples import (
    INT16_FULL_SCALE,
    SAMPLE_RATE,
    Samples,
    check_sample_values,
    check_stream_parameters,
)


class FrameFormat(NamedTuple):
    """The properties that must stay constant for one FFmpeg resampler or FIFO."""

    sample_rate: int
    layout: str
    sample_format: str


def get_frame_format(frame: av.AudioFrame) -> FrameFormat:
    """Return the sample rate, channel layout and sample format of `frame`."""
    return FrameFormat(frame.sample_rate, frame.layout.name, frame.format.name)


class FrameResampler:
    """FFmpeg's resampler, recreated whenever the frame format changes mid-stream."""

    def __init__(self) -> None:
        self._resampler: av.AudioResampler | None = None
        self._source_format: FrameFormat | None = None

    def push(self, frame: av.AudioFrame) -> list[Samples]:
        """Resample `frame` to zero or more arrays of shape (channels, samples).

        Raises:
            AudioError: If the sample rate, channel count or sample values are out of range.
        """
        if _is_16khz_mono_int16(frame):
            # Scaling is enough, and costs far less than creating a resampler.
            pcm = np.frombuffer(memoryview(frame.planes[0]), np.int16, frame.samples)
            return [*self.flush(), pcm[None].astype(np.float32) / INT16_FULL_SCALE]
        chunks = []
        frame_format = get_frame_format(frame)
        if self._resampler is None or frame_format != self._source_format:
            check_stream_parameters(frame.sample_rate, frame.layout.nb_channels)
            chunks = self.flush()
            # Interleaved output: PyAV cannot address the planes of more than seven channels.
            self._resampler = av.AudioResampler("flt", frame.layout, SAMPLE_RATE, threads=1)
            self._source_format = frame_format
        frame.pts = None
        return chunks + [_to_array(resampled) for resampled in self._resampler.resample(frame)]

    def flush(self) -> list[Samples]:
        """Return the samples that remain in the filter, and discard its state."""
        resampler = self._resampler
        if resampler is None:
            return []
        self._resampler = None
        return [_to_array(resampled) for resampled in resampler.resample(None)]


def _is_16khz_mono_int16(frame: av.AudioFrame) -> bool:
    return (
        frame.sample_rate == SAMPLE_RATE
        and frame.layout.nb_channels == 1
        and frame.format.name == "s16"
    )


def _to_array(frame: av.AudioFrame) -> Samples:
    channel_count = frame.layout.nb_channels
    value_count = frame.samples * channel_count
    interleaved = np.frombuffer(memoryview(frame.planes[0]), np.float32, value_count)
    check_sample_values(interleaved)
    return interleaved.reshape(-1, channel_count).T
