import csv
import os
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import intone
from helpers.audio import EXAMPLE_PATH, load_sentence, make_silence, write_audio
from helpers.labeling import answer_question
from helpers.stored import STORED_DIRECTORY
from intone.jobs.label import format_adapt_command, open_labeling_session


@pytest.fixture(scope="module")
def fast_recognizer():
    return intone.load("fast")


@pytest.fixture
def stored_table(tmp_path):
    """A label table from release 0.4.0, beside the two recordings that it refers to."""
    (tmp_path / "calls").mkdir()
    shutil.copy(EXAMPLE_PATH, tmp_path / "calls/a.flac")
    shutil.copy(EXAMPLE_PATH, tmp_path / "=b.flac")
    return shutil.copy(STORED_DIRECTORY / "v3/labels.csv", tmp_path / "labels.csv")


def test_session_resumes_a_released_label_table(stored_table, tmp_path, fast_recognizer):
    input_table = tmp_path / "inputs.csv"
    input_table.write_text("path,speaker\ncalls/a.flac,Ann\n./=b.flac,Björn\n", encoding="utf-8")
    released_lines = stored_table.read_text(encoding="utf-8").splitlines()
    with open_labeling_session([str(input_table)], stored_table, fast_recognizer) as session:
        state = session.get_state()
        del state["session"]
        assert state == {
            "labels": ["calm", "annoyed"],
            "question": None,
            "answers": 4,
            "skipped": 1,
            "counts": [1, 2],
            "left": 0,
            "score": None,
        }
        assert stored_table.read_text(encoding="utf-8").splitlines() == released_lines
        stored_table.write_text("\n".join(released_lines[:-1]), encoding="utf-8")
        answer_question(session, "annoyed")
    assert stored_table.read_text(encoding="utf-8").splitlines() == released_lines


def test_adapt_accepts_a_released_label_table(stored_table, tmp_path, fast_recognizer):
    result = intone.adapt(stored_table, tmp_path / "model", model=fast_recognizer)
    assert list(result.classes) == ["annoyed", "calm"]
    assert result.after.clips == 2  # the labeled rows with drawn=random


def label_every_segment(paths, table_path, recognizer, **options):
    """Label all remaining segments, alternating between two classes; return the table's rows."""
    with open_labeling_session(list(map(str, paths)), table_path, recognizer, **options) as session:
        for index in range(session.get_state()["left"]):
            answer_question(session, ("anger", "neutral")[index % 2])
        assert session.get_state()["question"] is None
    with table_path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("column_roles", "expected_speaker"),
    [({}, "Ann"), ({"speaker": "Who"}, "p03"), ({"speaker": ""}, "")],
)
def test_session_follows_the_speaker_role(
    column_roles, expected_speaker, tmp_path, fast_recognizer
):
    input_table = tmp_path / "inputs.csv"
    input_table.write_text(f"path,speaker,Who\n{EXAMPLE_PATH},Ann,p03\n")
    rows = label_every_segment(
        [input_table], tmp_path / "labels.csv", fast_recognizer, column_roles=column_roles
    )
    assert {row["speaker"] for row in rows} == {expected_speaker}


def test_session_stores_the_selected_channel_and_asks_once_per_segment(tmp_path, fast_recognizer):
    sentence = load_sentence()
    path = write_audio(tmp_path / "call.wav", np.stack([np.zeros_like(sentence), sentence]))
    rows = label_every_segment([path, path], tmp_path / "labels.csv", fast_recognizer, channel="1")
    assert [row["channel"] for row in rows] == ["1"]


@pytest.mark.parametrize("name", ["a\\b.flac", "a\nb.flac", os.fsdecode(b"caf\xe9.flac")])
def test_session_skips_a_path_that_the_table_cannot_store(name, tmp_path, fast_recognizer, caplog):
    paths = [shutil.copy(EXAMPLE_PATH, tmp_path / name) for name in (name, "9\u202fAM, 'é'.flac")]
    rows = label_every_segment(paths, tmp_path / "labels.csv", fast_recognizer)
    assert {row["path"] for row in rows} == {paths[1].name}
    assert "rename the file" in caplog.text


def test_adapt_command_quotes_its_arguments():
    command = format_adapt_command(Path("-Ann's $HOME; labels.csv"), "my model")
    assert shlex.split(command) == [
        *("intone", "adapt", "./-Ann's $HOME; labels.csv"),
        *("--model", "my model", "--out", "my-model"),
    ]


def test_session_logs_and_skips_unreadable_recordings(tmp_path, fast_recognizer, caplog):
    (tmp_path / "corrupt.wav").write_text("not audio")
    paths = [str(EXAMPLE_PATH), str(tmp_path / "corrupt.wav"), str(tmp_path / "missing.wav")]
    with open_labeling_session(paths, tmp_path / "labels.csv", fast_recognizer) as session:
        assert {clip.path for clip in session.pool.clips} == {EXAMPLE_PATH}
    assert "corrupt.wav" in caplog.text
    assert "missing.wav" in caplog.text


def test_session_rejects_recordings_without_speech(tmp_path, fast_recognizer):
    paths = [str(write_audio(tmp_path / "silence.wav", make_silence(1)))]
    with (
        pytest.raises(intone.CorpusError, match="no speech to label"),
        open_labeling_session(paths, tmp_path / "labels.csv", fast_recognizer),
    ):
        pass


@pytest.mark.parametrize(
    ("file_name", "labels", "message"),
    [
        ("labels.txt", [], r"must be a \.csv file"),
        ("labels.csv", ["calm"], "at least two classes, got 1"),
        ("labels.csv", ["calm", "=a1"], "cannot start with"),
        ("labels.csv", ["calm", "N/A"], "missing-value marker"),
    ],
)
def test_session_rejects_invalid_options(file_name, labels, message, tmp_path, fast_recognizer):
    with (
        pytest.raises(intone.UsageError, match=message),
        open_labeling_session([], tmp_path / file_name, fast_recognizer, labels=labels),
    ):
        pass


def test_session_rejects_standard_input(tmp_path, fast_recognizer):
    with (
        pytest.raises(intone.UsageError, match="cannot label standard input"),
        open_labeling_session(["-"], tmp_path / "labels.csv", fast_recognizer),
    ):
        pass
