"""No command overwrites a user's file unless asked."""

import os
import stat
import threading
from pathlib import Path

import pytest

import intone
from helpers.audio import load_sentence, write_audio
from intone.models import StagedModel

USER_CONTENT = "path,label\ncall.wav,joy\n"


@pytest.fixture
def calls_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_audio(tmp_path / "calls/call.wav", load_sentence())
    write_audio(tmp_path / "calls/other.wav", load_sentence(1))
    (tmp_path / "calls/list.csv").write_text(USER_CONTENT)
    return tmp_path / "calls"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "target"),
    [
        ("predict calls -m fast -f vtt -o calls", "calls/call.vtt"),
        ("predict calls -m fast -f audacity -o calls", "calls/call.txt"),
        ("predict calls/call.wav -m fast -o a.eaf", "a.eaf"),
        ("predict calls -m fast -o calls/labels.csv", "calls/labels.csv"),
        ("predict calls/call.wav -m fast --plot a.png", "a.png"),
        ("features calls -o calls/labels.csv", "calls/labels.csv"),
        ("evaluate calls/list.csv -m fast --report out", "out/predictions.csv"),
        ("inspect calls/list.csv --report out", "out/inspection.html"),
        ("compare TOY --out out --recipe=gmm:baseline.components=2 --folds=1", "out/results.csv"),
    ],
)
def test_command_replaces_only_unmodified_output(
    command, target, calls_directory, toy_table, run_cli
):
    arguments = [toy_table if word == "TOY" else word for word in command.split()]
    path = calls_directory.parent / target
    path.parent.mkdir(exist_ok=True)
    path.write_text(USER_CONTENT)
    path.chmod(0o640)

    run = run_cli(*arguments)
    assert run.status == 2
    assert "--overwrite" in run.err
    assert path.read_text() == USER_CONTENT

    assert run_cli(*arguments, "--overwrite").status == 0
    assert run_cli(*arguments).status == 0
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert not list(path.parent.glob("*.bak"))

    edited_content = path.read_bytes() + b"edited by the user\n"
    path.write_bytes(edited_content)
    assert run_cli(*arguments).status == 2
    assert path.read_bytes() == edited_content


@pytest.mark.parametrize(
    "command",
    [
        "predict calls/predictions.csv -m fast -o calls/predictions.csv",
        "predict calls/predictions.csv -m fast -o link.csv",
        "features calls/predictions.csv -o calls/predictions.csv",
        pytest.param("evaluate calls/predictions.csv --report calls", marks=pytest.mark.slow),
        pytest.param("train calls/predictions.csv --out calls", marks=pytest.mark.slow),
    ],
)
def test_command_never_replaces_input(command, calls_directory, run_cli):
    input_path = calls_directory / "predictions.csv"
    input_path.write_text(USER_CONTENT)
    (calls_directory.parent / "link.csv").symlink_to(input_path)
    run = run_cli(*command.split(), "--overwrite")
    assert run.status == 2
    assert "one of the inputs" in run.err
    assert input_path.read_text() == USER_CONTENT


@pytest.mark.parametrize("command", ["predict -m fast", "features"])
def test_command_keeps_output_when_every_input_fails(command, calls_directory, run_cli):
    output_path = calls_directory.parent / "out/results.csv"
    run_cli(*command.split(), "calls", "-o", output_path)
    original_content = output_path.read_text()
    assert run_cli(*command.split(), "typo/", "-o", output_path, "--overwrite").status == 1
    assert output_path.read_text() == original_content
    assert list(output_path.parent.iterdir()) == [output_path]


def test_predict_keeps_file_edited_during_run(calls_directory, run_cli, monkeypatch):
    output_path = calls_directory.parent / "out.csv"
    original_score = intone.Recognizer.score

    def edit_and_score(*arguments, **options):
        output_path.write_text(USER_CONTENT)
        return original_score(*arguments, **options)

    monkeypatch.setattr(intone.Recognizer, "score", edit_and_score)
    assert run_cli("predict", "calls", "-m", "fast", "-o", output_path).status == 2
    assert output_path.read_text() == USER_CONTENT


@pytest.mark.parametrize(
    ("options", "message"),
    [
        pytest.param("--plot x.png -o x.png -f csv", "both be written", marks=pytest.mark.slow),
        ("-o x.html", "cannot be written"),
    ],
)
def test_predict_rejects_misleading_output_name(options, message, calls_directory, run_cli):
    run = run_cli("predict", "calls/call.wav", "-m", "fast", *options.split())
    assert run.status == 2
    assert message in run.err
    assert not list(calls_directory.parent.glob("x.*"))


@pytest.mark.parametrize("command", ["predict -mfast -fcsv", "predict -mfast -felan", "features"])
def test_command_writes_to_fifo_without_replacing_it(command, calls_directory, run_cli):
    fifo_path = calls_directory.parent / "pipe"
    os.mkfifo(fifo_path)
    received = []
    reader = threading.Thread(target=lambda: received.append(fifo_path.read_text()), daemon=True)
    reader.start()
    assert run_cli(*command.split(), "calls/call.wav", "-o", fifo_path).status == 0
    reader.join()
    assert fifo_path.is_fifo()
    assert "call.wav" in received[0]


def test_timeline_paths_mirror_input_directories(calls_directory, run_cli):
    write_audio(calls_directory / "b/call.flac", load_sentence(), "flac")
    write_audio(calls_directory / "other.flac", load_sentence(), "flac")
    (calls_directory / "rows.csv").write_text("path,start,end\ncall.wav,0,1.5\ncall.wav,1.5,\n")
    run_cli("predict", "calls", "-m", "fast", "-f", "vtt", "-o", "out")
    run_cli("predict", "calls/rows.csv", "-m", "fast", "-f", "vtt", "-o", "out")
    assert {path.relative_to("out").as_posix() for path in Path("out").rglob("*.vtt")} == {
        "call.vtt",
        "b/call.vtt",
        "other.wav.vtt",
        "other.flac.vtt",
        "call_0-1.5.vtt",
        "call_1.5-end.vtt",
    }


@pytest.mark.slow
def test_adapt_keeps_user_files_that_it_does_not_write(toy_table, tmp_path, run_cli):
    user_paths = [tmp_path / name for name in ("report.html", "predictions.csv", "README.md")]
    for path in user_paths:
        path.write_text(USER_CONTENT)
    for _ in range(2):  # the second run replaces a model
        arguments = ["-o", tmp_path, "-mfast", "--where=speaker=00", "--overwrite"]
        assert run_cli("adapt", toy_table, *arguments).status == 0
        assert [path.read_text() for path in user_paths] == [USER_CONTENT] * 3


@pytest.mark.slow
def test_train_rejects_directory_of_concurrent_run(toy_table, tmp_path, run_cli):
    first_model = StagedModel(tmp_path, overwrite=False)
    second_model = StagedModel(tmp_path, overwrite=False)
    with first_model.stage_files():
        run = run_cli("train", toy_table, "--out", tmp_path, "--recipe=gmm", "--folds=1")
        (first_model.staging_directory / "model.json").write_text("first run")
    assert run.status == 2
    assert "another run" in run.err
    with pytest.raises(intone.UsageError, match=r"already \w+ a model"), second_model.stage_files():
        pass
    assert (tmp_path / "model.json").read_text() == "first run"
