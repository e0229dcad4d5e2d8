"""Out-of-core ridge regression: rows are read in blocks, so memory depends only on their width."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy import linalg

from intone.utils.arrays import Array

RowReader = Callable[[Sequence[int]], Array]  # maps row indices to a (row_count, width) array
LinearModel = tuple[Array, Array]  # (width, output_count) coefficients, and the bias

MIN_VARIANCE = 1e-8
_BLOCK_ROW_COUNT = 512


def fit_ridge(
    read_rows: RowReader,
    row_indices: Sequence[int],
    targets: Array,
    sample_weights: Array,
    strengths: Sequence[float],
) -> list[LinearModel]:
    """Fit a weighted ridge regression for each regularization strength.

    Args:
        read_rows: Reads the input rows.
        row_indices: The rows to fit.
        targets: Shape (len(row_indices), output_count).
        sample_weights: Shape (len(row_indices),).
        strengths: The L2 penalty on standardized columns is a strength times the row width.

    Returns:
        One model for each strength, which applies to unstandardized rows.
    """
    row_count = len(row_indices)
    weights = (sample_weights / sample_weights.mean())[:, None]
    mean, std = _compute_weighted_moments(read_rows, row_indices, weights)
    width = len(mean)
    target_mean = (weights * targets).mean(axis=0)
    scaled_targets = ((targets - target_mean) * np.sqrt(weights)).astype(np.float32)
    scaled_blocks = (
        (block_slice, ((block - mean) / std * np.sqrt(weights[block_slice])).astype(np.float32))
        for block_slice, block in iterate_row_blocks(read_rows, row_indices)
    )
    penalties = [strength * width for strength in strengths]

    solutions: list[Array]
    if row_count < width:  # the dual problem is the smaller system
        inputs = np.empty((row_count, width), np.float32)
        for block_slice, block in scaled_blocks:
            inputs[block_slice] = block
        dual_solutions = _solve_regularized(inputs @ inputs.T, scaled_targets, penalties)
        solutions = [inputs.T @ dual_solution for dual_solution in dual_solutions]
    else:
        gram = np.zeros((width, width), np.float32, order="F")
        cross_products = np.zeros((width, targets.shape[1]))
        for block_slice, block in scaled_blocks:
            gram = accumulate_gram(gram, block)
            cross_products += block.T @ scaled_targets[block_slice]
        solutions = _solve_regularized(gram, cross_products.astype(np.float32), penalties)

    coefficient_matrices = [solution / std[:, None] for solution in solutions]
    return [(matrix, target_mean - mean @ matrix) for matrix in coefficient_matrices]


def iterate_row_blocks(
    read_rows: RowReader, row_indices: Sequence[int]
) -> Iterator[tuple[slice, Array]]:
    """Yield each block's slice of `row_indices`, and a float64 copy of its rows."""
    for start in range(0, len(row_indices), _BLOCK_ROW_COUNT):
        block_slice = slice(start, start + _BLOCK_ROW_COUNT)
        yield block_slice, read_rows(row_indices[block_slice]).astype(float)


def accumulate_gram(gram: Array, block: Array) -> Array:
    """Add `block.T @ block` to the upper triangle of the Fortran-ordered float32 `gram`."""
    return linalg.blas.ssyrk(1.0, block.T, beta=1.0, c=gram, overwrite_c=True)


def _compute_weighted_moments(
    read_rows: RowReader, row_indices: Sequence[int], weights: Array
) -> tuple[Array, Array]:
    """Return each column's mean and standard deviation; `weights` is a column with mean 1."""
    sums: Array = np.zeros(1)
    squared_sums: Array = np.zeros(1)
    for block_slice, block in iterate_row_blocks(read_rows, row_indices):
        sums = sums + (weights[block_slice] * block).sum(axis=0)
        squared_sums = squared_sums + (weights[block_slice] * block**2).sum(axis=0)
    mean = sums / len(row_indices)
    variance = squared_sums / len(row_indices) - mean**2
    return mean, np.sqrt(np.maximum(variance, MIN_VARIANCE))


def _solve_regularized(
    gram: Array, right_hand_side: Array, penalties: Sequence[float]
) -> list[Array]:
    """Solve for each penalty. Reads the upper triangle of `gram`, and overwrites its diagonal."""
    diagonal = gram.diagonal().copy()
    solutions = []
    for penalty in penalties:
        np.fill_diagonal(gram, diagonal + penalty)
        factorization = linalg.cho_factor(gram, check_finite=False)
        solutions.append(linalg.cho_solve(factorization, right_hand_side))
    return solutions
