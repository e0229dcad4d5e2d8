"""Headerless PCM and G.711 audio, as sent by telephony systems and voice agents."""

from dataclasses import dataclass

import numpy as np

from intone.audio.samples import INT16_FULL_SCALE, SAMPLE_RATE, Samples, check_stream_parameters
from intone.errors import UsageError

# The keys are FFmpeg's format names.
_DTYPE_BY_ENCODING = {"s16le": "<i2", "f32le": "<f4", "mulaw": "u1", "alaw": "u1"}
_G711_SAMPLE_RATE = 8000


def _split_g711_codes(xor_mask: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the sign bit, 3-bit exponent and 4-bit mantissa of each of the 256 G.711 codes."""
    codes = np.arange(256) ^ xor_mask
    return codes >> 7, (codes >> 4) & 0x07, codes & 0x0F


def _build_mulaw_table() -> Samples:
    sign, exponent, mantissa = _split_g711_codes(0xFF)
    bias = 132
    magnitude = ((8 * mantissa + bias) << exponent) - bias
    return np.where(sign, -magnitude, magnitude).astype(np.float32) / INT16_FULL_SCALE


def _build_alaw_table() -> Samples:
    sign, exponent, mantissa = _split_g711_codes(0x55)
    magnitude = np.where(exponent, ((16 * mantissa + 264) << exponent) // 2, 16 * mantissa + 8)
    return np.where(sign, magnitude, -magnitude).astype(np.float32) / INT16_FULL_SCALE


_G711_TABLES = {"mulaw": _build_mulaw_table(), "alaw": _build_alaw_table()}


@dataclass(frozen=True)
class PcmFormat:
    """The sample format of headerless audio.

    Attributes:
        encoding: "s16le", "f32le", "mulaw" or "alaw".
        sample_rate: In Hz.
        channels: Number of interleaved channels.
    """

    encoding: str
    sample_rate: int
    channels: int

    @classmethod
    def from_encoding(
        cls, encoding: object, sample_rate: int | None = None, channels: int = 1
    ) -> PcmFormat:
        """Validate and normalize user-supplied format options.

        Args:
            encoding: An encoding name. Case and hyphens are ignored, and "ulaw" means "mulaw".
            sample_rate: Defaults to 8000 for G.711 and 16000 for linear PCM.
            channels: Number of interleaved channels.

        Raises:
            UsageError: If `encoding` is unknown.
            AudioError: If `sample_rate` or `channels` is outside the supported range.
        """
        name = str(encoding).strip().lower().replace("-", "")
        if name == "ulaw":
            name = "mulaw"
        if name not in _DTYPE_BY_ENCODING:
            raise UsageError(
                f"encoding must be one of {', '.join(_DTYPE_BY_ENCODING)}, not {encoding!r}"
            )
        if sample_rate is None:
            sample_rate = _G711_SAMPLE_RATE if name in _G711_TABLES else SAMPLE_RATE
        check_stream_parameters(sample_rate, channels)
        return cls(name, sample_rate, channels)

    @property
    def frame_bytes(self) -> int:
        """Size of one sample of every channel."""
        return np.dtype(_DTYPE_BY_ENCODING[self.encoding]).itemsize * self.channels

    def decode(self, content: bytes) -> tuple[Samples, bytes]:
        """Decode the complete frames in `content`.

        Returns:
            Samples of shape (channels, samples), and the bytes of any incomplete last frame.
        """
        frame_count = len(content) // self.frame_bytes
        dtype = _DTYPE_BY_ENCODING[self.encoding]
        values = np.frombuffer(content, dtype, frame_count * self.channels)
        if self.encoding in _G711_TABLES:
            samples = _G711_TABLES[self.encoding][values]
        elif self.encoding == "s16le":
            samples = values * (1 / INT16_FULL_SCALE)
        else:
            samples = values.astype(np.float32)
        remainder = content[frame_count * self.frame_bytes :]
        return samples.reshape(-1, self.channels).T, remainder
