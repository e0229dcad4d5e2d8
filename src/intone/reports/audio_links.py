"""Build the URLs from which an HTML page plays audio: relative links and data URLs."""

import base64
import io
import os
import wave
from pathlib import Path
from urllib.parse import quote

from intone.audio import SAMPLE_RATE, Samples, normalize_level

_PCM_SCALE = 16_000  # about 6 dB below 16-bit full scale


def build_relative_url(audio_path: Path, page_directory: Path) -> str:
    """Return the URL of `audio_path` relative to `page_directory`, or a file: URL across drives."""
    audio_path = audio_path.resolve()
    page_directory = page_directory.resolve()
    if audio_path.anchor != page_directory.anchor:
        return audio_path.as_uri()
    relative_path = Path(os.path.relpath(audio_path, page_directory))
    return quote(os.fsencode(relative_path.as_posix()))


def encode_wav(samples: Samples) -> bytes:
    """Encode 16 kHz mono samples as a level-normalized 16-bit WAV file."""
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setnchannels(1)
        file.setsampwidth(2)
        file.setframerate(SAMPLE_RATE)
        file.writeframes((normalize_level(samples) * _PCM_SCALE).astype("<i2").tobytes())
    return buffer.getvalue()


def encode_wav_data_url(samples: Samples) -> str:
    """Return the output of `encode_wav` as a data URL."""
    return f"data:audio/wav;base64,{base64.b64encode(encode_wav(samples)).decode()}"
