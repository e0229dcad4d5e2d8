"""Channel selection, and a downmix that avoids phase cancellation."""

import numpy as np

from intone.audio.samples import SAMPLE_RATE, Samples
from intone.errors import AudioError

_FRAME_SAMPLES = SAMPLE_RATE // 50  # polarity is constant within one 20 ms frame
_COVARIANCE_DECAY = 0.98  # per frame: a time constant of about 1 s
# Uncorrelated channels, such as the two parties of a call, must not keep changing polarity.
_INVERSION_CORRELATION = 0.5


class Downmixer:
    """Streaming channel average that inverts any channel in antiphase with the loudest one.

    Polarity is decided on a fixed frame grid, so the output is independent of the chunk sizes.
    """

    _buffer: Samples
    _covariance: np.ndarray
    _polarities: Samples

    def __init__(self) -> None:
        self._reset_state(channel_count=1)

    @property
    def buffered_sample_count(self) -> int:
        """Number of samples per channel that were pushed but not yet returned."""
        return self._buffer.shape[1]

    def push(self, block: Samples) -> Samples:
        """Mix a (channels, samples) block to (samples,), buffering any incomplete 20 ms frame."""
        channel_count = len(block)
        if channel_count != len(self._polarities):
            previous_layout_tail = self.flush()
            self._reset_state(channel_count)
            return np.concatenate([previous_layout_tail, self.push(block)])
        if channel_count == 1:
            return block[0]
        samples = np.concatenate([self._buffer, block], axis=1)
        complete_length = samples.shape[1] // _FRAME_SAMPLES * _FRAME_SAMPLES
        self._buffer = samples[:, complete_length:]
        frames = samples[:, :complete_length].reshape(channel_count, -1, _FRAME_SAMPLES)
        return self._mix_frames(frames)

    def flush(self) -> Samples:
        """Mix and return the buffered samples."""
        remainder = self._buffer
        self._buffer = remainder[:, :0]
        if not remainder.size:
            return np.zeros(0, np.float32)
        return self._mix_frames(remainder[:, None])

    def _reset_state(self, channel_count: int) -> None:
        self._buffer = np.zeros((channel_count, 0), np.float32)
        self._covariance = np.zeros((channel_count, channel_count))
        self._polarities = np.ones(channel_count, np.float32)

    def _mix_frames(self, frames: Samples) -> Samples:
        """Mix `frames`, of shape (channels, frames, samples), to a flat array."""
        polarities = self._update_polarities(self._update_covariance(frames))
        return (polarities.T[:, :, None] * frames).mean(axis=0).ravel()

    def _update_covariance(self, frames: Samples) -> np.ndarray:
        """Return the running covariance after each frame, as (frames, channels, channels)."""
        centered = (frames - frames.mean(axis=2, keepdims=True, dtype=np.float64)).swapaxes(0, 1)
        covariances = centered @ centered.swapaxes(1, 2)
        for covariance in covariances:
            covariance += _COVARIANCE_DECAY * self._covariance
            self._covariance = covariance
        return covariances

    def _update_polarities(self, covariances: np.ndarray) -> Samples:
        """Return each channel's sign, +1 or -1, in each frame, as (frames, channels)."""
        frame_indices = np.arange(len(covariances))
        power = covariances.diagonal(axis1=1, axis2=2)
        loudest_channels = power.argmax(axis=1)
        cross_covariances = covariances[frame_indices, loudest_channels]  # (frames, channels)
        loudest_power = power[frame_indices, loudest_channels, None]
        thresholds = -_INVERSION_CORRELATION * np.sqrt(power * loudest_power)
        polarities = np.tile(self._polarities, (len(covariances), 1))
        start = 0
        while True:  # one iteration per polarity change, which is rare
            loudest_polarities = self._polarities[loudest_channels[start:], None]
            signed_covariances = cross_covariances[start:] * self._polarities * loudest_polarities
            needs_inversion = signed_covariances < thresholds[start:]
            if not needs_inversion.any():
                return polarities
            offset = int(needs_inversion.any(axis=1).argmax())
            self._polarities[needs_inversion[offset]] *= -1
            polarities[start + offset :] = self._polarities
            start += offset + 1


def downmix(block: Samples) -> Samples:
    """Mix (channels, samples) to (samples,) with a new Downmixer."""
    downmixer = Downmixer()
    return np.concatenate([downmixer.push(block), downmixer.flush()])


def select_channel(block: Samples, channel: int | None) -> Samples:
    """Return one channel of a (channels, samples) block, or the downmix if `channel` is None.

    Raises:
        AudioError: If the zero-based index `channel` is out of range.
    """
    if channel is None:
        return downmix(block)
    if channel >= len(block):
        raise AudioError(
            f"there is no channel {channel}: the audio has {len(block)} channel(s), indexed from 0"
        )
    return block[channel]
