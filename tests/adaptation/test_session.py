import errno
import os

import pytest

from helpers.labeling import PARENT_CONFIG, answer_question, start_session
from intone import CorpusError, IntoneError, UsageError
from intone.adaptation.classes import resolve_labels
from intone.adaptation.label_table import LabelTable

HEADER = "path,start,end,channel,speaker,label,drawn"
ROW = "a.wav,0.125,1.625,,,anger,random"


@pytest.fixture
def table_path(tmp_path):
    return tmp_path / "labels.csv"


@pytest.mark.parametrize(
    ("content", "row_template"),
    [
        (
            f'"Labels by Ann, May"\r\n{HEADER},?,,phone,note\r\n{ROW},x,y,+49 30 123,- ask\r\n',
            "{file},{start:.3f},{end:.3f},,,joy,chosen,,,,\r\n",
        ),
        (f"\ufeff{HEADER}\n{ROW}", "\n{file},{start:.3f},{end:.3f},,,joy,chosen\n"),
        (f"{HEADER}\r{ROW}\r", "{file},{start:.3f},{end:.3f},,,joy,chosen\r"),
        (
            'Note\tLabel\tDrawn\tPath\tEnd\tStart\n"two\nlines"\tAngry\trandom\ta.wav\t1.6\t0.1\n',
            "\tjoy\tchosen\t{file}\t{end:.3f}\t{start:.3f}\n",
        ),
        (
            "sep=;\npath;start;end;label;drawn\n.\\a.wav;0,13;1,63;anger;random\n;;;;\n",
            "{file};{start_comma};{end_comma};joy;chosen\n",
        ),
    ],
    ids=["title-and-notes", "bom-no-final-newline", "cr", "reordered", "decimal-comma"],
)
def test_answer_and_undo_preserve_every_byte_of_an_edited_table(content, row_template, table_path):
    table_path.write_bytes(content.encode())
    session = start_session(table_path)
    state = session.get_state()
    assert (state["left"], sum(state["counts"])) == (39, 1)
    question = state["question"]
    comma_times = {
        f"{key}_comma": f"{question[key]:.3f}".replace(".", ",") for key in ("start", "end")
    }
    answer_id = answer_question(session, "joy")
    expected_row = row_template.format(**question, **comma_times)
    assert table_path.read_bytes().decode() == content + expected_row
    assert session.undo_answer(answer_id)
    assert table_path.read_bytes().decode() in (content, content + "\n")
    assert session.get_state()["question"] == question


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{HEADER}\na.wav,soon,2,,,anger,random\n".encode(), "line 2: 'soon' is not a time"),
        (f"{HEADER}\na.wav,01.05.2027,2,,,anger,random\n".encode(), "line 2: .* is not a time"),
        (f"{HEADER}\na.wav,1,2,both,,anger,random\n".encode(), "line 2: channel must be"),
        (f'{HEADER},note\n{ROW},"unsure\n'.encode(), "quot"),
        (f"{HEADER},note\n{ROW},müde\n".encode("cp1252"), "not UTF-8"),
        (b"path,start,label,drawn\n", "has no column 'end'"),
    ],
)
def test_answer_appends_nothing_to_an_invalid_table(content, message, table_path):
    session = start_session(table_path)
    query_id = session.get_state()["question"]["id"]
    table_path.write_bytes(content)
    for _ in range(2):
        with pytest.raises(IntoneError, match=message):
            session.record_answer(query_id, "joy")
    assert table_path.read_bytes() == content
    table_path.write_text(HEADER)
    session.record_answer(query_id, "joy")
    assert session.get_state()["answers"] == 1


def test_answer_requires_a_column_for_its_channel(table_path):
    table_path.write_text("path,start,end,label,drawn\n")
    with pytest.raises(CorpusError, match="has no column 'channel'"):
        answer_question(start_session(table_path, channel=1), "joy")


def test_answer_leaves_no_row_if_the_write_fails(table_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    session = start_session(table_path)
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        answer_question(session, "joy")
    assert table_path.read_text() == HEADER + "\n"


def test_answer_rejects_a_duplicate_and_a_query_of_another_session(table_path):
    stale_query_id = start_session(table_path).get_state()["question"]["id"]
    session = start_session(table_path)
    with pytest.raises(UsageError, match="restarted"):
        session.record_answer(stale_query_id, "anger")
    query_id = session.get_state()["question"]["id"]
    session.record_answer(query_id, "anger")
    with pytest.raises(UsageError, match="already in the table"):
        session.record_answer(query_id, "joy")
    assert session.get_state()["answers"] == 1


def test_undo_removes_its_own_row_from_a_sorted_table(table_path):
    session = start_session(table_path)
    answer_ids = [answer_question(session, label) for label in ("joy", "sadness", "anger")]
    _, joy_row, sadness_row, anger_row = table_path.read_text().splitlines()
    table_path.write_text("\n".join([HEADER, anger_row, joy_row, sadness_row]))
    assert session.undo_answer(answer_ids[0])
    assert not session.undo_answer(answer_ids[0])
    assert table_path.read_text() == "\n".join([HEADER, anger_row, sadness_row])


def test_undo_refuses_an_answer_whose_segment_was_labeled_again(table_path):
    session = start_session(table_path)
    query_id = session.get_state()["question"]["id"]
    first_answer_id = session.record_answer(query_id, "joy")
    table_path.write_text(HEADER)
    session.record_answer(query_id, "joy")
    assert not session.undo_answer(first_answer_id)
    assert session.get_state()["answers"] == 1


def test_classes_persist_until_the_table_is_deleted(table_path):
    answer_question(start_session(table_path, ["calm", "annoyed", "furious"]), "annoyed")
    assert start_session(table_path).labels == ["calm", "annoyed", "furious"]
    assert (table_path.parent / ".labels.csv.classes").read_text() == "calm\nannoyed\nfurious\n"
    assert start_session(table_path, ["calm", "bored"]).labels == ["calm", "bored", "annoyed"]
    table_path.unlink()
    assert start_session(table_path).labels == PARENT_CONFIG.labels


def test_classes_exclude_notes_in_the_label_column(table_path):
    table_path.write_text(f"{HEADER}\na.wav,0,1,,,- ask Ann,random\na.wav,2,3,,,?,random\n")
    assert start_session(table_path).labels == PARENT_CONFIG.labels


def test_classes_must_be_named_for_a_ratings_model(table_path):
    with pytest.raises(UsageError, match="only ratings; name at least two classes"):
        resolve_labels([], LabelTable(table_path), model_labels=[])


def test_score_requires_random_samples_of_two_classes(table_path):
    session = start_session(table_path, ["neutral", "anger", "joy"])
    for label in ["neutral", "anger", "joy"] * 6:  # every third query is a random sample
        answer_question(session, label)
    assert session.get_state()["score"] is None
    answer_question(session, "anger")
    score = session.get_state()["score"]
    assert (score["clips"], score["classes"]) == (7, ["neutral", "anger"])
