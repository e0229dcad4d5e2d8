"""GMM and i-vector baselines: the baseline.npz format, and scoring in pure NumPy."""

import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from intone.errors import ModelError
from intone.models.config import BASELINE_FILE
from intone.utils.arrays import Array


def _compute_log_densities(frames: Array, weights: Array, means: Array, variances: Array) -> Array:
    """Return log(weight * density) of diagonal Gaussians, shape (frame_count, component_count)."""
    constant = np.log(weights) - 0.5 * (np.log(2 * np.pi * variances) + means**2 / variances).sum(1)
    return constant + frames @ (means / variances).T - 0.5 * frames**2 @ (1 / variances).T


def _logsumexp(values: Array) -> Array:
    row_max = values.max(axis=1, keepdims=True)
    return row_max + np.log(np.exp(values - row_max).sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class ClassMixtures:
    """One diagonal-covariance GMM per class."""

    weights: Array  # (class_count, component_count)
    means: Array  # (class_count, component_count, band_count)
    variances: Array  # same shape as means

    def score(self, frames: Array) -> dict[str, Array]:
        """Return each class's mean log-likelihood of `frames`, as "logits" and as "embedding"."""
        log_likelihoods = [
            _logsumexp(_compute_log_densities(frames, weights, means, variances)).mean()
            for weights, means, variances in zip(
                self.weights, self.means, self.variances, strict=True
            )
        ]
        logits = np.array(log_likelihoods, np.float32)
        return {"logits": logits, "embedding": logits}


@dataclass(frozen=True)
class UniversalBackgroundModel:
    """A diagonal-covariance GMM of the frames of all classes."""

    weights: Array  # (component_count,)
    means: Array  # (component_count, band_count)
    variances: Array  # same shape as means

    def compute_statistics(self, frames: Array) -> tuple[Array, Array]:
        """Compute the Baum-Welch statistics of `frames`, of shape (frame_count, band_count).

        Returns:
            The zeroth-order statistics, shape (component_count,), and the centered first-order
            statistics divided by the standard deviations, shape (component_count, band_count).
        """
        log_densities = _compute_log_densities(frames, self.weights, self.means, self.variances)
        responsibilities = np.exp(log_densities - _logsumexp(log_densities))
        zeroth_order = responsibilities.sum(axis=0)
        first_order = responsibilities.T @ frames - zeroth_order[:, None] * self.means
        return zeroth_order, first_order / np.sqrt(self.variances)


def compute_component_products(subspace: Array) -> Array:
    """Return TᵀT for each component's block T of `subspace`, shape (component_count, rank²)."""
    return (subspace.transpose(0, 2, 1) @ subspace).reshape(len(subspace), -1)


def compute_ivector_posteriors(
    zeroth_order: Array, first_order: Array, subspace: Array, products: Array
) -> tuple[Array, Array]:
    """Compute the i-vector posteriors of a batch of clips.

    Args:
        zeroth_order: Shape (clip_count, component_count).
        first_order: Shape (clip_count, component_count, band_count).
        subspace: Total-variability matrix, shape (component_count, band_count, rank).
        products: The result of `compute_component_products(subspace)`.

    Returns:
        The means, shape (clip_count, rank), and covariances, shape (clip_count, rank, rank).
    """
    rank = subspace.shape[2]
    prior_precision = np.eye(rank, dtype=subspace.dtype)
    covariances = np.linalg.inv((zeroth_order @ products).reshape(-1, rank, rank) + prior_precision)
    projected = first_order.reshape(len(first_order), -1) @ subspace.reshape(-1, rank)
    return (covariances @ projected[:, :, None])[:, :, 0], covariances


def normalize_ivectors(ivectors: Array, center: Array, whitening: Array) -> Array:
    """Center, whiten and length-normalize `ivectors` along the last axis."""
    whitened = (ivectors - center) @ whitening
    return whitened / np.maximum(np.linalg.norm(whitened, axis=-1, keepdims=True), 1e-9)


@dataclass(frozen=True)
class IvectorModel(UniversalBackgroundModel):
    """An i-vector classifier. Cosine and PLDA scores are both quadratic forms in the i-vector."""

    subspace: Array  # total-variability matrix, (component_count, band_count, rank)
    center: Array  # (rank,)
    whitening: Array  # (rank, rank)
    quadratic: Array  # (class_count, rank, rank); zero for cosine scoring
    linear: Array  # (class_count, rank)
    constant: Array  # (class_count,)

    @cached_property
    def _component_products(self) -> Array:
        return compute_component_products(self.subspace)

    def score(self, frames: Array) -> dict[str, Array]:
        """Return the class "logits" of `frames`, and their normalized i-vector as "embedding"."""
        zeroth_order, first_order = self.compute_statistics(frames)
        posterior_means, _ = compute_ivector_posteriors(
            zeroth_order[None], first_order[None], self.subspace, self._component_products
        )
        ivector = normalize_ivectors(posterior_means[0], self.center, self.whitening)
        logits = (self.quadratic @ ivector + self.linear) @ ivector + self.constant
        return {"logits": logits.astype(np.float32), "embedding": ivector.astype(np.float32)}


Baseline = ClassMixtures | IvectorModel
# Keyed by ModelConfig.scorer.
BASELINE_TYPES: dict[str, type[Baseline]] = {
    "gmm": ClassMixtures,
    "ivector-cosine": IvectorModel,
    "ivector-plda": IvectorModel,
}

# Maps each key of baseline.npz to its field. A field may be renamed, a key may not.
_GMM_FIELDS_BY_KEY = {"weights": "weights", "means": "means", "variances": "variances"}
_FIELDS_BY_KEY: dict[type[Baseline], dict[str, str]] = {
    ClassMixtures: _GMM_FIELDS_BY_KEY,
    IvectorModel: {
        **_GMM_FIELDS_BY_KEY,
        "subspace": "subspace",
        "centre": "center",
        "whitening": "whitening",
        "quadratic": "quadratic",
        "linear": "linear",
        "constant": "constant",
    },
}


def write_baseline(baseline: Baseline, directory: Path) -> None:
    """Write `baseline` to baseline.npz in `directory`."""
    arrays = {key: getattr(baseline, name) for key, name in _FIELDS_BY_KEY[type(baseline)].items()}
    np.savez_compressed(directory / BASELINE_FILE, allow_pickle=False, **arrays)


def read_baseline(directory: Path, scorer: str) -> Baseline:
    """Read baseline.npz in `directory`.

    Args:
        directory: The model directory.
        scorer: A key of BASELINE_TYPES.

    Raises:
        ModelError: If the file is missing or corrupt, or its keys do not match `scorer`.
    """
    path = directory / BASELINE_FILE
    baseline_type = BASELINE_TYPES[scorer]
    fields_by_key = _FIELDS_BY_KEY[baseline_type]
    try:
        with np.load(path) as arrays:
            return baseline_type(**{fields_by_key[key]: array for key, array in arrays.items()})
    except (OSError, ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise ModelError(f"{path} is missing or is not a valid {scorer} model") from error
