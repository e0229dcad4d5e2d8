"""No sequence of answers, undos, tabs, restarts and edits loses or changes a label."""

import csv
import io
import random
from collections import Counter
from dataclasses import dataclass, field

import pytest

from helpers.labeling import start_session
from intone import IntoneError

STEP_COUNT = 120
LABEL_OPTIONS = ([], [], ["calm", "annoyed", "furious"], ["anger", "neutral"])
INPUT_OPTIONS = (["a.wav", "=b, c.wav"], ["a.wav"], ["=b, c.wav", "d;é.wav"])
NOTES = ("+49 30 123", "- ask Ann", "=1+1", 'say "hi"; twice, then\nstop')
HEADER = ["path", "start", "end", "channel", "speaker", "label", "drawn"]


@dataclass
class Tab:
    """A browser tab: the last state that it loaded, and its own undo stack."""

    state: dict
    answers: list = field(default_factory=list)  # (answer ID, segment key)


class Simulation:
    """Drives a session, and maintains the table that each step must result in."""

    def __init__(self, table_path, seed):
        self.rng = random.Random(seed)
        self.table_path = table_path
        self.title_rows = []
        self.columns = list(HEADER)
        self.delimiter = ","
        self.expected_rows = {}  # the non-empty cells by column name, by (file name, start)
        self.undoable_ids = {}  # by (file name, start)
        self.is_invalid = False
        self.outcomes = Counter()
        self.labels = None
        self.restart_session()
        self.tabs = [Tab(self.session.get_state()) for _ in range(3)]

    def restart_session(self):
        requested_labels = self.rng.choice(LABEL_OPTIONS)
        arguments = (requested_labels, self.rng.choice(INPUT_OPTIONS), self.rng.randrange(100))
        if self.is_invalid:
            with pytest.raises(IntoneError):
                start_session(self.table_path, *arguments)
            return
        self.session = start_session(self.table_path, *arguments)
        self.session_id = self.session.get_state()["session"]
        if self.labels and not requested_labels:
            assert self.session.labels[: len(self.labels)] == self.labels
        self.labels = self.session.labels
        self.undoable_ids.clear()

    def reload_tab(self, tab=None):
        if not self.is_invalid:
            (tab or self.rng.choice(self.tabs)).state = self.session.get_state()

    def submit_answer(self):
        tab = self.rng.choice(self.tabs)
        if question := tab.state["question"]:
            label = self.rng.choice(["", *tab.state["labels"]])
            key = (question["file"], question["start"])
            content = self.table_path.read_bytes()
            is_stale = tab.state["session"] != self.session_id or key in self.expected_rows
            if is_stale or self.is_invalid:
                with pytest.raises(IntoneError):
                    self.session.record_answer(question["id"], label)
                assert self.table_path.read_bytes() == content
                self.outcomes["answer refused"] += 1
            else:
                self.undoable_ids[key] = self.session.record_answer(question["id"], label)
                assert self.table_path.read_bytes().startswith(content)
                row = self.read_rows()[key]
                assert (row.get("label", ""), float(row["end"])) == (label, question["end"])
                self.expected_rows[key] = row
                tab.answers.append((self.undoable_ids[key], key))
                self.outcomes["answer saved"] += 1
        self.reload_tab(tab)

    def undo_answer(self):
        tab = self.rng.choice(self.tabs)
        if not tab.answers:
            return
        answer_id, key = tab.answers[-1]
        if self.is_invalid:
            with pytest.raises(IntoneError):
                self.session.undo_answer(answer_id)
            return
        is_undoable = self.undoable_ids.get(key) == answer_id
        assert self.session.undo_answer(answer_id) == is_undoable
        if is_undoable:
            del self.expected_rows[key], self.undoable_ids[key]
        self.outcomes["undo applied" if is_undoable else "undo refused"] += 1
        if self.rng.random() < 0.8:  # otherwise the response is lost, and the tab retries later
            tab.answers.pop()
        self.reload_tab(tab)

    def edit_table(self):
        """Edit one row, then sort and save the table in a random dialect."""
        if self.expected_rows:
            key = self.rng.choice(list(self.expected_rows))
            self.undoable_ids.pop(key, None)
            edit = self.rng.choice(["delete", "label", "note", ""])  # "" is an unheaded column
            if edit == "delete":
                del self.expected_rows[key]
            else:
                self.expected_rows[key][edit] = (
                    "bored" if edit == "label" else self.rng.choice(NOTES)
                )
        self.columns = self.rng.sample([*HEADER, "note", ""], len(HEADER) + 2)
        self.delimiter = self.rng.choice(",;\t")
        self.title_rows = self.rng.choice([[], [["Labels by Ann, May"]]])
        rows = self.rng.sample(list(self.expected_rows.values()), len(self.expected_rows))
        self.is_invalid = self.rng.random() < 0.2
        if self.is_invalid:
            rows.append({"path": "a.wav", "start": "soon"})
        buffer = io.StringIO()
        terminator = self.rng.choice(["\n", "\r\n"])
        quoting = self.rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        writer = csv.writer(
            buffer, delimiter=self.delimiter, lineterminator=terminator, quoting=quoting
        )
        writer.writerows([*self.title_rows, self.columns])
        writer.writerows([row.get(name, "") for name in self.columns] for row in rows)
        text = buffer.getvalue().removesuffix(self.rng.choice(["", terminator]))
        self.table_path.write_bytes(text.encode(self.rng.choice(["utf-8", "utf-8-sig"])))

    def read_rows(self):
        """Parse the table independently of the code under test."""
        with self.table_path.open(encoding="utf-8-sig", newline="") as file:
            records = list(csv.reader(file, delimiter=self.delimiter))
        header_index = len(self.title_rows)
        assert records[: header_index + 1] == [*self.title_rows, self.columns]
        rows = {}
        for cells in records[header_index + 1 :]:
            row = {name: cell for name, cell in zip(self.columns, cells, strict=True) if cell}
            if row["start"] != "soon":
                key = (row["path"].removeprefix("./"), float(row["start"]))
                assert key not in rows
                rows[key] = row
        return rows


@pytest.mark.parametrize("seed", range(8))
def test_session_loses_no_label_in_any_sequence_of_operations(seed, tmp_path):
    simulation = Simulation(tmp_path / "labels.csv", seed)
    weights = {
        simulation.submit_answer: 12,
        simulation.undo_answer: 4,
        simulation.reload_tab: 4,
        simulation.edit_table: 3,
        simulation.restart_session: 1,
    }
    for operation in simulation.rng.choices(list(weights), list(weights.values()), k=STEP_COUNT):
        operation()
        assert simulation.read_rows() == simulation.expected_rows
    assert len(simulation.outcomes) == 4  # answers and undos were both accepted and refused
