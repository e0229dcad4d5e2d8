import numpy as np
import pytest

from intone.training.discriminant import fit_discriminant
from intone.training.ridge import fit_ridge


def test_fit_discriminant_ignores_a_corpus_confounder_that_misleads_ridge():
    """Column 0 measures emotion, and column 1 a microphone that only unlabeled speech has."""
    rng = np.random.default_rng(0)
    class_indices = np.repeat([1, 0, 0], 2000)
    is_unlabeled = np.repeat([False, False, True], 2000)
    means = np.stack([2 * class_indices, 8 * is_unlabeled], axis=1)
    inputs = rng.normal(0, 1, (6000, 2)) + means
    targets = np.eye(2)[class_indices]
    corpus_names = np.where(is_unlabeled, "calls", "acted")

    def read_rows(row_indices):
        return inputs[row_indices]

    matrix, bias = fit_discriminant(read_rows, targets, corpus_names, is_unlabeled, 0, 0.01)
    ridge_matrix, ridge_bias = fit_ridge(read_rows, range(6000), targets, np.ones(6000), [0.01])[0]
    # One emotional and one neutral clip, both with the microphone of the unlabeled speech.
    test_inputs = np.array([[2.0, 8], [0, 8]])
    assert (test_inputs @ matrix + bias).argmax(axis=1).tolist() == [1, 0]
    assert (test_inputs @ ridge_matrix + ridge_bias).argmax(axis=1).tolist() == [0, 0]
    assert matrix[:, 1] == pytest.approx([2, 0], abs=0.15)  # the true log-likelihood ratio
