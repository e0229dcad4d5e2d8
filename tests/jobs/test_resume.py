"""Resuming `intone predict` from its journal, locally and on a Dask cluster."""

import os
import signal
import subprocess
import sys
import time

import pytest

from helpers.audio import load_sentence, make_silence, write_audio
from intone.batch.journal import get_journal_path, open_journal

INTONE_COMMAND = [sys.executable, "-m", "intone"]


@pytest.fixture
def calls_directory(tmp_path):
    for index in range(6):
        write_audio(tmp_path / f"calls/{index}.wav", load_sentence(index % 2)[1000 * index :])
    (tmp_path / "calls/2 broken.wav").write_text("not audio")
    return tmp_path / "calls"


@pytest.fixture
def long_table(calls_directory):
    table_path = calls_directory.parent / "table.csv"
    rows = [f"calls/{index % 6}.wav,{index}\n" for index in range(240)]
    table_path.write_text("path,row\n" + "".join(rows))
    return table_path


def wait_for_lines(path, line_count, process):
    while not path.exists() or path.read_bytes().count(b"\n") < line_count:
        assert process.poll() is None
        time.sleep(0.01)


def start_cluster(worker_count, directory):
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        local_directory=str(directory),
    )


def test_interrupt_preserves_existing_output(speech_file, score_spy, run_cli):
    output_path = speech_file.with_name("out.csv")
    output_path.write_text("old")
    score_spy.interrupt_at = speech_file.name
    run = run_cli("predict", speech_file, "-m", "fast", "-o", output_path, "--overwrite")
    assert run.status == 130
    assert output_path.read_text() == "old"
    assert set(output_path.parent.iterdir()) == {speech_file, output_path}


@pytest.mark.slow
def test_resume_after_kill_writes_every_row_once(long_table, tmp_path, run_cli):
    output_path = tmp_path / "out/results.csv"
    output_path.parent.mkdir()
    output_path.write_text("previous results")
    command = ["predict", str(long_table), "-m", "fast"]
    output_options = ["-o", str(output_path), "--overwrite"]
    with subprocess.Popen([*INTONE_COMMAND, *command, *output_options, "--threads=1"]) as process:
        wait_for_lines(output_path.with_suffix(".csv.partial"), 20, process)
        process.kill()
    assert output_path.read_text() == "previous results"

    assert "Resuming" in run_cli(*command, *output_options).err
    assert output_path.read_text() == run_cli(*command, "--format=csv").out
    assert list(output_path.parent.iterdir()) == [output_path]


@pytest.mark.slow
def test_resume_scores_only_new_changed_or_failed_files(calls_directory, score_spy, run_cli):
    output_path = calls_directory.parent / "out"
    command = ["predict", calls_directory, "-m", "fast", "--rows=segments", "--format=jsonl"]
    score_spy.interrupt_at = "4.wav"
    run_cli(*command, "-o", output_path)
    write_audio(calls_directory / "1.wav", make_silence(1))
    write_audio(calls_directory / "0 new.wav", load_sentence())
    score_spy.file_names.clear()

    assert run_cli(*command, "-o", output_path).status == 1
    assert score_spy.file_names == {"0 new.wav", "1.wav", "2 broken.wav", "4.wav", "5.wav"}
    assert output_path.read_text() == run_cli(*command).out


@pytest.mark.slow
@pytest.mark.parametrize(
    "option", ["--model=commercial", "--min-confidence=0.99", "--priors=joy=0.9", "--channel=each"]
)
def test_resume_ignores_results_of_other_options(option, calls_directory, score_spy, run_cli):
    output_path = calls_directory.parent / "out.jsonl"
    command = ["predict", calls_directory, "-m", "fast", "--format=jsonl"]
    score_spy.interrupt_at = "4.wav"
    run_cli(*command, "-o", output_path)
    score_spy.file_names.clear()

    run_cli(*command, "-o", output_path, option)
    assert "0.wav" in score_spy.file_names
    assert output_path.read_text() == run_cli(*command, option).out


def test_journal_locks_output_against_second_run(speech_file, tmp_path, run_cli):
    partial_path = tmp_path / "out.csv.partial"
    with open_journal(get_journal_path(tmp_path / "out.csv"), "first"):
        partial_path.write_text("first run")
        run = run_cli("predict", speech_file, "-m", "fast", "-o", tmp_path / "out.csv")
    assert "another run" in run.err
    assert partial_path.read_text() == "first run"


@pytest.mark.slow
def test_cluster_matches_local_results_after_worker_kill(long_table, tmp_path, run_cli):
    command = ["predict", str(long_table), str(tmp_path / "missing.wav")]
    command += ["-m", "fast", "--priors=neutral=0.5"]
    output_path = tmp_path / "out.csv"
    with start_cluster(2, tmp_path) as cluster:
        assert len(cluster.workers) == 2
        options = ["--scheduler", cluster.scheduler_address, "-o", output_path]
        with subprocess.Popen([*INTONE_COMMAND, *command, *options]) as process:
            wait_for_lines(output_path.with_suffix(".csv.partial"), 20, process)
            worker = next(iter(cluster.workers.values()))
            assert cluster.scheduler.workers[worker.worker_address].processing
            os.kill(worker.pid, signal.SIGKILL)
    assert process.returncode == 1
    assert output_path.read_text() == run_cli(*command, "--format=csv").out


@pytest.mark.slow
def test_cluster_without_workers_warns_and_waits(speech_file, tmp_path, run_cli):
    with start_cluster(0, tmp_path) as cluster:
        options = ["-m", "fast", "--scheduler", cluster.scheduler_address]
        assert "standard input" in run_cli("predict", "-", *options).err
        command = [*INTONE_COMMAND, "predict", speech_file, *options]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            assert any("no workers" in line for line in process.stderr)
            cluster.scale(1)
    assert process.returncode == 0
