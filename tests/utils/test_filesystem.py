"""Atomic writes and the cache directory."""

import stat
import sys
from pathlib import Path

import pytest

from intone.utils.filesystem import get_cache_directory, write_atomically, write_text


def test_write_atomically_keeps_target_and_removes_temporary_file_on_error(tmp_path):
    target = tmp_path / "out.txt"
    target.write_text("old")
    with pytest.raises(RuntimeError), write_atomically(target) as temporary_path:
        temporary_path.write_text("new")
        raise RuntimeError
    assert target.read_text() == "old"
    assert list(tmp_path.iterdir()) == [target]


def test_write_text_follows_symlink_and_preserves_mode(tmp_path):
    target = tmp_path / "out.txt"
    target.write_text("old")
    target.chmod(0o640)
    link = tmp_path / "link.txt"
    link.symlink_to(target)
    write_text(link, "new")
    assert link.is_symlink()
    assert target.read_text() == "new"
    assert stat.S_IMODE(target.stat().st_mode) == 0o640


def test_write_text_creates_directories_and_escapes_surrogates(tmp_path):
    target = tmp_path / "a" / "b" / "out.txt"
    write_text(target, "é\udcff\n")
    assert target.read_bytes() == "é\\udcff\n".encode()


def test_cache_directory_prefers_intone_cache(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "/xdg")
    monkeypatch.setenv("INTONE_CACHE", "/override")
    assert get_cache_directory() == Path("/override")


@pytest.mark.skipif(sys.platform != "linux", reason="tests the XDG locations")
def test_cache_directory_follows_xdg_on_linux(monkeypatch, tmp_path):
    monkeypatch.delenv("INTONE_CACHE")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert get_cache_directory() == tmp_path / ".cache" / "intone"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert get_cache_directory() == tmp_path / "xdg" / "intone"
