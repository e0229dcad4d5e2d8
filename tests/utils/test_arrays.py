"""Array helpers."""

import numpy as np

from intone.utils.arrays import softmax


def test_softmax_does_not_overflow_for_large_logits():
    logits = np.array([[0, np.log(3)], [1000, 1000]], np.float32)
    np.testing.assert_allclose(softmax(logits), [[0.25, 0.75], [0.5, 0.5]], rtol=1e-6)


def test_softmax_accepts_zero_classes():
    assert softmax(np.zeros((3, 0), np.float32)).shape == (3, 0)
