"""Metrics on plain label arrays, for benchmarks that need no confidence intervals."""

import numpy as np
from numpy.typing import ArrayLike


def compute_ua(targets: ArrayLike, predictions: ArrayLike) -> float:
    """Return the unweighted accuracy: the mean recall of the classes that occur in `targets`."""
    targets = np.asarray(targets)
    is_correct = np.asarray(predictions) == targets
    return float(np.mean([is_correct[targets == label].mean() for label in np.unique(targets)]))
