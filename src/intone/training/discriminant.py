"""Linear discriminant analysis (LDA) that removes the corpus as a confounder.

Unlabeled speech is all pseudo-labeled neutral, and differs from acted corpora in microphones,
vocabulary and speaking style. A regression on the pooled data learns that domain as neutral, and
then misses the emotion of any non-actor. Here, class differences are estimated only within each
corpus. Unlabeled speech contributes to the neutral mean and to the within-class covariance.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from intone.training.ridge import (
    MIN_VARIANCE,
    LinearModel,
    RowReader,
    accumulate_gram,
    iterate_row_blocks,
)
from intone.utils.arrays import Array

# The neutral mean is interpolated from that of the labeled corpora (0) to unlabeled speech (1).
_UNLABELED_NEUTRAL_WEIGHT = 0.5
# Rows are centered on the mean of about this many, to limit float32 rounding in the Gram matrix.
_ORIGIN_ROW_COUNT = 64


def fit_discriminant(
    read_rows: RowReader,
    weighted_targets: Array,
    corpus_names: Sequence[str],
    is_pseudo_labeled: NDArray[np.bool_],
    neutral_index: int,
    shrinkage: float,
) -> LinearModel:
    """Fit an LDA classifier in which each corpus has its own additive offset.

    Args:
        read_rows: Reads the input rows.
        weighted_targets: Class probabilities times the row weight, (row_count, class_count).
        corpus_names: The corpus of each row.
        is_pseudo_labeled: True for the rows of unlabeled speech.
        neutral_index: The class of the unlabeled speech, and the reference for class effects.
        shrinkage: Added to the variance of standardized columns.

    Returns:
        A model that maps unstandardized rows to log-likelihood ratios against neutral.
    """
    row_count, class_count = weighted_targets.shape
    unique_names, corpus_indices = np.unique(corpus_names, return_inverse=True)
    corpus_count = len(unique_names)
    weighted_targets = weighted_targets / weighted_targets.sum()
    origin = read_rows(range(0, row_count, max(1, row_count // _ORIGIN_ROW_COUNT))).mean(axis=0)
    cell_sums, gram = _accumulate_statistics(read_rows, origin, weighted_targets, corpus_indices)
    cell_weights = np.concatenate(
        [weighted_targets[corpus_indices == index].sum(axis=0) for index in range(corpus_count)]
    )

    # Each (corpus, class) cell mean is modeled as the corpus's neutral mean plus a class effect.
    corpus_indicators = np.eye(corpus_count).repeat(class_count, axis=0)
    class_indicators = np.tile(np.diag(np.arange(class_count) != neutral_index), (corpus_count, 1))
    design = np.hstack([corpus_indicators, class_indicators])
    cross_products = design.T @ cell_sums
    parameters = np.linalg.pinv(design.T @ (design * cell_weights[:, None])) @ cross_products
    corpus_neutral_means = parameters[:corpus_count]
    class_effects = parameters[corpus_count:]

    variances = np.maximum(gram.diagonal() - cell_sums.sum(axis=0) ** 2, MIN_VARIANCE)
    covariance = gram - parameters.T @ cross_products  # only the upper triangle is valid, and read
    covariance[np.diag_indices_from(covariance)] += shrinkage * variances
    factorization = linalg.cho_factor(covariance, check_finite=False)
    coefficients = linalg.cho_solve(factorization, class_effects.T)

    is_unlabeled_corpus = np.isin(np.arange(corpus_count), corpus_indices[is_pseudo_labeled])
    neutral_mean = corpus_neutral_means[~is_unlabeled_corpus].mean(axis=0)
    if is_unlabeled_corpus.any():
        unlabeled_mean = corpus_neutral_means[is_unlabeled_corpus].mean(axis=0)
        neutral_mean += _UNLABELED_NEUTRAL_WEIGHT * (unlabeled_mean - neutral_mean)
    squared_distances = (class_effects.T * coefficients).sum(axis=0)
    return coefficients, -(origin + neutral_mean) @ coefficients - squared_distances / 2


def _accumulate_statistics(
    read_rows: RowReader, origin: Array, weighted_targets: Array, corpus_indices: NDArray[np.intp]
) -> tuple[Array, Array]:
    """Return the weighted sums and Gram matrix of the rows, centered on `origin`.

    The sums have one row for each (corpus, class) cell. The Gram matrix is upper triangular.
    """
    row_count, class_count = weighted_targets.shape
    width = len(origin)
    row_weights = weighted_targets.sum(axis=1)
    cell_sums: Array = np.zeros((corpus_indices.max() + 1, class_count, width))
    gram: Array = np.zeros((width, width), np.float32, order="F")
    for block_slice, block in iterate_row_blocks(read_rows, range(row_count)):
        block -= origin
        for corpus_index in np.unique(corpus_indices[block_slice]):
            is_in_corpus = corpus_indices[block_slice] == corpus_index
            corpus_targets = weighted_targets[block_slice] * is_in_corpus[:, None]
            cell_sums[corpus_index] += corpus_targets.T @ block
        scaled_block = (block * np.sqrt(row_weights[block_slice, None])).astype(np.float32)
        gram = accumulate_gram(gram, scaled_block)
    return cell_sums.reshape(-1, width), gram
