"""The state of `intone label`: the current query, and the answers that can be undone."""

import secrets
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from intone.adaptation.active_learning import select_by_margin
from intone.adaptation.label_table import LabelRow, LabelTable
from intone.adaptation.pool import Pool
from intone.adaptation.ridge import build_identity_adapter, fit_adapter
from intone.adaptation.session_score import compute_session_score
from intone.corpora import Clip
from intone.errors import UsageError
from intone.io.tables import Row
from intone.labels import standardize_label
from intone.models import ModelConfig


class _Query(NamedTuple):
    id: str
    segment_index: int  # in the pool
    sampling_strategy: str


class _Answer(NamedTuple):
    query: _Query
    row: Row  # as appended to the table


class LabelingSession:
    """An active-learning loop that refits an adapter after every label. It is not thread-safe.

    The table is reread before every operation, so a session follows the user's edits, and a new
    session resumes an interrupted one. Queries and answers have random IDs, so a request from a
    stale browser tab cannot apply to another segment or row.

    Every operation raises CorpusError or UsageError, and changes nothing, if the table is invalid.

    Args:
        pool: The candidate segments.
        table: Stores the labels.
        labels: The classes to offer.
        parent: Configuration of the model that scored `pool`.
    """

    def __init__(
        self, pool: Pool, table: LabelTable, labels: list[str], parent: ModelConfig
    ) -> None:
        self.pool = pool
        self.table = table
        self.labels = labels
        self._id = _generate_id()
        self._parent = parent
        feature_count = pool.examples.features.shape[1]
        self._identity_adapter = build_identity_adapter(parent, labels, feature_count)
        self._queries: dict[str, _Query] = {}  # every query of this session, by ID
        self._answers: dict[str, _Answer] = {}  # those that can be undone, by ID
        self._current_query: _Query | None = None
        self._fit_to_rows(table.read_rows())

    def get_state(self) -> dict[str, Any]:
        """Return the JSON state for the page.

        It omits the prediction and the sampling strategy, which could bias the user.
        """
        self._reload_table()
        question = None
        if query := self._select_query():
            clip = self.pool.clips[query.segment_index]
            question = {"id": query.id, "file": clip.id, "start": clip.start, "end": clip.end}
        class_counts = Counter(standardize_label(row.label) for row in self._rows)
        return {
            "session": self._id,
            "labels": self.labels,
            "question": question,
            "answers": len(self._rows),
            "skipped": class_counts[""],
            "counts": [class_counts[standardize_label(label)] for label in self.labels],
            "left": len(self.pool.clips) - len(self._rows_by_index),
            "score": self._score,
        }

    def get_clip(self, query_id: str) -> Clip:
        """Return the segment of a query.

        Raises:
            UsageError: If `query_id` is from another session.
        """
        return self.pool.clips[self._get_query(query_id).segment_index]

    def get_prediction(self, query_id: str) -> str:
        """Return the class that the current adapter predicts for the segment of a query.

        Raises:
            UsageError: If `query_id` is from another session.
        """
        return self.labels[self._logits[self._get_query(query_id).segment_index].argmax()]

    def record_answer(self, query_id: str, label: str) -> str:
        """Save `label` for the segment of a query, or skip the segment if `label` is empty.

        Returns:
            The answer's ID, for `undo_answer`.

        Raises:
            UsageError: If `query_id` is from another session, its segment is already in the
                table, or `label` is unknown.
        """
        query = self._get_query(query_id)
        if label and label not in self.labels:
            raise UsageError(f"unknown class {label!r}; expected one of {', '.join(self.labels)}")
        self._reload_table()
        if query.segment_index in self._rows_by_index:
            raise UsageError("that segment is already in the table, possibly from another tab")
        clip = self.pool.clips[query.segment_index]
        row = self.table.append_row(clip, label, query.sampling_strategy)
        # If the user deleted an earlier answer's row, undoing that answer must not remove this one.
        self._answers = {
            answer_id: answer
            for answer_id, answer in self._answers.items()
            if answer.query.segment_index != query.segment_index
        }
        answer_id = _generate_id()
        self._answers[answer_id] = _Answer(query, row)
        return answer_id

    def undo_answer(self, answer_id: str) -> bool:
        """Remove the row that an answer appended, and make its query the current one again.

        Returns:
            False, with nothing changed, if the answer is stale: it is from another session or was
            already undone, or its row was edited, copied or deleted.
        """
        self._reload_table()
        answer = self._answers.get(answer_id)
        if answer is None or not self.table.remove_row(answer.row):
            return False
        del self._answers[answer_id]
        self._current_query = answer.query
        return True

    def _get_query(self, query_id: str) -> _Query:
        if query_id not in self._queries:
            raise UsageError("intone label was restarted after that segment was shown")
        return self._queries[query_id]

    def _select_query(self) -> _Query | None:
        """Return the current query, or a new one if its segment is in the table."""
        query = self._current_query
        if query and query.segment_index not in self._rows_by_index:
            return query
        unlabeled_indices = np.setdiff1d(np.arange(len(self._logits)), list(self._rows_by_index))
        if not len(unlabeled_indices):
            return None
        selection = select_by_margin(self._logits, unlabeled_indices, len(self._rows))
        query = _Query(_generate_id(), *selection)
        self._current_query = self._queries[query.id] = query
        return query

    def _reload_table(self) -> None:
        rows = self.table.read_rows()
        if rows != self._rows:
            self._fit_to_rows(rows)

    def _fit_to_rows(self, rows: list[LabelRow]) -> None:
        """Match `rows` to the pool, refit the adapter, and update the held-out score."""
        self._rows: list[LabelRow] = rows
        self._rows_by_index = {
            index: row
            for row in rows
            if (index := self.pool.find_segment(row.path, row.span)) is not None
        }
        class_names = [standardize_label(label) for label in self.labels]
        labeled_rows = {
            index: row
            for index, row in self._rows_by_index.items()
            if standardize_label(row.label) in class_names
        }
        targets = np.array(
            [class_names.index(standardize_label(row.label)) for row in labeled_rows.values()], int
        )
        examples = self.pool.examples[list(labeled_rows)]
        adapter = self._identity_adapter
        if labeled_rows:
            adapter = fit_adapter(adapter, examples, targets)
        self._logits = adapter(self.pool.examples.logits, self.pool.examples.features)
        self._score = compute_session_score(
            self._parent,
            self.labels,
            [self.pool.clips[index] for index in labeled_rows],
            examples,
            targets,
            is_random=np.array([row.is_random for row in labeled_rows.values()], bool),
        )


def _generate_id() -> str:
    return secrets.token_hex(8)
