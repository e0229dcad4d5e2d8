"""Active learning: selecting the next segment to label."""

from collections.abc import Mapping

import numpy as np

from intone.labels import normalize_label
from intone.utils.arrays import Matrix

# The label table's column for the sampling strategy, and its values. Only random samples give an
# unbiased score and unbiased class priors.
SAMPLING_COLUMN = "drawn"
RANDOM_SAMPLING = "random"
MARGIN_SAMPLING = "chosen"
_RANDOM_QUERY_INTERVAL = 3


def select_by_margin(
    logits: Matrix, unlabeled_indices: np.ndarray, query_count: int
) -> tuple[int, str]:
    """Select the segment with the smallest margin between its top two logits.

    One query in _RANDOM_QUERY_INTERVAL is a uniform sample instead.

    Args:
        logits: Shape (segment_count, class_count).
        unlabeled_indices: The rows of `logits` that have not been queried.
        query_count: The number of queries so far; also the random seed.

    Returns:
        The row index, and RANDOM_SAMPLING or MARGIN_SAMPLING.
    """
    if query_count % _RANDOM_QUERY_INTERVAL == 0:
        rng = np.random.default_rng(query_count)
        return int(rng.choice(unlabeled_indices)), RANDOM_SAMPLING
    sorted_logits = np.sort(logits[unlabeled_indices], axis=1)
    margins = sorted_logits[:, -1] - sorted_logits[:, -2]
    return int(unlabeled_indices[margins.argmin()]), MARGIN_SAMPLING


def is_random_sample(row: Mapping[str, str]) -> bool:
    """Return whether a table row may be scored: margin sampling would bias the score downward."""
    return normalize_label(row.get(SAMPLING_COLUMN, RANDOM_SAMPLING)) != MARGIN_SAMPLING
