"""Lossy codec round trips, at the low bit rates of telephony and voice messages."""

from dataclasses import dataclass, field

import av
import numpy as np

from intone.audio import SAMPLE_RATE, Samples, normalize_level
from intone.audio.resample import FrameResampler


@dataclass(frozen=True)
class CodecConfig:
    """FFmpeg parameters of one codec."""

    encoder_name: str
    decoder_name: str
    sample_rate: int
    bit_rate: int
    sample_format: str = "s16"
    encoder_options: dict[str, str] = field(default_factory=dict)
    decoder_options: dict[str, str] = field(default_factory=dict)


CODECS = {
    # A low compression_level selects the faster, low-complexity encoder search.
    "opus": CodecConfig(
        "libopus", "opus", 16_000, 12_000, encoder_options={"compression_level": "2"}
    ),
    "mp3": CodecConfig("libmp3lame", "mp3", 16_000, 16_000, sample_format="fltp"),
    "g726": CodecConfig(
        "g726", "g726", 8_000, 32_000, decoder_options={"bits_per_coded_sample": "4"}
    ),
}
# An encoder emits no packet for input shorter than its algorithmic delay.
_MIN_INPUT_SAMPLES = SAMPLE_RATE // 10


def transcode(samples: Samples, codec_name: str) -> Samples:
    """Encode and decode `samples`.

    Args:
        samples: 16 kHz mono audio. Its level is normalized before encoding.
        codec_name: A key of CODECS.

    Returns:
        16 kHz audio, which may include the codec's leading and trailing padding.
    """
    config = CODECS[codec_name]
    encoder = _create_context(av.Codec(config.encoder_name, "w"), config)
    encoder.format = config.sample_format
    encoder.options = dict(config.encoder_options)
    decoder = _create_context(av.Codec(config.decoder_name, "r"), config)
    decoder.options = dict(config.decoder_options)

    padding = max(0, _MIN_INPUT_SAMPLES - len(samples))
    padded = np.pad(normalize_level(samples) / 2, (0, padding))
    frame = av.AudioFrame.from_ndarray(padded[None], "flt", "mono")
    frame.sample_rate = SAMPLE_RATE
    packets = encoder.encode(frame) + encoder.encode(None)

    resampler = FrameResampler()
    blocks: list[np.ndarray] = []
    for packet in packets:
        if packet.size:
            for decoded_frame in decoder.decode(packet):
                blocks.extend(resampler.push(decoded_frame))
    blocks.extend(resampler.flush())
    return np.concatenate(blocks, axis=1)[0]


def _create_context(codec: av.Codec, config: CodecConfig) -> av.AudioCodecContext:
    context = codec.create()
    assert isinstance(context, av.AudioCodecContext)
    context.sample_rate = config.sample_rate
    context.layout = "mono"
    context.bit_rate = config.bit_rate
    return context
