"""`-`, `-o` and `-f` on predict, embed, features, enroll and models."""

import json
import subprocess
import sys

import numpy as np
import pytest

import intone
from helpers.audio import load_sentence, write_audio


def run_with_stdin(audio_path, *arguments):
    command = [sys.executable, "-m", "intone", *map(str, arguments)]
    process = subprocess.run(command, input=audio_path.read_bytes(), capture_output=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.mark.slow
@pytest.mark.parametrize("command", ["predict -m fast", "embed -m fast", "features"])
def test_stdin_gives_same_record_as_file(command, tmp_path, run_cli):
    path = write_audio(tmp_path / "a.m4a", load_sentence(), "aac")  # decoding it requires seeking
    (expected,) = run_cli(*command.split(), path, "-f", "jsonl").records
    stdout = run_with_stdin(path, *command.split(), "-", "-f", "jsonl", "-o", "-")
    assert json.loads(stdout) == expected | {"file": "-"}


@pytest.mark.slow
def test_stdin_timeline_is_named_stdin(speech_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_with_stdin(speech_file, "predict", "-", speech_file, "-mfast", "-fvtt", "-o", "out")
    assert (tmp_path / "out/stdin.vtt").read_text() == (tmp_path / "out/speech.vtt").read_text()


@pytest.mark.slow
def test_enroll_reads_stdin(speech_file, tmp_path, recognizer):
    run_with_stdin(speech_file, "enroll", "-", "-m", "fast", "-o", tmp_path / "ann.profile")
    profile = intone.Profile.load(tmp_path / "ann.profile")
    assert profile.seconds == pytest.approx(recognizer.enroll(speech_file).seconds)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict - --segments - -m fast", "cannot both be standard input"),
        ("embed speech.wav -f npz -m fast", "requires a regular file"),
        ("enroll speech.wav -o -", "cannot be written to standard output"),
    ],
)
def test_unsupported_stream_is_usage_error(command, message, speech_file, run_cli, monkeypatch):
    monkeypatch.chdir(speech_file.parent)
    run = run_cli(*command.split())
    assert run.status == 2
    assert message in run.err
    assert list(speech_file.parent.iterdir()) == [speech_file]


def test_embed_format_overrides_extension(speech_file, tmp_path, run_cli):
    output_path = tmp_path / "embeddings.bin"
    assert run_cli("embed", speech_file, "-mfast", "-fnpz", "-o", output_path).status == 0
    with np.load(output_path) as archive:
        assert list(archive["files"]) == [str(speech_file)]


def test_models_writes_output_file(tmp_path, run_cli):
    output_path = tmp_path / "fast.json"
    assert run_cli("models", "fast", "-o", output_path).out == ""
    assert output_path.read_text() == run_cli("models", "fast", "-f", "json").out

    output_path.write_text("edited")
    assert run_cli("models", "fast", "-o", output_path).status == 2
    assert output_path.read_text() == "edited"
