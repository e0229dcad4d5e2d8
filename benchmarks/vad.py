"""Compare the bundled VAD model with Silero VAD, on audio outside its training data.

Requires: pip install silero-vad
"""

import numpy as np
import torch
from silero_vad import get_speech_timestamps, load_silero_vad

from benchmarks.common.console import enable_console_output
from benchmarks.common.data import (
    RESEARCH_CORPORA,
    TEST_MUSIC,
    TEST_NOISE,
    DataDirectory,
    create_argument_parser,
    is_vad_test_word,
)
from benchmarks.common.results import save_results
from intone.audio import SAMPLE_RATE, Samples, normalize_level, read_audio
from intone.augmentation.augmenter import load_noises
from intone.corpora.audio_stats import load_cached_audio, read_audio_stats
from intone.corpora.cache import ClipCache
from intone.vad.segmenter import find_utterances
from tools.build_models.vad import synthetic_sounds

UNSEEN_CORPORA = (*RESEARCH_CORPORA, "emospeech")
WHISPERED_CLIP_STRIDE = 7
SYNTHETIC_CLIPS_PER_GENERATOR = 20
SYNTHETIC_CLIP_SAMPLES = 4 * SAMPLE_RATE
SYNTHETIC_GAIN = 0.25


def load_test_sets(data: DataDirectory) -> dict[str, list[Samples]]:
    """Return the waveforms of each speech and non-speech test set, by name."""
    test_clips = [
        clip
        for clip in data.load_corpora("crema-d", "mesd", *UNSEEN_CORPORA).clips
        if data.is_test_clip(clip) or is_vad_test_word(clip) or clip.corpus in UNSEEN_CORPORA
    ]
    test_clips = read_audio_stats(test_clips).usable
    cache = ClipCache()
    test_sets = {
        name: [load_cached_audio(clip, cache) for clip in test_clips if clip.corpus == name]
        for name in ("crema-d", *UNSEEN_CORPORA, "mesd")
    }
    rng = np.random.default_rng(4)
    test_sets["whispered"] = [
        SYNTHETIC_GAIN * normalize_level(synthetic_sounds.convert_to_whisper(samples, rng))
        for samples in test_sets["ravdess"][::WHISPERED_CLIP_STRIDE]
    ]
    test_sets["noise"] = load_noises(data.noise_directory, TEST_NOISE)
    test_sets["generated"] = [
        SYNTHETIC_GAIN * normalize_level(generate_sound(SYNTHETIC_CLIP_SAMPLES, rng))
        for generate_sound in synthetic_sounds.GENERATORS
        for _ in range(SYNTHETIC_CLIPS_PER_GENERATOR)
    ]
    return test_sets


def main() -> None:
    data: DataDirectory = create_argument_parser(__doc__).parse_args().data
    enable_console_output()
    silero_model = load_silero_vad(onnx=True)

    def find_silero_spans(samples: Samples) -> list[dict[str, int]]:
        return get_speech_timestamps(torch.from_numpy(samples), silero_model)

    results = {}
    for name, waveforms in load_test_sets(data).items():
        results[name] = {
            "clips": len(waveforms),
            "intone": sum(bool(find_utterances(samples)) for samples in waveforms),
            "silero": sum(bool(find_silero_spans(samples)) for samples in waveforms),
        }
    music = read_audio(data.get_music_path(TEST_MUSIC))
    silero_sample_count = sum(span["end"] - span["start"] for span in find_silero_spans(music))
    results["music"] = {
        "seconds": len(music) / SAMPLE_RATE,
        "intone": sum(utterance.duration for utterance in find_utterances(music)),
        "silero": silero_sample_count / SAMPLE_RATE,
    }
    save_results("detector", results)


if __name__ == "__main__":
    main()
