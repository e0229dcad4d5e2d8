"""Discovery of audio files in directories."""

import errno
import os
from pathlib import Path

from helpers.audio import load_sentence, write_audio
from intone import Failure
from intone.audio import expand_paths, find_audio_files


def test_find_audio_files_skips_hidden_files_and_symlink_cycles(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in ("b.WAV", "._b.WAV", "notes.txt", "sub/a.mp3"):
        (tmp_path / name).touch()
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    assert [path.name for path in find_audio_files(tmp_path)] == ["b.WAV", "a.mp3"]


def test_expand_paths_reports_directory_without_audio(tmp_path):
    expected = Failure(str(tmp_path), "the directory contains no audio files")
    assert list(expand_paths(tmp_path)) == [expected]


def test_expand_paths_includes_headerless_files_only_on_request(tmp_path):
    paths = [tmp_path / name for name in ("a.ulaw", "b.RAW", "c.pcm", "d.alaw")]
    for path in [*paths, tmp_path / "notes.txt"]:
        path.touch()
    assert list(expand_paths(tmp_path, include_raw=True)) == list(map(str, paths))
    (failure,) = expand_paths(tmp_path)
    assert "--encoding" in failure.error


def test_find_audio_files_distinguishes_transport_streams_from_typescript(tmp_path):
    for name, mode in (("188.ts", "0"), ("192.ts", "1"), ("192.mts", "1")):
        samples = load_sentence()[:8000]
        write_audio(tmp_path / name, samples, "aac", container="mpegts", mpegts_m2ts_mode=mode)
    (tmp_path / "cut.ts").write_bytes((tmp_path / "188.ts").read_bytes()[100:])
    for name, encoding in (("a.ts", "utf-8"), ("b.mts", "utf-8"), ("c.ts", "utf-16")):
        (tmp_path / name).write_text("Go\n" * 200, encoding)
    names = [path.name for path in find_audio_files(tmp_path)]
    assert names == ["188.ts", "192.mts", "192.ts", "cut.ts"]


def test_predict_all_continues_after_unreadable_directory(tmp_path, recognizer, monkeypatch):
    for name in "abc":
        write_audio(tmp_path / name / "take.wav", load_sentence())
    original_iterdir = Path.iterdir

    def list_unless_denied(directory):  # chmod would have no effect when run as root
        if directory.name == "b":
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        return original_iterdir(directory)

    monkeypatch.setattr(Path, "iterdir", list_unless_denied)
    first, failure, last = recognizer.predict_all(tmp_path)
    assert first.emotion
    assert last.emotion
    assert failure.file == str(tmp_path / "b")
    assert "permission denied" in failure.error
