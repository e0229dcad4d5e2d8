"""Progress reporting and terminal escaping."""

import logging
import sys

import pytest

from intone.utils import progress


@pytest.fixture(autouse=True)
def disabled_progress_bars(monkeypatch):
    """Undoes the effect of any earlier CLI call in this process."""
    monkeypatch.setattr(progress, "_progress_bars_enabled", False)


@pytest.mark.parametrize(
    ("bars_enabled", "is_terminal", "expects_bar"),
    [(False, True, False), (True, False, False), (True, True, True)],
)
def test_show_progress_draws_bar_only_if_enabled_in_terminal(
    bars_enabled, is_terminal, expects_bar, monkeypatch, capsys
):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    if bars_enabled:
        progress.enable_progress_bars()
    assert list(progress.show_progress([1, 2], "Counting")) == [1, 2]
    captured = capsys.readouterr()
    assert captured.out == ""
    if expects_bar:
        assert "Counting" in captured.err
    else:
        assert captured.err == ""


@pytest.mark.parametrize(
    ("items", "expected_messages"),
    [
        ("ab", ["Counting: 1 of 2", "Counting: 2 of 2"]),
        (iter("ab"), ["Counting: 1", "Counting: 2"]),
    ],
)
def test_show_progress_logs_count_after_interval(items, expected_messages, monkeypatch, caplog):
    monkeypatch.setattr(progress, "_LOG_INTERVAL_SECONDS", -1)
    caplog.set_level(logging.INFO, logger="intone")
    assert list(progress.show_progress(items, "Counting")) == ["a", "b"]
    assert caplog.messages == expected_messages


def test_escape_control_characters_keeps_printable_text():
    escaped = progress.escape_control_characters("café\xa0\\ \x1b[2J\n\udcff")
    assert escaped == "café\xa0\\ \\x1b[2J\\n\\udcff"
