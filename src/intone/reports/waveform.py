"""Peak amplitudes of a recording, which the pages' player draws."""

import base64
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from intone.audio import SAMPLE_RATE, Samples

_PEAKS_PER_SECOND = 100
_FRAME_SAMPLES = SAMPLE_RATE // _PEAKS_PER_SECOND
_MIN_PEAKS_PER_SECOND = 5
_MIN_FULL_SCALE = 0.01  # keeps near-silence from being drawn at full height


@dataclass(frozen=True)
class Waveform:
    """The peak amplitude of every 10 ms of a recording.

    Attributes:
        peaks_by_channel: The peaks of each channel index. The key None is the downmix.
    """

    peaks_by_channel: Mapping[int | None, Samples]

    @property
    def max_peak(self) -> float:
        """The largest amplitude, or 0 if there is no audio."""
        return max(float(peaks.max(initial=0)) for peaks in self.peaks_by_channel.values())

    def serialize(self, start: float, end: float, max_peak_count: int) -> dict[str, Any]:
        """Return the JSON value that `Waveform.parse` in static/shared/waveform.js reads.

        Args:
            start: The start of the range to include, in seconds.
            end: The end of that range.
            max_peak_count: Peaks are merged to at most this many per channel, but to no fewer
                than 5 per second.
        """
        start_index = math.floor(start * _PEAKS_PER_SECOND)
        end_index = math.ceil(end * _PEAKS_PER_SECOND)
        stride = math.ceil((end_index - start_index) / max_peak_count)
        stride = min(max(stride, 1), _PEAKS_PER_SECOND // _MIN_PEAKS_PER_SECOND)
        merged_peaks = {
            channel: _compute_peaks(peaks[start_index:end_index], stride)
            for channel, peaks in self.peaks_by_channel.items()
        }
        full_scale = max(Waveform(merged_peaks).max_peak, _MIN_FULL_SCALE)
        channels = []
        for channel, peaks in merged_peaks.items():
            levels = np.round(255 * peaks / full_scale).astype(np.uint8)
            channels.append([channel, base64.b64encode(levels.tobytes()).decode()])
        return {
            "start": start_index / _PEAKS_PER_SECOND,
            "peaks_per_second": _PEAKS_PER_SECOND / stride,
            "channels": channels,
        }


class PeakMeter:
    """Computes the peaks of one channel of a `Waveform`, independently of the chunk sizes."""

    def __init__(self) -> None:
        self._chunks: list[Samples] = []
        self._remainder = np.zeros(0, np.float32)

    def push(self, samples: Samples) -> None:
        """Append 16 kHz mono `samples`."""
        samples = np.concatenate([self._remainder, samples])
        complete_length = len(samples) // _FRAME_SAMPLES * _FRAME_SAMPLES
        self._chunks.append(_compute_peaks(samples[:complete_length], _FRAME_SAMPLES))
        self._remainder = samples[complete_length:]

    def get_peaks(self) -> Samples:
        """Return the peaks of all the samples so far."""
        return np.concatenate([*self._chunks, _compute_peaks(self._remainder, _FRAME_SAMPLES)])


def _compute_peaks(values: Samples, frame_length: int) -> Samples:
    """Return the largest magnitude in each frame of `values`. The last frame may be shorter."""
    return np.maximum.reduceat(np.abs(values), np.arange(0, len(values), frame_length))
