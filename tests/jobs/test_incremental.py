"""--incremental scores only what changed, and writes what a full run writes."""

import os
import random
import shutil
import sqlite3
from contextlib import closing

import pytest

import intone
from helpers.audio import RATE, load_sentence, make_silence, write_audio

pytestmark = pytest.mark.slow

# Equal stems in two directories change each other's RTTM recording IDs.
FILE_NAMES = ["a.wav", "b.wav", "may/a.wav", "may/c.wav", "d.wav"]
COMMANDS = {
    "csv": ["predict", "-f", "csv", "--rows=triage"],
    "json": ["predict", "-f", "json"],
    "jsonl": ["predict", "-f", "jsonl", "--rows=segments"],
    "table": ["predict", "-f", "table"],
    "rttm": ["predict", "-f", "rttm"],
    "review": ["review", "--for=neutral"],
}


@pytest.fixture(scope="module")
def fast_recognizer():
    return intone.load("fast")


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """A directory with two recordings, in the working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("INTONE_MODEL", "fast")
    for index, name in enumerate(FILE_NAMES[:2]):
        write_clip(tmp_path / "calls" / name, 4000 * index)
    return tmp_path / "calls"


def write_clip(path, offset):
    """Write one second of speech. Every clip has the same size."""
    write_audio(path, load_sentence()[offset : offset + RATE])


def read_output(path):
    if path.is_file():
        return path.read_bytes()
    files = [file for file in path.rglob("[!.]*") if file.is_file()]
    return {file.relative_to(path): file.read_bytes() for file in files}


def apply_random_edit(generator, calls):
    """Add, replace, corrupt or remove one recording other than the first."""
    path = calls / generator.choice(FILE_NAMES[1:])
    previous_status = path.stat() if path.exists() else None
    edit = generator.choice(["write", "write", "write", "corrupt", "remove"])
    if edit == "remove":
        path.unlink(missing_ok=True)
        return None
    write_clip(path, generator.randrange(16_000))
    if edit == "corrupt":
        path.write_text("not audio")
    if previous_status:  # as `cp -p` does
        os.utime(path, ns=(previous_status.st_atime_ns, previous_status.st_mtime_ns))
    return path


@pytest.mark.parametrize("name", COMMANDS)
def test_incremental_output_equals_full_run_after_random_edits(name, calls, score_spy, run_cli):
    generator = random.Random(name)
    command = [*COMMANDS[name], "calls.csv"]
    columns = []
    edited_paths = set(calls.iterdir())
    for _ in range(3):
        paths = sorted(calls.rglob("*.wav"))
        generator.shuffle(paths)
        columns.append(f"column_{len(columns)}")
        rows = [[path, *(generator.randrange(9) for _ in columns)] for path in paths]
        lines = [",".join(map(str, row)) for row in [["path", *columns], *rows]]
        (calls.parent / "calls.csv").write_text("\n".join(lines))

        score_spy.file_names.clear()
        status = run_cli(*command, "-o", "updated", "--incremental").status
        assert score_spy.file_names == {
            path.name for path in paths if path in edited_paths or path.read_bytes() == b"not audio"
        }
        assert run_cli(*command, "-o", "full").status == status
        assert read_output(calls.parent / "updated") == read_output(calls.parent / "full")
        edited_paths = {apply_random_edit(generator, calls) for _ in range(3)}


@pytest.mark.parametrize(
    "options",
    [["--incremental", "--model=commercial"], ["--incremental", "--threshold=joy=0.1"], []],
)
def test_other_options_score_everything_again(options, calls, score_spy, run_cli):
    run_cli("predict", calls, "-o", "out.csv", "--incremental")
    score_spy.file_names.clear()
    assert run_cli("predict", calls, "-o", "out.csv", *options).status == 0
    assert score_spy.file_names == {"a.wav", "b.wav"}
    assert (calls.parent / ".out.csv.journal").exists() == bool(options)


def test_incremental_run_restores_deleted_timelines_and_plots(calls, score_spy, run_cli):
    command = ["predict", calls, "-f", "vtt", "-o", "out", "--plot=out", "--incremental"]
    run_cli(*command)
    expected = read_output(calls.parent / "out")
    (calls.parent / "out/a.vtt").unlink()
    (calls.parent / "out/b.png").unlink()
    score_spy.file_names.clear()
    assert run_cli(*command).status == 0
    assert score_spy.file_names == {"b.wav"}
    assert read_output(calls.parent / "out") == expected


def test_rows_of_one_recording_are_scored_again_together(calls, score_spy, run_cli):
    table_path = calls.parent / "spans.csv"
    table_path.write_text("path,start,end\ncalls/a.wav,0,0.5\ncalls/b.wav,0,1\n")
    run_cli("predict", table_path, "-o", "out.csv", "--incremental")
    table_path.write_text(table_path.read_text() + "calls/a.wav,0.5,1\n")
    score_spy.file_names.clear()
    run_cli("predict", table_path, "-o", "out.csv", "--incremental")
    assert score_spy.file_names == {"a.wav"}
    assert (calls.parent / "out.csv").read_text() == run_cli("predict", table_path, "-fcsv").out


def test_journal_survives_missing_archive_and_drops_removed_files(calls, run_cli):
    def count_entries():
        with closing(sqlite3.connect(".out.csv.journal")) as database:
            return database.execute("SELECT count(*) FROM done").fetchone()[0]

    run_cli("predict", calls, "-o", "out.csv", "--incremental")
    (calls / "b.wav").unlink()
    run_cli("predict", calls, "-o", "out.csv", "--incremental")
    assert count_entries() == 1
    shutil.rmtree(calls)
    assert run_cli("predict", calls, "-o", "out.csv", "--incremental").status == 1
    assert count_entries() == 1
    assert "a.wav" in (calls.parent / "out.csv").read_text()


def test_incremental_run_keeps_unrelated_partial_file(calls, run_cli):
    run_cli("predict", calls, "-o", "out.csv", "--incremental")
    (calls.parent / "out.csv.partial").write_text("notes")
    for _ in range(2):
        assert run_cli("predict", calls, "-o", "out.csv", "--incremental").status == 2
    assert (calls.parent / "out.csv.partial").read_text() == "notes"


def test_incremental_requires_output(calls, run_cli):
    run = run_cli("predict", calls, "--incremental")
    assert run.status == 2
    assert "-o" in run.err


def test_predict_all_reuses_equal_results(calls, fast_recognizer, score_spy):
    inputs = [calls, (make_silence(1), RATE), "missing.wav"]
    expected = list(fast_recognizer.predict_all(inputs, incremental="calls.journal"))
    assert expected == list(fast_recognizer.predict_all(inputs))
    score_spy.file_names.clear()
    assert list(fast_recognizer.predict_all(inputs, incremental="calls.journal")) == expected
    assert score_spy.file_names == {"", "missing.wav"}


def test_review_function_reuses_equal_reviews(calls, fast_recognizer, score_spy):
    expected = intone.review(calls, "out", model=fast_recognizer, incremental=True)
    score_spy.file_names.clear()
    assert intone.review(calls, "out", model=fast_recognizer, incremental=True) == expected
    assert not score_spy.file_names


def test_predict_all_refuses_file_that_is_not_journal(calls, fast_recognizer):
    with closing(sqlite3.connect("crm.db")) as database:
        database.execute("CREATE TABLE customers (name)")
    for path in (calls / "a.wav", calls.parent / "crm.db"):
        content = path.read_bytes()
        with pytest.raises(intone.UsageError, match="journal"):
            list(fast_recognizer.predict_all(calls, incremental=path))
        assert path.read_bytes() == content
    with pytest.raises(intone.UsageError, match="journal's path"):
        fast_recognizer.predict_all(calls, incremental=True)
