"""Int8 weight quantization that minimizes output error on calibration activations.

It combines SmoothQuant (Xiao et al. 2023) and GPTQ (Frantar et al. 2023).
"""

from dataclasses import dataclass

import torch
from torch import Tensor

# Without VNNI, x86 accumulates each pair of uint8 × int8 products in 16 bits, which saturates
# above 255 × 128. Bounding the sum of each pair of adjacent weights by this limit makes the
# result identical on every processor.
PAIR_SUM_LIMIT = 128
_DAMPING_FRACTION = 0.02  # Of the mean activation variance.
_BLOCK_ROWS = 64


class ActivationStatistics:
    """Running statistics of the row vectors that a weight matrix multiplies."""

    def __init__(self, width: int) -> None:
        self._row_count = 0
        self._shift = torch.zeros(width)
        self._sum = torch.zeros(width).double()
        self._outer_product_sum = torch.zeros(width, width)
        self._minimum = torch.zeros(width)
        self._maximum = torch.zeros(width)

    def add_rows(self, rows: Tensor) -> None:
        """Accumulate activations of shape (row_count, width)."""
        if not self._row_count:
            # Shifting by an approximate mean avoids catastrophic cancellation in the covariance.
            self._shift = rows.mean(dim=0)
        self._row_count += len(rows)
        self._sum += rows.sum(dim=0)
        shifted = rows - self._shift
        self._outer_product_sum.addmm_(shifted.T, shifted)
        self._minimum = self._minimum.minimum(rows.amin(dim=0))
        self._maximum = self._maximum.maximum(rows.amax(dim=0))

    @property
    def mean(self) -> Tensor:
        """Shape (width,)."""
        return (self._sum / self._row_count).float()

    @property
    def max_deviation(self) -> Tensor:
        """The largest absolute deviation of each column from its mean, shape (width,)."""
        return torch.maximum(self._maximum - self.mean, self.mean - self._minimum)

    @property
    def covariance(self) -> Tensor:
        """Shape (width, width)."""
        shifted_mean = self.mean - self._shift
        return self._outer_product_sum / self._row_count - shifted_mean.outer(shifted_mean)


@dataclass(frozen=True)
class QuantizedMatrix:
    """An int8 approximation of a weight matrix, for activations `x` with a known `mean`.

    `x @ matrix ≈ ((x - mean) * input_scales) @ weights * output_scales + mean @ matrix`.

    Attributes:
        input_scales: SmoothQuant factors, shape (input_width,).
        weights: int8, shape (input_width, output_width).
        output_scales: Quantization step of each column, shape (output_width,).
    """

    input_scales: Tensor
    weights: Tensor
    output_scales: Tensor


def quantize_matrix(matrix: Tensor, activations: ActivationStatistics) -> QuantizedMatrix:
    """Quantize `matrix` to int8.

    Args:
        matrix: Shape (input_width, output_width), where input_width is even.
        activations: Statistics of the calibration inputs of `matrix`.
    """
    # Activations are quantized with one scale per tensor, so SmoothQuant (alpha = 0.5) migrates
    # part of the range of outlier columns into the weights.
    weight_rms = matrix.square().mean(dim=1).sqrt()
    input_scales = (
        _clamp_small_values(weight_rms) / _clamp_small_values(activations.max_deviation)
    ).sqrt()
    smoothed = matrix / input_scales[:, None]
    pairs = smoothed.reshape(-1, 2, smoothed.shape[1])
    pair_sums = torch.maximum(pairs.clamp(min=0).sum(dim=1), -pairs.clamp(max=0).sum(dim=1))
    output_scales = pair_sums.amax(dim=0).clamp(min=1e-12) / (PAIR_SUM_LIMIT - 2)
    covariance = activations.covariance * input_scales.outer(input_scales)
    weights = _round_with_gptq(smoothed / output_scales, covariance)
    return QuantizedMatrix(input_scales, weights, output_scales)


def _clamp_small_values(values: Tensor) -> Tensor:
    """Raise `values` to at least a tenth of their median, which bounds the smoothing factors."""
    return values.clamp(min=0.1 * float(values.median()) + 1e-8)


def _round_with_gptq(weights: Tensor, covariance: Tensor) -> Tensor:
    """Round rows in order, compensating each row's error in the later rows; mutates `weights`."""
    damping = _DAMPING_FRACTION * covariance.diagonal().mean() + 1e-8
    hessian = covariance + damping * torch.eye(len(covariance))
    inverse_hessian = torch.cholesky_inverse(torch.linalg.cholesky(hessian))
    compensation = torch.linalg.cholesky(inverse_hessian, upper=True)
    compensation /= compensation.diagonal()[:, None].clone()
    for start in range(0, len(weights), _BLOCK_ROWS):
        stop = min(start + _BLOCK_ROWS, len(weights))
        errors = torch.empty_like(weights[start:stop])
        for row in range(start, stop):
            rounded = weights[row].round().clamp(1 - PAIR_SUM_LIMIT, PAIR_SUM_LIMIT - 1)
            if row % 2:
                previous = weights[row - 1]
                rounded = rounded.clamp(-PAIR_SUM_LIMIT - previous, PAIR_SUM_LIMIT - previous)
            error = weights[row] - rounded
            errors[row - start] = error
            weights[row] = rounded
            weights[row + 1 : stop] -= compensation[row, row + 1 : stop, None] * error
        weights[stop:] -= compensation[start:stop, stop:].T @ errors
    return weights.to(torch.int8)
