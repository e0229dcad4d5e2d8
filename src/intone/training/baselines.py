"""Fitting the classical baselines: one GMM per class, and i-vectors with cosine or PLDA scoring."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import batched, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from intone.corpora import Clip
from intone.errors import CorpusError
from intone.models.baselines import (
    Baseline,
    ClassMixtures,
    IvectorModel,
    UniversalBackgroundModel,
    compute_component_products,
    compute_ivector_posteriors,
    normalize_ivectors,
    write_baseline,
)
from intone.models.scorers import Outputs
from intone.training.data.features import ClipInputs
from intone.training.learner import FitJob, History
from intone.training.recipe import Recipe
from intone.training.tasks import Tasks
from intone.utils.arrays import Array
from intone.utils.progress import show_progress

# Zeroth-order (clips, components) and centered first-order (clips, components, bands) statistics.
BaumWelchStatistics = tuple[Array, Array]
_Examples = Sequence[tuple[Clip, int]]  # pairs of clip and copy index

_MIN_FRAMES_PER_COMPONENT = 20
_MAX_GMM_ITERATIONS = 25
_ABSENT_CLASS_LOGIT = -1e6
_STATISTICS_BATCH_SIZE = 256  # bounds the memory for Baum-Welch statistics
_COVARIANCE_SHRINKAGE = 0.01  # the fraction of the mean variance that is added to the diagonal


class QuadraticScorer(NamedTuple):
    """Scores a vector x as `x @ quadratic[k] @ x + linear[k] @ x + constant[k]` for class k."""

    quadratic: Array
    linear: Array
    constant: Array


@dataclass
class FittedBaseline:
    """The `FittedModel` of a classical baseline.

    Attributes:
        model: Scores only the classes that had training clips.
        inputs: Loads the features of clips.
        has_training_clips: For each class label, whether `model` scores it.
    """

    model: Baseline
    inputs: ClipInputs
    has_training_clips: dict[str, bool]
    history: History = field(default_factory=list)
    hyperparameters: dict[str, float] = field(default_factory=dict)

    def score_clips(self, clips: Sequence[Clip], *, truncate: bool = False) -> Outputs:
        """Return the logits of `clips`. Baselines score whole clips, and ignore `truncate`."""
        is_trained_class = list(self.has_training_clips.values())
        logits = np.full((len(clips), len(is_trained_class)), _ABSENT_CLASS_LOGIT, np.float32)
        for row, clip in zip(logits, clips, strict=True):
            row[is_trained_class] = self.model.score(self.inputs.load_features(clip))["logits"]
        return {"logits": logits}

    def save(self, directory: Path) -> None:
        """Write the model parameters to `directory`.

        Raises:
            CorpusError: If a class had no training clips.
        """
        for label, has_clips in self.has_training_clips.items():
            if not has_clips:
                raise CorpusError(
                    f"no training clip has the label {label!r}; drop the class with --label-map"
                )
        write_baseline(self.model, directory)


class BaselineLearner:
    """The `Learner` for the GMM and i-vector systems.

    Args:
        recipe: Provides the system and the [baseline] settings.
        tasks: Provides the class labels.
        trim: Whether to reduce each clip to its speech.
    """

    features = "mfcc"

    def __init__(self, recipe: Recipe, tasks: Tasks, *, trim: bool) -> None:
        self.scorer: str = recipe.system
        self._settings = recipe.baseline
        self._labels = tasks.labels
        self.inputs = ClipInputs(self.features, recipe, trim=trim)
        self.content_digest = self.inputs.content_digest

    def prepare_clips(self, clips: Sequence[Clip]) -> None:
        """Cache the features of `clips`."""
        for clip in show_progress(clips, "Computing features"):
            self.inputs.load_features(clip)

    def fit(self, job: FitJob) -> FittedBaseline:
        """Fit the baseline on the labeled clips of `job.train`."""
        # Validation clips are excluded, as for a network with early stopping, to compare fairly.
        clips = [clip for clip in job.train if clip.label in self._labels]
        training_labels = {clip.label for clip in clips}
        has_training_clips = {label: label in training_labels for label in self._labels}
        examples = list(product(clips, range(self.inputs.copy_count)))
        fit_model = self._fit_class_mixtures if self.scorer == "gmm" else self._fit_ivector_model
        model = fit_model(examples, np.random.default_rng(job.seed), job.title)
        return FittedBaseline(model, self.inputs, has_training_clips)

    def _fit_class_mixtures(self, examples: _Examples, rng: Generator, title: str) -> Baseline:
        labels = sorted({str(clip.label) for clip, _ in examples})
        max_class_frames = self._settings.max_frames // len(labels)
        frames_by_class = []
        for label in labels:
            class_examples = [(clip, index) for clip, index in examples if clip.label == label]
            frames_by_class.append(self._sample_frames(class_examples, max_class_frames, rng))
        component_count = self._choose_component_count(min(map(len, frames_by_class)))
        mixtures = [
            fit_mixture(frames, component_count, rng)
            for frames in show_progress(frames_by_class, title)
        ]
        return ClassMixtures(
            np.stack([mixture.weights for mixture in mixtures]),
            np.stack([mixture.means for mixture in mixtures]),
            np.stack([mixture.variances for mixture in mixtures]),
        )

    def _fit_ivector_model(self, examples: _Examples, rng: Generator, title: str) -> Baseline:
        frames = self._sample_frames(examples, self._settings.max_frames, rng)
        ubm = fit_mixture(frames, self._choose_component_count(len(frames)), rng)

        def iterate_statistics() -> Iterator[BaumWelchStatistics]:
            for batch in batched(examples, _STATISTICS_BATCH_SIZE, strict=False):
                statistics = [
                    ubm.compute_statistics(self.inputs.load_features(clip, copy_index))
                    for clip, copy_index in batch
                ]
                counts, offsets = zip(*statistics, strict=True)
                yield np.stack(counts), np.stack(offsets)

        rank = max(1, min(self._settings.rank, len(examples) // 2))
        iterations = show_progress(range(self._settings.iterations), title)
        subspace = fit_subspace(iterate_statistics, (*ubm.means.shape, rank), iterations, rng)
        products = compute_component_products(subspace)
        ivectors = np.concatenate(
            [
                compute_ivector_posteriors(counts, offsets, subspace, products)[0]
                for counts, offsets in iterate_statistics()
            ]
        )

        mean = ivectors.mean(axis=0)
        eigenvalues, eigenvectors = np.linalg.eigh(_estimate_covariance(ivectors - mean))
        whitening = eigenvectors / np.sqrt(eigenvalues)
        _, class_indices = np.unique([str(clip.label) for clip, _ in examples], return_inverse=True)
        fit_scorer = fit_plda if self.scorer == "ivector-plda" else fit_cosine
        scorer = fit_scorer(normalize_ivectors(ivectors, mean, whitening), class_indices)
        return IvectorModel(
            ubm.weights,
            ubm.means,
            ubm.variances,
            subspace,
            mean,
            whitening,
            scorer.quadratic,
            scorer.linear,
            scorer.constant,
        )

    def _choose_component_count(self, frame_count: int) -> int:
        return max(1, min(self._settings.components, frame_count // _MIN_FRAMES_PER_COMPONENT))

    def _sample_frames(self, examples: _Examples, max_frames: int, rng: Generator) -> Array:
        """Sample about `max_frames` frames, with the same limit for each example."""
        frames_per_example = max(2, max_frames // len(examples))
        samples = []
        for clip, copy_index in examples:
            shuffled_frames = rng.permutation(self.inputs.load_features(clip, copy_index))
            samples.append(shuffled_frames[:frames_per_example].copy())  # a view would keep all
        return np.concatenate(samples)


def fit_mixture(frames: Array, component_count: int, rng: Generator) -> UniversalBackgroundModel:
    """Fit a diagonal-covariance GMM to the (frame_count, band_count) `frames`."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    mixture = GaussianMixture(
        component_count,
        covariance_type="diag",
        reg_covar=1e-3,
        max_iter=_MAX_GMM_ITERATIONS,
        init_params="k-means++",
        random_state=int(rng.integers(2**31)),
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the iteration limit is deliberate
        mixture.fit(frames.astype(float))
    return UniversalBackgroundModel(
        mixture.weights_.astype(np.float32),
        mixture.means_.astype(np.float32),
        mixture.covariances_.astype(np.float32),
    )


def fit_subspace(
    iterate_statistics: Callable[[], Iterable[BaumWelchStatistics]],
    shape: tuple[int, ...],
    iterations: Iterable[int],
    rng: Generator,
) -> Array:
    """Estimate the total-variability matrix by EM (Dehak et al. 2011).

    Args:
        iterate_statistics: Returns batches of statistics; called once for each iteration.
        shape: The shape of the result: (component_count, band_count, rank).
        iterations: Yields one item for each EM iteration.
        rng: Initializes the matrix.
    """
    component_count, band_count, rank = shape
    subspace: Array = 0.1 * rng.standard_normal(shape, np.float32)
    for _ in iterations:
        products = compute_component_products(subspace)
        weighted_moments = np.zeros((component_count, rank * rank))
        cross_products = np.zeros((component_count * band_count, rank))
        moment_sum = np.zeros((rank, rank))
        clip_count = 0
        for counts, offsets in iterate_statistics():
            means, covariances = compute_ivector_posteriors(counts, offsets, subspace, products)
            second_moments = covariances + means[:, :, None] * means[:, None, :]
            weighted_moments += counts.T @ second_moments.reshape(len(means), -1)
            cross_products += offsets.reshape(len(means), -1).T @ means
            moment_sum += second_moments.sum(axis=0)
            clip_count += len(means)
        normal_matrices = weighted_moments.reshape(-1, rank, rank) + 1e-6 * np.eye(rank)
        right_hand_sides = cross_products.reshape(shape).transpose(0, 2, 1)
        solution = np.linalg.solve(normal_matrices, right_hand_sides).transpose(0, 2, 1)
        # The minimum-divergence step restores the standard normal prior, and speeds up convergence.
        subspace = (solution @ np.linalg.cholesky(moment_sum / clip_count)).astype(np.float32)
    return subspace


def fit_cosine(vectors: Array, class_indices: np.ndarray) -> QuadraticScorer:
    """Score unit-length `vectors` by their cosine similarity to each class mean."""
    means = _compute_class_means(vectors, class_indices)
    class_count, rank = means.shape
    directions = means / np.maximum(np.linalg.norm(means, axis=1, keepdims=True), 1e-9)
    return QuadraticScorer(
        quadratic=np.zeros((class_count, rank, rank), np.float32),
        linear=directions,
        constant=np.zeros(class_count, np.float32),
    )


def fit_plda(vectors: Array, class_indices: np.ndarray) -> QuadraticScorer:
    """Fit two-covariance PLDA, which scores each class's log posterior predictive density."""
    means = _compute_class_means(vectors, class_indices)
    global_mean = means.mean(axis=0)
    within_covariance = _estimate_covariance(vectors - means[class_indices])
    # Without shrinkage, the rank of this matrix would be at most class_count - 1.
    between_covariance = _estimate_covariance(means - global_mean)
    quadratic_terms = []
    linear_terms = []
    constant_terms = []
    for class_mean, vector_count in zip(means, np.bincount(class_indices), strict=True):
        mean_covariance = between_covariance + within_covariance / vector_count
        gain = between_covariance @ np.linalg.inv(mean_covariance)
        posterior_mean = global_mean + gain @ (class_mean - global_mean)
        covariance = within_covariance + between_covariance - gain @ between_covariance
        precision = np.linalg.inv(covariance)
        _, log_determinant = np.linalg.slogdet(covariance)
        quadratic_terms.append(-0.5 * precision)
        linear_terms.append(precision @ posterior_mean)
        constant_terms.append(
            -0.5 * (posterior_mean @ precision @ posterior_mean + log_determinant)
        )
    return QuadraticScorer(
        quadratic=np.array(quadratic_terms, np.float32),
        linear=np.array(linear_terms, np.float32),
        constant=np.array(constant_terms, np.float32),
    )


def _compute_class_means(vectors: Array, class_indices: np.ndarray) -> Array:
    class_count = class_indices.max() + 1
    return np.stack([vectors[class_indices == index].mean(axis=0) for index in range(class_count)])


def _estimate_covariance(centered_vectors: Array) -> Array:
    """Return the sample covariance, with shrinkage added to its diagonal."""
    covariance = centered_vectors.T.astype(float) @ centered_vectors / len(centered_vectors)
    diagonal_loading = _COVARIANCE_SHRINKAGE * covariance.diagonal().mean() + 1e-9
    return covariance + diagonal_loading * np.eye(len(covariance))
