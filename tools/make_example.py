"""Synthesize examples/synthetic.flac with Piper's LJSpeech voice (pip install piper-tts)."""

from pathlib import Path

import av
import numpy as np
from huggingface_hub import hf_hub_download

# Importing this module disables ONNX Runtime's telemetry before Piper loads the library.
from intone.models import onnx_runtime  # noqa: F401

VOICE_REPOSITORY = "rhasspy/piper-voices"
VOICE_FILE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
TEXT = "The parcel you ordered has just left our warehouse. It should reach you by Thursday."
OUTPUT_PATH = Path(__file__).parents[1] / "examples" / "synthetic.flac"


def main() -> None:
    from piper import PiperVoice

    model_path = hf_hub_download(VOICE_REPOSITORY, VOICE_FILE)
    config_path = hf_hub_download(VOICE_REPOSITORY, f"{VOICE_FILE}.json")
    sentences = list(PiperVoice.load(model_path, config_path).synthesize(TEXT))
    sample_rate = sentences[0].sample_rate
    # Attenuate each sentence by 6 dB, and pad it with 0.25 s of silence on both sides.
    samples = np.concatenate(
        [np.pad(sentence.audio_int16_array // 2, sample_rate // 4) for sentence in sentences]
    )
    frame = av.AudioFrame.from_ndarray(samples[None], format="s16", layout="mono")
    frame.sample_rate = sample_rate
    with av.open(OUTPUT_PATH, "w") as container:
        stream = container.add_stream("flac", sample_rate, layout="mono")
        container.mux(stream.encode(frame) + stream.encode(None))


if __name__ == "__main__":
    main()
