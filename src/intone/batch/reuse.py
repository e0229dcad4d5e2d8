"""Reuse of journaled results, so that a batch scores only new, changed or failed inputs."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from intone.batch.journal import Journal, open_journal
from intone.batch.predictor import BatchPredictor, ScoredOutcome
from intone.io.inputs import InputItem, group_items_by_recording
from intone.results import Failure, ModelInfo, Result, Segment

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoredEntry:
    """An input that an earlier run completed, and the text that it journaled."""

    item: InputItem
    text: str

    def restore_outcome(self) -> ScoredOutcome:
        """Invert `serialize_result`. The outcome has no raw outputs."""
        fields = json.loads(self.text) | {"file": self.item.file, "columns": self.item.columns}
        fields["segments"] = [Segment(**segment) for segment in fields["segments"]]
        fields["model"] = ModelInfo(**fields["model"])
        return ScoredOutcome(Result(**fields), self.item.path, self.item)


def serialize_result(result: Result) -> str:
    """Serialize `result` losslessly, except for what its input item provides."""
    fields = vars(result) | {"file": None, "columns": None}
    return json.dumps(fields, default=vars, separators=(",", ":"))


def resume_predictions(
    items: Sequence[InputItem | Failure],
    predictor: BatchPredictor,
    journal: Journal | None,
    *,
    get_item_key: Callable[[InputItem], object] = lambda _: None,
    is_reusable: Callable[[InputItem], bool] = lambda _: True,
) -> Iterator[tuple[bytes | None, ScoredOutcome | StoredEntry]]:
    """Predict only the items that `journal` does not contain.

    The table rows of one recording are reused together or not at all, because diarization and
    crosstalk removal make each row's result depend on the others.

    Args:
        items: The inputs.
        predictor: Scores them.
        journal: The completed inputs, or None to score every item.
        get_item_key: Returns anything besides the audio that an item's stored text depends on.
        is_reusable: Returns false for an item that must be scored even if it is stored.

    Yields:
        For each item, in order: its journal key, and either its stored entry or its new outcome.
    """
    keys: list[bytes | None] = [None] * len(items)
    stored_items: dict[int, InputItem] = {}
    if journal:
        for group in group_items_by_recording(items):
            spans = ascii([item.span for item in group.values()])
            spans_digest = hashlib.blake2b(spans.encode(), digest_size=16).digest()
            for index, item in group.items():
                item_key = predictor.get_item_cache_key(item), get_item_key(item)
                keys[index] = journal.compute_key(item.path, (item.span, spans_digest, item_key))
            if all(keys[index] in journal and is_reusable(item) for index, item in group.items()):
                stored_items |= group
    if journal and stored_items:
        prefix = "Resuming" if journal.resumed else "Incremental run"
        logger.info("%s: %d of %d inputs are complete", prefix, len(stored_items), len(items))
    remaining_items = [item for index, item in enumerate(items) if index not in stored_items]
    outcomes = predictor.predict_items(remaining_items)
    for index, key in enumerate(keys):
        if journal and index in stored_items:
            yield key, StoredEntry(stored_items[index], journal.get(key))
        else:
            yield key, next(outcomes)


def predict_incrementally(
    predictor: BatchPredictor, sources: Iterable[Any], journal_path: Path
) -> Iterator[ScoredOutcome]:
    """Like `predictor.predict_sources`, but reuse and update the results in `journal_path`."""
    with open_journal(journal_path, predictor.get_cache_key(), incremental=True) as journal:
        has_success = False
        items = predictor.list_source_items(sources)
        for key, entry in resume_predictions(items, predictor, journal):
            outcome = entry.restore_outcome() if isinstance(entry, StoredEntry) else entry
            if isinstance(outcome.result, Result):
                has_success = True
                if outcome is entry:
                    journal.put(key, serialize_result(outcome.result))
            yield outcome
        # If every input failed, as with an unmounted archive, the stored results are kept.
        journal.finished = has_success
