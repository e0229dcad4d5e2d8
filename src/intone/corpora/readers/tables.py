"""Readers of corpus tables and folds files."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath

from intone.corpora.corpus import Clip, Corpus, Source
from intone.errors import CorpusError
from intone.io.columns import COLUMN_KEYS_BY_ROLE, Table, drop_missing_values
from intone.io.dataframes import FrameTable, TableSource
from intone.io.manifests import read_recording_table
from intone.io.tables import STDIN_PATH, Row, read_raw_table
from intone.labels import EMOTIONS, normalize_label, standardize_label
from intone.utils.filesystem import escape_surrogates

_RATER_KEY_PATTERN = re.compile(r"(rater|vote|annotator|judge|listener)_?(\d+|[a-z]|_?\w+)")
_RATER_METADATA_PATTERN = re.compile(
    r"(?:_|rater)(id|name|count|age|gender|sex|language|country|confidence|notes?|comments?)$"
)
_ENUMERATED_KEY_PATTERN = re.compile(r"\D_?\d+$|_[a-z]$")  # rater1, rater_a
_NUMBER_PATTERN = re.compile(r"[-+−]?(?:\d*+[.,])?\d++(e[-+]?\d+)?", re.IGNORECASE)
_FRACTION_PATTERN = re.compile(r"[.,]\d*[1-9]")
_DEFAULT_RATING_KEYS = ("arousal", "activation", "valence", "dominance")
_SUMMARY_ROW_NAMES = ("total", "totals", "grand total")
_FOLD_KEYS = ("test_fold", "fold")


def read_corpus_table(
    source: TableSource | Table, column_roles: Mapping[str, str], *, require_labels: bool = True
) -> Corpus:
    """Read a table that has one clip per row.

    Args:
        source: A table or manifest, as for `read_recording_table`, or one that has been read.
        column_roles: The user's column name for a role, as for `Table`.
        require_labels: Whether the table must have a label, vote or rating column.

    Returns:
        A corpus named after the file's stem. Rows with no path are skipped, with a note.

    Raises:
        CorpusError: If the table is unreadable, has an invalid row, or lacks required labels.
    """
    table = source if isinstance(source, Table) else read_recording_table(source, column_roles)
    vote_keys = _find_vote_columns(table, column_roles)
    ratings = [key for key in _DEFAULT_RATING_KEYS if _is_numeric_column(table, key)]
    label_key = table.key_by_role.get("label")
    if label_key and _is_numeric_column(table, label_key) and _has_fractions(table, label_key):
        # Integers are class codes, but fractional labels are a regression target.
        del table.key_by_role["label"]
        ratings = list(dict.fromkeys([label_key, *ratings]))
    table.log_roles(COLUMN_KEYS_BY_ROLE, vote_keys)

    corpus_name = _get_corpus_name(table.raw.source)
    clips = []
    skipped_row_numbers = []
    for row_number, row in table.rows:
        path_cell = row.get(table.key_by_role["path"])
        if path_cell is None or path_cell.lower() in _SUMMARY_ROW_NAMES:
            skipped_row_numbers.append(row_number)
        else:
            clips.append(_build_clip(table, row_number, row, corpus_name, vote_keys))

    if require_labels and not ("label" in table.key_by_role or vote_keys or ratings):
        raise CorpusError(
            f"{table.raw.name} has no label column among "
            f"{', '.join(table.raw.column_names.values())}; set it with --column label=NAME"
        )
    notes = []
    if skipped_row_numbers:
        notes.append(
            f"{len(skipped_row_numbers)} rows with no path were skipped "
            f"(the first is {table.raw.format_row_number(skipped_row_numbers[0])})"
        )
    return Corpus(clips, [Source(corpus_name)], notes, ratings)


def read_folds(path: Path) -> dict[str, str]:
    """Read a folds file.

    Returns:
        The test fold of each utterance ID; "" for a training-only utterance.

    Raises:
        CorpusError: If the file is unreadable, or lacks the utterance or fold column.
    """
    table = read_raw_table(path, _FOLD_KEYS, "test_fold column")
    id_key = table.find_column(("utterance", "id", *COLUMN_KEYS_BY_ROLE["path"]))
    fold_key = table.find_column(_FOLD_KEYS)
    if not id_key or not fold_key:
        raise CorpusError(f"{path} has no utterance column")
    fold_by_id = {}
    for _, row in table.rows:
        if id_key in row:
            fold = drop_missing_values(row).get(fold_key, "")
            fold_by_id[row[id_key]] = re.sub(r"[.,]0+$", "", fold)  # "1.0" is fold "1".
    return fold_by_id


def _get_corpus_name(source: TableSource) -> str:
    if isinstance(source, FrameTable):
        return "frame"
    if source == STDIN_PATH:
        return "stdin"
    return source.resolve().name if source.is_dir() else Path(source.name.removesuffix(".gz")).stem


def _build_clip(
    table: Table,
    row_number: int,
    row: Row,
    corpus_name: str,
    vote_keys: Sequence[str],
) -> Clip:
    cells = table.get_role_cells(row)
    span = table.parse_span(row_number, row)
    start = span.start if span and "start" in cells else None
    end = span.end if span and span.end < math.inf else None
    channel = span.channel if span else None

    clip_id = PureWindowsPath(cells["path"]).as_posix()
    if channel is not None:
        clip_id += f"#{channel}"
    if start is not None:
        clip_id += f"@{start:g}"

    path_key = table.key_by_role["path"]
    columns = {key: escape_surrogates(cell) for key, cell in row.items() if key != path_key}
    for role in ("split", "gender"):
        if role in cells:
            columns[role] = normalize_label(cells[role])
    votes = _compute_vote_fractions(row, vote_keys)
    return Clip(
        id=escape_surrogates(row.get(table.raw.id_key or "", clip_id)),
        path=table.resolve_audio_path(row_number, row),
        corpus=corpus_name,
        label=normalize_label(cells["label"]) if "label" in cells else _find_majority_label(votes),
        speaker=normalize_label(cells["speaker"]) if "speaker" in cells else None,
        start=start,
        end=end,
        columns=columns,
        votes=votes,
        channel=channel,
        audio_store=table.raw.audio_store,
    )


def _find_vote_columns(table: Table, column_roles: Mapping[str, str]) -> list[str]:
    """Return the keys of the columns that contain raters' votes."""
    if "votes" in column_roles:
        return [table.get_column_key(name) for name in column_roles["votes"].split(",") if name]
    candidate_keys = [
        key
        for key in table.raw.column_names
        if _RATER_KEY_PATTERN.fullmatch(key) and not _RATER_METADATA_PATTERN.search(key)
    ]
    values_by_key = {
        key: set(map(normalize_label, table.get_unique_values(key)))
        for key in (*candidate_keys, table.key_by_role.get("label", ""))
    }
    rater_keys = [key for key in candidate_keys if _is_vote_column(key, values_by_key)]
    if len(rater_keys) > 1:
        return rater_keys
    return [key for key in COLUMN_KEYS_BY_ROLE["votes"] if key in table.raw.column_names]


def _is_vote_column(key: str, values_by_key: Mapping[str, set[str]]) -> bool:
    if _ENUMERATED_KEY_PATTERN.search(key):
        return True
    values = values_by_key[key]
    if any(standardize_label(value) in EMOTIONS for value in values):
        return True
    # Votes share their classes with other raters and the label column; rater metadata does not.
    return any(values & others for other_key, others in values_by_key.items() if other_key != key)


def _compute_vote_fractions(row: Row, vote_keys: Sequence[str]) -> dict[str, float]:
    votes = [vote for key in vote_keys for vote in re.split(r"[;,|]", row.get(key, ""))]
    counts = Counter(label for label in map(normalize_label, votes) if label)
    return {label: count / counts.total() for label, count in counts.items()}


def _find_majority_label(votes: Mapping[str, float]) -> str | None:
    """Return the label with the most votes, or None for a tie or no votes."""
    max_fraction = max(votes.values(), default=0)
    top_labels = [label for label, fraction in votes.items() if fraction == max_fraction]
    return top_labels[0] if len(top_labels) == 1 else None


def _is_numeric_column(table: Table, key: str) -> bool:
    """Return whether most cells are numbers, so that a typo is an error and not a class."""
    cells = [row[key] for _, row in table.rows if key in row]
    number_count = sum(1 for cell in cells if _NUMBER_PATTERN.fullmatch(cell))
    return number_count > len(cells) / 2


def _has_fractions(table: Table, key: str) -> bool:
    return any(map(_FRACTION_PATTERN.search, table.get_unique_values(key)))
