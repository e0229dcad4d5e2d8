"""Cross-validation of an adapter: folds, held-out logits and the evaluation protocol."""

from collections.abc import Sequence

import numpy as np

from intone.adaptation.examples import Examples
from intone.adaptation.ridge import fit_adapter
from intone.corpora import Clip
from intone.corpora.speaker_overlap import (
    EvaluationProtocol,
    SpeakerOverlap,
    compute_speaker_overlap,
)
from intone.corpora.splits import DuplicateIds, select_test_clips, split_stratified_groups
from intone.models.adapter import LinearAdapter
from intone.utils.arrays import Matrix

FOLD_COUNT = 5
TRAIN_ONLY_FOLD = -1  # the fold index of a clip that is never tested


def assign_folds(
    clips: Sequence[Clip], duplicate_ids: DuplicateIds
) -> tuple[np.ndarray, EvaluationProtocol]:
    """Use the split column's test rows as the only fold, or else up to FOLD_COUNT grouped folds.

    Returns:
        Each clip's fold index or TRAIN_ONLY_FOLD, and the protocol of that assignment.
    """
    test_clips = select_test_clips(clips)
    if len(test_clips) < len(clips):
        test_sets = [test_clips]
        method = "the split column's held-out rows"
    else:
        test_sets = split_stratified_groups(clips, FOLD_COUNT, duplicate_ids)
        method = f"{len(test_sets)}-fold cross-validation"
    folds_by_clip = {clip: fold for fold, test_set in enumerate(test_sets) for clip in test_set}
    folds = np.array([folds_by_clip.get(clip, TRAIN_ONLY_FOLD) for clip in clips])
    return folds, build_protocol(method, clips, folds)


def build_protocol(method: str, clips: Sequence[Clip], folds: np.ndarray) -> EvaluationProtocol:
    """Return the protocol named `method`, with the speaker overlap of the fold indices `folds`."""
    speakers = np.array([clip.speaker or None for clip in clips], object)
    overlap = compute_speaker_overlap(
        [
            (speakers[folds != fold].tolist(), speakers[folds == fold].tolist())
            for fold in _list_test_folds(folds)
        ]
    )
    paths = [clip.path for clip in clips]
    is_recording_independent = len(set(zip(paths, folds, strict=True))) == len(set(paths))
    if overlap is SpeakerOverlap.UNKNOWN and is_recording_independent:
        return EvaluationProtocol((method,), overlap, overlap_detail="recording-independent")
    return EvaluationProtocol((method,), overlap)


def compute_held_out_logits(
    identity_adapter: LinearAdapter, examples: Examples, targets: np.ndarray, folds: np.ndarray
) -> Matrix:
    """Compute each example's logits with an adapter that was fitted on the other folds.

    Args:
        identity_adapter: From `build_identity_adapter`.
        examples: The examples of all folds.
        targets: The class index of each example.
        folds: The fold index of each example.

    Returns:
        Shape (example_count, class_count); NaN in the rows of TRAIN_ONLY_FOLD.
    """
    logits = np.full((len(targets), len(identity_adapter.bias)), np.nan, np.float32)
    for fold in _list_test_folds(folds):
        is_test = folds == fold
        adapter = identity_adapter
        if not is_test.all():
            adapter = fit_adapter(identity_adapter, examples[~is_test], targets[~is_test])
        logits[is_test] = adapter(examples.logits[is_test], examples.features[is_test])
    return logits


def _list_test_folds(folds: np.ndarray) -> list[int]:
    return sorted(set(folds.tolist()) - {TRAIN_ONLY_FOLD})
