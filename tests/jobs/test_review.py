import csv
import json
import subprocess
import sys

import numpy as np
import pytest

import intone
from helpers.audio import EXAMPLE_PATH, load_sentence, make_dialogue, make_silence, write_audio
from intone.inference.episodes import find_episodes

pytestmark = pytest.mark.slow


@pytest.fixture
def calls_directory(tmp_path):
    """Four calls. The example voice is neutral, so more speech ranks higher for neutral."""
    directory = tmp_path / "calls"
    long_speech = np.concatenate([load_sentence(0), make_silence(1), load_sentence(1)])
    left_channel = np.pad(long_speech, (0, 32_000))
    right_channel = np.pad(load_sentence()[:16_000], (len(long_speech) + 16_000, 0))
    write_audio(directory / "=short.wav", load_sentence()[:24_000])
    write_audio(directory / "stereo.wav", np.stack([left_channel, right_channel]))
    write_audio(directory / "silent.wav", make_silence(1))
    (directory / "invalid.wav").write_text("notes")
    return directory


def read_review_table(output_directory):
    with (output_directory / "review.csv").open() as file:
        return list(csv.DictReader(file))


def read_directory_contents(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_review_table_ranks_every_recording(calls_directory, tmp_path, run_cli, monkeypatch):
    monkeypatch.chdir(calls_directory)
    file_names = sorted(path.name for path in calls_directory.iterdir())
    result = run_cli("review", *file_names, "-o", "../out", "--for=Neutral")
    rows = read_review_table(tmp_path / "out")
    assert result.status == 1
    assert list(rows[0])[:7] == ["rank", "file", "speaker", "score", "start", "end", "text"]
    assert [row["rank"] for row in rows] == ["1", "2", "3", ""]
    assert [row["file"] for row in rows] == [
        "stereo.wav",
        "'=short.wav",
        "silent.wav",
        "invalid.wav",
    ]
    assert [row["channel"] for row in rows] == ["0", "", "", ""]
    assert "not an audio file" in rows[3]["error"]


def test_review_channel_applies_only_to_multichannel_files(calls_directory, tmp_path, recognizer):
    ranking = intone.review(
        calls_directory, tmp_path, emotion="neutral", model=recognizer, channel=1
    )
    assert ranking[0].path == str(calls_directory / "=short.wav")
    assert ranking[0].error is None
    assert {episode.channel for episode in ranking[1].episodes} == {1}


def test_review_resumes_to_identical_report(calls_directory, tmp_path, run_cli, monkeypatch):
    run_cli("review", calls_directory, "-o", tmp_path / "uninterrupted")
    reviewed_files = []

    def interrupt_second_call(result, emotion):
        reviewed_files.append(result.file)
        if len(reviewed_files) == 2:
            raise KeyboardInterrupt
        return find_episodes(result, emotion)

    monkeypatch.setattr("intone.jobs.review.find_episodes", interrupt_second_call)
    run_cli("review", calls_directory, "-o", tmp_path / "resumed")
    assert "Resuming: 1 of 4" in run_cli("review", calls_directory, "-o", tmp_path / "resumed").err
    assert reviewed_files.count(reviewed_files[0]) == 1
    expected_contents = read_directory_contents(tmp_path / "uninterrupted")
    assert read_directory_contents(tmp_path / "resumed") == expected_contents


def test_review_preserves_edited_table(calls_directory, tmp_path, run_cli):
    run_cli("review", calls_directory / "silent.wav", "-o", tmp_path)
    (tmp_path / "review.csv").write_text("my notes")
    assert run_cli("review", calls_directory, "-o", tmp_path).status == 2
    invalid_path = calls_directory / "invalid.wav"
    assert run_cli("review", invalid_path, "-o", tmp_path, "--overwrite").status == 1
    assert (tmp_path / "review.csv").read_text() == "my notes"


def test_review_rejects_unknown_class(tmp_path, run_cli):
    assert "no class 'rage'" in run_cli("review", EXAMPLE_PATH, "-o", tmp_path, "--for=rage").err


def test_review_keeps_every_data_frame_row_and_its_columns(calls_directory, tmp_path):
    import pandas

    paths = [str(calls_directory / "=short.wav"), None]
    frame = pandas.DataFrame({"path": paths, "agent": ["ann", "bob"]})
    ranking = intone.review(frame, tmp_path, model="fast")
    assert ranking[0].error is None
    assert "row 1" in ranking[1].error
    assert [row["agent"] for row in read_review_table(tmp_path)] == ["ann", "bob"]


def test_review_reads_standard_input(tmp_path):
    command = [sys.executable, "-m", "intone", "review", "-", "-m", "fast", "--embed-audio"]
    subprocess.run([*command, "-o", tmp_path], input=EXAMPLE_PATH.read_bytes(), check=True)
    (row,) = read_review_table(tmp_path)
    assert row["rank"] == "1"
    assert "data:audio/webm" in (tmp_path / "index.html").read_text()


@pytest.mark.network
def test_review_transcribes_only_episodes(asr_model, tmp_path, recognizer):
    samples, _ = make_dialogue(rounds=2)
    path = write_audio(tmp_path / "call.wav", samples)
    (review,) = intone.review(path, tmp_path, model=recognizer, asr_model=asr_model)
    (episode,) = review.episodes
    assert episode.text
    assert read_review_table(tmp_path)[0]["text"] == episode.text
    page = (tmp_path / "index.html").read_text()
    call_json = page.partition('id="call-0">')[2].partition("</script>")[0]
    segment_rows = json.loads(call_json)["segments"]
    segment_texts = [row[-1] for row in segment_rows]
    assert len(segment_texts) > 1
    assert list(filter(None, segment_texts)) == [episode.text]


def test_review_expects_two_speakers_unless_one_channel_is_selected(
    calls_directory, tmp_path, recognizer, monkeypatch
):
    expected_counts = []

    def diarize_segments(segments, config, num_speakers, expected_count):
        expected_counts.append(expected_count)
        return segments

    monkeypatch.setattr("intone.recognizer.loaded_model.diarize_segments", diarize_segments)
    for name in ("=short.wav", "stereo.wav"):
        intone.review(calls_directory / name, tmp_path / "out", model=recognizer, channel=1)
    recognizer.predict(calls_directory / "=short.wav", diarize=True)
    assert expected_counts == [2, None, None]
