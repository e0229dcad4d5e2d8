"""Array type aliases and NumPy functions that the base install cannot take from SciPy."""

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]
Array = NDArray[np.floating]  # any floating-point precision


def softmax(logits: Matrix) -> Matrix:
    """Return the numerically stable softmax over the last axis, which may have length 0."""
    exponentials = np.exp(logits - logits.max(axis=-1, keepdims=True, initial=-np.inf))
    exponentials /= exponentials.sum(axis=-1, keepdims=True)
    return exponentials
