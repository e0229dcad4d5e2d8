"""Linear probes on the mean and standard deviation of the encoder output, in closed form.

A probe makes different errors from the attention head and needs fewer clips, so the average of
the two outperforms either.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from intone.corpora import Clip
from intone.nn.network import Network
from intone.training.data.frozen_encoder import EncoderCache
from intone.training.data.sampling import compute_clip_weights
from intone.training.discriminant import fit_discriminant
from intone.training.recipe import Recipe
from intone.training.ridge import LinearModel, RowReader, fit_ridge
from intone.training.tasks import Tasks
from intone.utils.arrays import Array

DEFAULT_RIDGE_STRENGTH = 1.0
DISCRIMINANT_SHRINKAGE = 2.0  # selected by leave-one-corpus-out validation
_CANDIDATE_RIDGE_STRENGTHS = (0.25, DEFAULT_RIDGE_STRENGTH, 4.0)
# A confident ridge prediction has a margin of 1; a network with label smoothing has about this.
_RIDGE_LOGIT_SCALE = 4.0
_MIN_SAMPLE_WEIGHT = 1e-12


class _Regression(NamedTuple):
    targets: Array  # (row_count, output_count)
    sample_weights: Array  # 0 for a row that has no target


class ProbeFitter:
    """Fits the linear probes of `network` on the statistics in `encoder_cache`."""

    def __init__(
        self, network: Network, tasks: Tasks, encoder_cache: EncoderCache, recipe: Recipe
    ) -> None:
        self._network = network
        self._tasks = tasks
        self._encoder_cache = encoder_cache
        self._recipe = recipe

    def select_strength(self, train: Sequence[Clip], validation: Sequence[Clip]) -> float:
        """Return the ridge strength with the lowest weighted squared error on `validation`."""
        labeled_clips = [clip for clip in train if not clip.is_pseudo_labeled]
        row_clips, read_rows = self._expand_copies(labeled_clips)
        errors = np.zeros(len(_CANDIDATE_RIDGE_STRENGTHS))
        for train_regression, (targets, weights) in zip(
            self._build_regressions(row_clips), self._build_regressions(validation), strict=True
        ):
            models = _fit_regression(read_rows, train_regression, _CANDIDATE_RIDGE_STRENGTHS)
            for clip, target, weight in zip(validation, targets, weights, strict=True):
                statistics = self._encoder_cache.get_statistics(clip, 0)
                predictions = np.array([statistics @ matrix + bias for matrix, bias in models])
                errors += weight * np.square(predictions - target).sum(axis=1)
        return _CANDIDATE_RIDGE_STRENGTHS[errors.argmin()]

    def attach_probes(self, clips: Sequence[Clip], strength: float) -> None:
        """Fit a class probe and a rating probe on `clips`, and add them to the network.

        Args:
            clips: The training clips. If any is pseudo-labeled, the class probe uses LDA.
            strength: The regularization strength of the ridge regressions.
        """
        row_clips, read_rows = self._expand_copies(clips)
        if any(clip.is_pseudo_labeled for clip in clips):
            matrix, bias = self._fit_class_discriminant(row_clips, read_rows)
            self._network.probes["logits"] = _build_linear_layer(matrix, bias)
        elif self._tasks.labels:
            regression = self._build_class_regression(row_clips)
            matrix, bias = _fit_regression(read_rows, regression, [strength])[0]
            self._network.probes["logits"] = _build_linear_layer(
                _RIDGE_LOGIT_SCALE * matrix, _RIDGE_LOGIT_SCALE * bias
            )
        if self._tasks.ratings:
            models = [
                _fit_regression(read_rows, regression, [strength])[0]
                for regression in self._build_rating_regressions(row_clips)
            ]
            matrices, biases = zip(*models, strict=True)
            self._network.probes["ratings"] = _build_linear_layer(
                np.hstack(matrices), np.hstack(biases)
            )
        self._network.to(self._network.feature_mean.device)

    def _expand_copies(self, clips: Sequence[Clip]) -> tuple[list[Clip], RowReader]:
        """Make one row for each copy of each clip; return each row's clip, and a row reader."""
        examples = list(product(clips, range(self._encoder_cache.copy_count)))

        def read_rows(row_indices: Sequence[int]) -> Array:
            return np.stack(
                [self._encoder_cache.get_statistics(*examples[index]) for index in row_indices]
            )

        return [clip for clip, _ in examples], read_rows

    def _fit_class_discriminant(
        self, row_clips: Sequence[Clip], read_rows: RowReader
    ) -> LinearModel:
        """Fit LDA on the means only: standard deviations reflect duration more than emotion."""
        width = self._network.encoder.width
        is_pseudo_labeled = np.array([clip.is_pseudo_labeled for clip in row_clips])
        weights = compute_clip_weights(row_clips, self._recipe)
        settings = self._recipe.ordinary
        if settings.covariance_weight:
            weights[is_pseudo_labeled] *= settings.covariance_weight / settings.weight
        pseudo_label = next(str(clip.label) for clip in row_clips if clip.is_pseudo_labeled)
        matrix, bias = fit_discriminant(
            lambda row_indices: read_rows(row_indices)[:, :width],
            self._tasks.build_targets(row_clips)["logits"] * weights[:, None],
            [clip.corpus for clip in row_clips],
            is_pseudo_labeled,
            self._tasks.labels.index(pseudo_label),
            DISCRIMINANT_SHRINKAGE,
        )
        return np.pad(matrix, ((0, width), (0, 0))), bias

    def _build_regressions(self, clips: Sequence[Clip]) -> list[_Regression]:
        regressions = []
        if self._tasks.labels:
            regressions.append(self._build_class_regression(clips))
        if self._tasks.ratings:
            regressions += self._build_rating_regressions(clips)
        return regressions

    def _build_class_regression(self, clips: Sequence[Clip]) -> _Regression:
        targets = self._tasks.build_targets(clips)["logits"]
        weighted_targets = targets * compute_clip_weights(clips, self._recipe)[:, None]
        if self._recipe.training.balance == "none":
            return _Regression(targets, weighted_targets.sum(axis=1))
        class_counts = weighted_targets.sum(axis=0)
        class_weights = class_counts.mean() / np.maximum(class_counts, 1)
        return _Regression(targets, weighted_targets @ class_weights)

    def _build_rating_regressions(self, clips: Sequence[Clip]) -> list[_Regression]:
        """Return one regression for each rating, because each can be missing on different clips."""
        weights = compute_clip_weights(clips, self._recipe)
        mean = self._network.rating_mean.numpy(force=True)
        std = self._network.rating_spread.numpy(force=True)
        standardized_ratings = (self._tasks.build_targets(clips)["ratings"] - mean) / std
        return [
            _Regression(np.nan_to_num(values)[:, None], np.where(np.isnan(values), 0, weights))
            for values in standardized_ratings.T
        ]


def _fit_regression(
    read_rows: RowReader, regression: _Regression, strengths: Sequence[float]
) -> list[LinearModel]:
    # If no row has a target, fitting row 0 alone gives a model that predicts the mean.
    row_indices = np.flatnonzero(regression.sample_weights).tolist() or [0]
    sample_weights = regression.sample_weights[row_indices] + _MIN_SAMPLE_WEIGHT
    return fit_ridge(
        read_rows, row_indices, regression.targets[row_indices], sample_weights, strengths
    )


def _build_linear_layer(matrix: Array, bias: Array) -> nn.Linear:
    layer = nn.Linear(len(matrix), len(bias))
    layer.load_state_dict({"weight": torch.from_numpy(matrix.T), "bias": torch.from_numpy(bias)})
    return layer
