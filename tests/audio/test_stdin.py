"""The path "-" as standard input."""

import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from helpers.audio import load_sentence, write_audio
from intone import AudioError
from intone.audio import AudioFile, expand_paths, read_audio


class UnseekableBuffer(io.BytesIO):
    def seekable(self):
        return False

    def seek(self, *_):
        raise io.UnsupportedOperation("seek")


def set_stdin(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(UnseekableBuffer(content)))


@pytest.mark.parametrize(("file_name", "codec"), [("a.wav", "pcm_s16le"), ("a.m4a", "aac")])
def test_stdin_decodes_like_file_on_every_read(file_name, codec, tmp_path, monkeypatch):
    path = write_audio(tmp_path / file_name, load_sentence(), codec)
    set_stdin(monkeypatch, path.read_bytes())
    expected = read_audio(path)
    np.testing.assert_array_equal(read_audio("-"), expected)
    np.testing.assert_array_equal(read_audio("-"), expected)


def test_stdin_warns_about_truncation(speech_file, monkeypatch):
    set_stdin(monkeypatch, speech_file.read_bytes()[:40_000])
    audio_file = AudioFile("-")
    list(audio_file.iter_blocks())
    assert "truncated" in audio_file.warnings[0]


def test_stdin_rejects_empty_input(monkeypatch):
    set_stdin(monkeypatch, b"")
    with pytest.raises(AudioError, match=r"^-: the file is empty"):
        read_audio("-")


def test_stdin_rejects_terminal(monkeypatch):
    set_stdin(monkeypatch, b"")
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    with pytest.raises(AudioError, match="no audio is piped"):
        read_audio("-")


def test_read_audio_opens_file_named_dash_by_path(speech_file, monkeypatch):
    expected = read_audio(speech_file)
    monkeypatch.chdir(speech_file.parent)
    speech_file.rename("-")
    np.testing.assert_array_equal(read_audio("./-"), expected)
    np.testing.assert_array_equal(read_audio(Path("-")), expected)


def test_expand_paths_passes_dash_through(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("-").mkdir()
    assert list(expand_paths(["-"])) == ["-"]


@pytest.mark.slow
def test_predict_command_reads_stdin_like_file(speech_file, run_cli, monkeypatch):
    (expected,) = run_cli("predict", speech_file, "-f", "jsonl").records
    set_stdin(monkeypatch, speech_file.read_bytes())
    assert run_cli("predict", "-", "-f", "jsonl").records == [expected | {"file": "-"}]


@pytest.mark.slow
def test_stdin_spool_file_is_deleted_at_exit(speech_file, tmp_path):
    temporary_directory = tmp_path / "tmp"
    temporary_directory.mkdir()
    script = "from intone.audio import read_audio; print(len(read_audio('-')))"
    output = subprocess.check_output(
        [sys.executable, "-c", script],
        input=speech_file.read_bytes(),
        env=os.environ | {"TMPDIR": str(temporary_directory)},
    )
    assert int(output) == len(load_sentence())
    assert list(temporary_directory.iterdir()) == []
