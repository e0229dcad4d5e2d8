"""Algorithms that partition a corpus into training, validation and test sets.

Every function takes `duplicate_ids`, which maps each clip that has a duplicate to an ID of its
audio. No split trains on a duplicate of a validation or test clip.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from intone.corpora.corpus import Clip, Split, SplitPlan
from intone.corpora.speaker_overlap import EvaluationProtocol, compute_speaker_overlap
from intone.errors import CorpusError
from intone.io.subsets import SUBSET_ALIASES, parse_subset_name

type DuplicateIds = Mapping[Clip, Hashable]

_VALIDATION_PART_COUNT = 7  # One seventh of the training data is held out for validation.
_HOLDOUT_PART_COUNT = 5  # With one fold, the test set is one fifth of the corpus.
_RANDOM_SPLIT_BOUNDARIES = (0.7, 0.8)
_MAX_LISTED_DUPLICATES = 5


def plan_grouped_folds(
    clips: Sequence[Clip],
    fold_count: int,
    duplicate_ids: DuplicateIds,
    group_columns: Sequence[str] = ("speaker",),
) -> SplitPlan:
    """Plan grouped k-fold cross-validation.

    Args:
        clips: The corpus.
        fold_count: The maximum number of folds. 1 holds out one fifth of the corpus.
        duplicate_ids: The audio ID of each clip that has a duplicate.
        group_columns: Columns whose values must not be in both training and test data. With
            several columns, each fold omits the clips that would link its two sides.

    Raises:
        CorpusError: If a column cannot be grouped by, or there are too few clips.
    """
    is_default_grouping = list(group_columns) == ["speaker"]
    if not is_default_grouping:
        for column in group_columns:
            _validate_group_column(clips, column)
    columns = _drop_nested_columns(clips, group_columns)
    part_count = fold_count if fold_count > 1 else _HOLDOUT_PART_COUNT
    if len(columns) > 1:
        part_count = min(part_count, _count_unique_values(clips, columns[0]))
    partitions = [
        split_stratified_groups(clips, part_count, duplicate_ids, column) for column in columns
    ]

    splits = []
    parts_by_fold = list(zip(*partitions, strict=True))[:fold_count]
    for fold_number, parts in enumerate(parts_by_fold, 1):
        # A test clip is held out by every column, and a training clip by none.
        holdout_counts = Counter(clip for part in parts for clip in part)
        test = [clip for clip in parts[0] if holdout_counts[clip] == len(parts)]
        remaining = [clip for clip in clips if clip not in holdout_counts]
        splits.append(_build_split(f"fold-{fold_number}", test, remaining, duplicate_ids))
    method = f"{len(splits)}-fold cross-validation" if fold_count > 1 else "one held-out set"
    if not is_default_grouping:
        method += f", grouped by {' and '.join(group_columns)}"
    return _build_plan(method, splits, duplicate_ids)


def plan_predefined_folds(
    clips: Sequence[Clip],
    fold_by_id: Mapping[str, str],
    duplicate_ids: DuplicateIds,
    file_name: str,
) -> SplitPlan:
    """Plan cross-validation with the test folds of a folds file.

    Args:
        clips: The corpus. Clips that are not in `fold_by_id` are omitted.
        fold_by_id: The test fold for a clip ID or file stem; "" for a training-only clip.
        duplicate_ids: The audio ID of each clip that has a duplicate.
        file_name: The folds file's name, for the protocol and messages.

    Raises:
        CorpusError: If no clip is in a fold, or a fold leaves too few clips.
    """
    fold_by_clip = {clip: fold_by_id.get(clip.id, fold_by_id.get(clip.path.stem)) for clip in clips}
    listed_clips = [clip for clip in clips if fold_by_clip[clip] is not None]
    folds = {fold for fold in fold_by_clip.values() if fold}
    if not folds:
        raise CorpusError(
            f"{file_name} assigns no clip of the corpus to a fold; "
            f"expected utterance IDs such as {clips[0].id}"
        )
    splits = []
    for fold in sorted(folds, key=lambda fold: (len(fold), fold)):  # "2" sorts before "10".
        test = [clip for clip in listed_clips if fold_by_clip[clip] == fold]
        splits.append(_build_split(f"fold-{fold}", test, listed_clips, duplicate_ids))
    notes = []
    if unlisted_count := len(clips) - len(listed_clips):
        notes.append(f"{unlisted_count} clips that are not listed in {file_name} were skipped")
    return _build_plan(f"the folds of {file_name}", splits, duplicate_ids, notes)


def plan_column_split(clips: Sequence[Clip], duplicate_ids: DuplicateIds) -> SplitPlan:
    """Plan the split that the corpus's `split` column defines.

    If there are no test rows, the validation rows are the test set.

    Raises:
        CorpusError: If the column has an unknown value or no training rows.
    """
    subsets: dict[str, list[Clip]] = {subset: [] for subset in SUBSET_ALIASES}
    for clip in clips:
        subset = _get_subset(clip)
        if subset is None:
            raise CorpusError(
                f"{clip.id} has the split {clip.get_value('split')!r}; expected train, validation "
                "or test. Use --keep-apart split if the values are folds, or --protocol speakers "
                "to ignore the column"
            )
        subsets[subset].append(clip)
    if not subsets["train"]:
        raise CorpusError("the split column assigns no clip to train")
    if subsets["validation"] and subsets["test"]:
        split = Split("given", subsets["train"], subsets["validation"], subsets["test"])
    else:
        split = _build_split("given", select_test_clips(clips), clips, duplicate_ids)
    return _build_plan("the corpus's split column", [split], duplicate_ids)


def plan_random_split(clips: Sequence[Clip], duplicate_ids: DuplicateIds, seed: int) -> SplitPlan:
    """Plan the random, speaker-dependent 70/10/20 split of Aromí (2021).

    Raises:
        CorpusError: If there are too few clips.
    """
    groups = _group_clips(clips, lambda clip: duplicate_ids.get(clip, clip))
    order = np.random.default_rng(seed).permutation(len(groups))
    boundaries = [round(fraction * len(groups)) for fraction in _RANDOM_SPLIT_BOUNDARIES]
    train, validation, test = (
        [clip for index in indices for clip in groups[index]]
        for indices in np.split(order, boundaries)
    )
    split = Split("random", train, validation, test)
    return _build_plan("random 70/10/20 split", [split], duplicate_ids)


def plan_cross_corpus_splits(clips: Sequence[Clip], duplicate_ids: DuplicateIds) -> SplitPlan:
    """Plan leave-one-corpus-out evaluation, testing only classes that the other corpora have.

    Raises:
        CorpusError: If there are fewer than two corpora, or too few clips.
    """
    corpora = _group_clips(clips, lambda clip: clip.corpus)
    if len(corpora) < 2:
        raise CorpusError(f"--protocol corpora requires at least two corpora, not {len(corpora)}")
    splits = []
    for corpus_clips in corpora:
        name = corpus_clips[0].corpus
        remaining = [clip for clip in clips if clip.corpus != name]
        train_labels = {clip.label for clip in remaining}
        test = [clip for clip in corpus_clips if clip.label in train_labels]
        splits.append(_build_split(name, test, remaining, duplicate_ids))
    return _build_plan("each corpus held out in turn", splits, duplicate_ids)


def select_test_clips(clips: Sequence[Clip]) -> list[Clip]:
    """Return the split column's test clips, or else its validation clips, or else all clips."""
    subsets = {clip: _get_subset(clip) for clip in clips}
    test_subset = "test" if "test" in subsets.values() else "validation"
    return [clip for clip in clips if subsets[clip] == test_subset] or list(clips)


def has_split_column(clips: Sequence[Clip]) -> bool:
    """Return whether any clip has a `split` value other than train."""
    return any(_get_subset(clip) != "train" for clip in clips)


def split_stratified_groups(
    clips: Sequence[Clip], part_count: int, duplicate_ids: DuplicateIds, column: str = "speaker"
) -> list[list[Clip]]:
    """Partition clips into parts with similar sizes and class distributions. Deterministic.

    Args:
        clips: The clips to partition.
        part_count: The maximum number of parts; there are fewer if there are fewer groups.
        duplicate_ids: The audio ID of each clip that has a duplicate.
        column: The column whose values must not be in two parts. Clips with no value are grouped
            by file. If that yields a single group, only duplicates are grouped.

    Raises:
        CorpusError: If there are fewer than two distinct clips.
    """
    groups = _group_clips(
        clips, lambda clip: clip.get_value(column) or duplicate_ids.get(clip, clip.path)
    )
    if len(groups) < 2:
        groups = _group_clips(clips, lambda clip: duplicate_ids.get(clip, clip))
    if len(groups) < 2:
        raise CorpusError(f"splitting requires at least 2 distinct clips, not {len(groups)}")

    groups = [groups[index] for index in np.random.default_rng(0).permutation(len(groups))]
    parts: list[list[Clip]] = [[] for _ in range(min(part_count, len(groups)))]
    part_strata: list[Counter[Hashable]] = [Counter() for _ in parts]
    # Greedily add each group, largest first, to the part with the fewest clips of its strata.
    for group in sorted(groups, key=len, reverse=True):
        group_strata = Counter((clip.corpus, clip.label) for clip in group)
        costs = [
            (sum(strata[stratum] * count for stratum, count in group_strata.items()), len(part))
            for part, strata in zip(parts, part_strata, strict=True)
        ]
        best_index = costs.index(min(costs))
        parts[best_index] += group
        part_strata[best_index].update(group_strata)
    return parts


def _get_subset(clip: Clip) -> str | None:
    return parse_subset_name(clip.get_value("split") or "train")


def _build_split(
    name: str, test: Sequence[Clip], clips: Sequence[Clip], duplicate_ids: DuplicateIds
) -> Split:
    """Divide the clips that are not in `test` into training and validation sets."""
    test_set = set(test)
    remaining = [clip for clip in clips if clip not in test_set]
    if not test or len(remaining) < 2:
        raise CorpusError(
            f"split {name!r} has too few clips: {len(remaining)} training and {len(test)} test"
        )
    # Duplicates of test clips are excluded here because `_build_plan` drops them.
    validation = _select_validation_clips(
        _drop_duplicates(remaining, test, duplicate_ids), duplicate_ids
    )
    validation_set = set(validation)
    train = [clip for clip in remaining if clip not in validation_set]
    return Split(name, train, validation, test, is_validation_from_train=True)


def _select_validation_clips(clips: Sequence[Clip], duplicate_ids: DuplicateIds) -> list[Clip]:
    """Select whole speakers if possible, and otherwise files.

    Holding out one of only two speakers, or all clips of a class, would degrade training.
    """
    speaker_parts = split_stratified_groups(clips, _VALIDATION_PART_COUNT, duplicate_ids)
    file_parts = split_stratified_groups(clips, _VALIDATION_PART_COUNT, duplicate_ids, column="")
    candidates = file_parts[::-1]
    if len(speaker_parts) > 2:
        candidates = speaker_parts[::-1] + candidates
    class_sizes = Counter(clip.label for clip in clips)
    for candidate in candidates:
        candidate_sizes = Counter(clip.label for clip in candidate)
        if all(size < class_sizes[label] for label, size in candidate_sizes.items()):
            return candidate
    return candidates[-1]


def _build_plan(
    method: str, splits: Sequence[Split], duplicate_ids: DuplicateIds, notes: Sequence[str] = ()
) -> SplitPlan:
    """Drop duplicates of held-out clips from each split, and compute the speaker overlap."""
    notes = list(notes)
    deduplicated_splits = []
    for split in splits:
        validation = _drop_duplicates(split.validation, split.test, duplicate_ids)
        train = _drop_duplicates(split.train, [*split.test, *split.validation], duplicate_ids)
        if dropped := {*split.train, *split.validation} - {*train, *validation}:
            listed_ids = ", ".join(sorted(clip.id for clip in dropped)[:_MAX_LISTED_DUPLICATES])
            notes.append(
                f"{split.name}: {len(dropped)} duplicates of held-out clips were dropped from "
                f"training ({listed_ids})"
            )
        if not (train and validation and split.test):
            raise CorpusError(
                f"split {split.name!r} has too few clips: {len(train)} training, "
                f"{len(validation)} validation and {len(split.test)} test"
            )
        deduplicated_splits.append(replace(split, train=train, validation=validation))
    # The overlap comes from the actual splits, so a method cannot overstate its independence.
    speaker_overlap = compute_speaker_overlap(
        (
            [clip.speaker for clip in (*split.train, *split.validation)],
            [clip.speaker for clip in split.test],
        )
        for split in deduplicated_splits
    )
    protocol = EvaluationProtocol((method,), speaker_overlap)
    return SplitPlan(protocol, deduplicated_splits, notes)


def _drop_duplicates(
    clips: Sequence[Clip], held_out_clips: Sequence[Clip], duplicate_ids: DuplicateIds
) -> list[Clip]:
    held_out_ids = {duplicate_ids[clip] for clip in held_out_clips if clip in duplicate_ids}
    return [clip for clip in clips if duplicate_ids.get(clip) not in held_out_ids]


def _drop_nested_columns(clips: Sequence[Clip], columns: Sequence[str]) -> list[str]:
    """Return `columns`, coarsest first, without those that are nested in a coarser one.

    For example, grouping by session also groups by speaker if each speaker has one session.
    """
    kept_columns: list[str] = []
    for column in sorted(columns, key=lambda column: _count_unique_values(clips, column)):
        value_count = _count_unique_values(clips, column)
        if all(_count_unique_values(clips, column, kept) > value_count for kept in kept_columns):
            kept_columns.append(column)
    return kept_columns


def _group_clips(clips: Sequence[Clip], get_key: Callable[[Clip], Hashable]) -> list[list[Clip]]:
    groups = defaultdict(list)
    for clip in clips:
        groups[get_key(clip)].append(clip)
    return list(groups.values())


def _count_unique_values(clips: Sequence[Clip], *columns: str) -> int:
    return len({tuple(map(clip.get_value, columns)) for clip in clips})


def _validate_group_column(clips: Sequence[Clip], column: str) -> None:
    for clip in clips:
        if not clip.get_value(column):
            raise CorpusError(f"--keep-apart: clip {clip.id} has no value in the column {column!r}")
    if _count_unique_values(clips, column) < 2:
        raise CorpusError(f"--keep-apart: the column {column!r} has only one distinct value")
