"""The overwrite policy and output locks."""

import errno
import fcntl

import pytest

from intone import UsageError
from intone.utils.overwrite import OutputGuard, is_unmodified_output, lock_directory


@pytest.fixture
def guard():
    return OutputGuard([], overwrite=False)


def test_guard_replaces_empty_file_and_unmodified_output(guard, tmp_path):
    target = tmp_path / "out.csv"
    target.touch()
    guard.write_text(target, "first")
    guard.write_text(target, "second")
    assert target.read_text() == "second"
    assert is_unmodified_output(target)


def test_guard_replaces_edited_output_only_with_overwrite(guard, tmp_path):
    target = tmp_path / "out.csv"
    guard.write_text(target, "first")
    target.write_text("edited")
    with pytest.raises(UsageError, match="--overwrite"):
        guard.write_text(target, "second")
    assert target.read_text() == "edited"
    OutputGuard([], overwrite=True).write_text(target, "second")
    assert target.read_text() == "second"


def test_guard_rejects_hard_link_to_input_despite_overwrite(tmp_path):
    input_path = tmp_path / "in.csv"
    input_path.write_text("input")
    link = tmp_path / "link.csv"
    link.hardlink_to(input_path)
    with pytest.raises(UsageError, match="one of the inputs"):
        OutputGuard([input_path], overwrite=True).reserve_paths(link)


def test_reserve_paths_rejects_directory_and_duplicate(guard, tmp_path):
    with pytest.raises(UsageError, match="is a directory"):
        guard.reserve_paths(tmp_path)
    with pytest.raises(UsageError, match="two different outputs"):
        guard.reserve_paths(tmp_path / "a.csv", tmp_path / "sub" / ".." / "a.csv")


def test_write_files_writes_nothing_if_any_target_is_rejected(guard, tmp_path):
    (tmp_path / "b.txt").write_text("user data")
    with pytest.raises(UsageError, match=r"b\.txt exists"):
        guard.write_files(tmp_path, {"a.txt": "a", "b.txt": b"b"})
    assert not (tmp_path / "a.txt").exists()


def test_lock_directory_is_exclusive_until_released(tmp_path):
    directory = tmp_path / ".work"
    with (
        lock_directory(directory),
        pytest.raises(UsageError, match="locked by another run"),
        lock_directory(directory),
    ):
        pass
    with lock_directory(directory):
        assert (directory / ".lock").exists()


def test_lock_directory_ignores_a_leftover_file_if_locks_are_unsupported(
    tmp_path, monkeypatch, caplog
):
    def raise_not_implemented(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", raise_not_implemented)
    (tmp_path / ".lock").write_text("1\nother-host\n")  # from a killed run
    with lock_directory(tmp_path):
        assert "its file system has no locks" in caplog.text
