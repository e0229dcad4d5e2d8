"""Synthesize the speech on which `intone convert` calibrates and checks (pip install piper-tts)."""

import av
import numpy as np
from huggingface_hub import hf_hub_download

from intone.jobs.conversion_audio import REFERENCE_SPEECH_PATH

# Importing this module disables ONNX Runtime's telemetry before Piper loads the library.
from intone.models import onnx_runtime  # noqa: F401

VOICE_REPOSITORY = "rhasspy/piper-voices"
# Each of these voices was trained on public-domain recordings.
VOICE_FILES = (
    "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "en/en_US/john/medium/en_US-john-medium.onnx",
    "en/en_GB/cori/high/en_GB-cori-high.onnx",
)
SENTENCES = """\
I have been waiting for three weeks!
Could you check the invoice again, please?
That is wonderful news, thank you.
Nobody ever called me back.
The meeting was moved to Tuesday.
Why would you do such a thing?
I really miss the old garden.
Get out of my kitchen right now!
We should reach the harbor by noon.
Oh, I never expected to see you here.
The engine makes a strange noise.
Please do not leave me alone.
My number ends in five two eight.
What a lovely surprise that was!
This soup smells absolutely awful.
She usually walks to the office.
I am afraid we lost the contract.
Just put the box on the shelf.
How much longer will it take?
They finally fixed the roof.
You promised it would be cheaper!
Maybe we can try again tomorrow.
The children enjoyed the show.
I cannot find my keys anywhere.""".splitlines()
BITS_PER_SECOND = 20_000


def main() -> None:
    from piper_tts import PiperVoice

    clips = []
    for voice_index, voice_file in enumerate(VOICE_FILES):
        model_path = hf_hub_download(VOICE_REPOSITORY, voice_file)
        voice = PiperVoice.load(model_path, hf_hub_download(VOICE_REPOSITORY, f"{voice_file}.json"))
        for text in SENTENCES[voice_index :: len(VOICE_FILES)]:
            (sentence,) = voice.synthesize(text)
            sample_rate = sentence.sample_rate
            clips.append(np.pad(sentence.audio_int16_array // 2, sample_rate // 3))
    frame = av.AudioFrame.from_ndarray(np.concatenate(clips)[None], format="s16", layout="mono")
    frame.sample_rate = sample_rate
    with av.open(REFERENCE_SPEECH_PATH, "w") as container:
        stream = container.add_stream("libopus", 16_000, layout="mono", bit_rate=BITS_PER_SECOND)
        container.mux(stream.encode(frame) + stream.encode(None))


if __name__ == "__main__":
    main()
