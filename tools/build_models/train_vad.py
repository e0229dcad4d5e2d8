"""Train the bundled VAD model, on data whose licenses allow commercial use."""

from pathlib import Path

from benchmarks.common.console import enable_console_output
from benchmarks.common.data import (
    COMMERCIAL_CORPORA,
    READ_SPEECH,
    TRAINING_MUSIC,
    TRAINING_NOISE,
    create_argument_parser,
    is_vad_test_word,
)
from intone.audio import read_audio
from intone.augmentation.augmenter import load_noises
from intone.corpora.audio_stats import load_cached_audio, read_audio_stats
from intone.corpora.cache import ClipCache
from intone.vad.model import BUNDLED_VAD_PATH
from tools.build_models.vad.midi_music import render_random_tunes
from tools.build_models.vad.training import train_vad

# The small corpora are oversampled: they add other languages, isolated words and children.
CORPUS_REPEAT_COUNTS = {"emodb": 3, "mesd": 4, "librispeech": 2, "picovoice": 2, "fleurs": 3}
# Extra copies of the noise classes that most resemble speech.
HARD_NEGATIVE_COPY_COUNTS = {"baby-cry": 4, "dog-bark": 2, "person-sneeze": 1, "rooster": 1}
TUNE_COUNT = 800


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument(
        "sound_font", type=Path, help="General MIDI SoundFont, such as FluidR3_GM.sf2."
    )
    arguments = parser.parse_args()
    enable_console_output()
    data = arguments.data
    clips = [
        *data.load_corpora(*COMMERCIAL_CORPORA).clips,
        *data.load_unlabeled_speech(*READ_SPEECH).clips,
    ]
    cache = ClipCache()
    speech = (
        load_cached_audio(clip, cache)
        for clip in read_audio_stats(clips, keep_audio=True).usable
        if not data.is_test_clip(clip) and not is_vad_test_word(clip)
        for _ in range(CORPUS_REPEAT_COUNTS.get(clip.corpus, 1))
    )
    noise = load_noises(data.noise_directory, TRAINING_NOISE)
    for class_name, copy_count in HARD_NEGATIVE_COPY_COUNTS.items():
        noise += copy_count * load_noises(data.noise_directory / class_name, TRAINING_NOISE)
    recorded_music = [read_audio(data.get_music_path(name)) for name in TRAINING_MUSIC]
    tunes = render_random_tunes(arguments.sound_font, TUNE_COUNT)
    # The two recordings are repeated to make up a third of the music.
    music = recorded_music * (len(tunes) // 4) + tunes
    train_vad(speech, noise, music, BUNDLED_VAD_PATH, step_count=12_000, non_speech_count=14_000)


if __name__ == "__main__":
    main()
