import numpy as np
import pytest

import intone
from helpers.audio import EXAMPLE_PATH, RATE, load_sentence, make_silence
from intone.audio import read_audio

pytestmark = pytest.mark.slow


@pytest.mark.network
def test_transcribe_gives_each_channel_its_words(asr_model, recognizer):
    mono_result = recognizer.predict(EXAMPLE_PATH, asr_model=asr_model)
    mono_words = [segment.text.lower().split() for segment in mono_result.segments]
    assert all(len(words) >= 4 for words in mono_words)
    assert mono_result.scores == recognizer.predict(EXAMPLE_PATH).scores

    first = load_sentence(0)
    second = load_sentence(1)
    left = np.r_[first, make_silence(1), np.zeros_like(second)]
    right = np.r_[make_silence(1), second, np.zeros_like(first)]
    result = recognizer.predict(np.stack([left, right]), RATE, asr_model=asr_model, language="EN")
    stereo_words = [segment.text.lower().split() for segment in result.segments]
    assert [words[1] for words in stereo_words] == [words[1] for words in mono_words]


@pytest.mark.network
def test_transcribe_does_not_translate_the_second_channel(asr_model, data_directory):
    english = np.r_[load_sentence(0), make_silence(0.5), load_sentence(1)]
    german = np.concatenate(
        [read_audio(path) for path in sorted(data_directory.glob("corpora/emodb/wav/03a0[24]N*"))]
    )
    left = np.r_[english, np.zeros_like(german)]
    right = np.r_[np.zeros_like(english), german]
    result = intone.load("fast").predict(np.stack([left, right]), RATE, asr_model=asr_model)
    right_text = " ".join(segment.text for segment in result.segments if segment.channel == 1)
    assert "mittwoch" in right_text.lower()


@pytest.mark.network
def test_download_is_logged_only_on_a_cache_miss(asr_model, monkeypatch, run_cli):
    cached_names = set()

    def download_model(name, local_files_only):
        if local_files_only and name not in cached_names:
            raise FileNotFoundError
        cached_names.add(name)
        return str(asr_model)

    monkeypatch.setattr("faster_whisper.download_model", download_model)
    # Different thread counts bypass the in-process cache of the loaded model.
    first_run = run_cli("predict", EXAMPLE_PATH, "--transcribe", "--threads=1")
    second_run = run_cli("predict", EXAMPLE_PATH, "--transcribe", "--threads=2")
    assert first_run.status == 0
    assert "downloading ASR model" in first_run.err
    assert second_run.status == 0
    assert "downloading ASR model" not in second_run.err


@pytest.mark.parametrize("name", ["no-such-size", "not/a/repository"])
def test_invalid_model_name_fails_without_a_download(name, monkeypatch, run_cli):
    import faster_whisper

    download_model = faster_whisper.download_model

    def look_up_in_cache(name, local_files_only):
        if not local_files_only:
            pytest.fail(f"tried to download {name}")
        return download_model(name, local_files_only=True)

    monkeypatch.setattr(faster_whisper, "download_model", look_up_in_cache)
    completed = run_cli("predict", EXAMPLE_PATH, "--asr-model", name)
    assert completed.status == 2
    assert f"ASR model {name!r} is not a directory" in completed.err
    assert "downloading ASR model" not in completed.err


def test_failed_download_suggests_a_local_directory(monkeypatch, run_cli):
    def download_model(name, local_files_only):
        raise FileNotFoundError if local_files_only else ConnectionError

    monkeypatch.setattr("faster_whisper.download_model", download_model)
    completed = run_cli("predict", EXAMPLE_PATH, "--asr-model=small")
    assert completed.status == 2
    assert "pass a directory to --asr-model" in completed.err


def test_directory_without_model_files_is_rejected(run_cli):
    completed = run_cli("predict", EXAMPLE_PATH, "--asr-model", EXAMPLE_PATH.parent)
    assert completed.status == 2
    assert "model.bin" in completed.err


@pytest.mark.network
def test_unsupported_language_is_rejected(asr_model, recognizer):
    with pytest.raises(intone.UsageError, match="language"):
        recognizer.predict(EXAMPLE_PATH, asr_model=asr_model, language="Klingon")
