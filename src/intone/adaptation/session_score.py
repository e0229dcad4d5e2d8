"""The held-out score that the labeling page shows after each answer."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from intone.adaptation.cross_validation import FOLD_COUNT, build_protocol, compute_held_out_logits
from intone.adaptation.examples import Examples
from intone.adaptation.ridge import build_identity_adapter, compute_parent_scores
from intone.corpora import Clip
from intone.evaluation import metrics
from intone.models import ModelConfig
from intone.utils.arrays import Matrix

_MIN_SCORED_SEGMENTS = 5


def compute_session_score(
    parent: ModelConfig,
    labels: Sequence[str],
    clips: Sequence[Clip],
    examples: Examples,
    targets: np.ndarray,
    is_random: np.ndarray,
) -> dict[str, Any] | None:
    """Cross-validate an adapter, and score the random samples before and after adaptation.

    Args:
        parent: Configuration of the model that produced `examples`.
        labels: The classes on offer.
        clips: The labeled segments.
        examples: One row for each of `clips`.
        targets: The index in `labels` of each clip's class.
        is_random: Whether each clip was sampled at random.

    Returns:
        The number of scored "clips", their "classes", the "protocol", and the metrics "before" and
        "after". None if the random samples are too few or have one class, for which a constant
        prediction has a UA of 100%.
    """
    tested_targets = np.unique(targets[is_random])
    if is_random.sum() < _MIN_SCORED_SEGMENTS or len(tested_targets) < 2:
        return None
    # Folds are grouped by speaker, else by recording, else not at all.
    groups = metrics.factorize([clip.speaker or clip.path for clip in clips])
    if not groups.any():
        groups = np.arange(len(clips))
    folds = groups % FOLD_COUNT

    def compute_metrics(class_scores: Matrix) -> dict[str, float]:
        # Flat indices into the confusion matrix, which has an extra column for no prediction.
        cell_indices = targets * (len(labels) + 1) + class_scores.argmax(axis=1)
        confusion = metrics.compute_confusion_matrix(cell_indices[is_random], len(labels))
        return metrics.compute_overall_scores(confusion)

    identity_adapter = build_identity_adapter(parent, labels, examples.features.shape[1])
    return {
        "clips": int(is_random.sum()),
        "classes": [labels[target] for target in tested_targets],
        "protocol": build_protocol("cross-validation", clips, folds).to_text(),
        "before": compute_metrics(compute_parent_scores(parent, labels, examples)),
        "after": compute_metrics(
            compute_held_out_logits(identity_adapter, examples, targets, folds)
        ),
    }
