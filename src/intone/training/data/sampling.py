"""Sampling training batches. A batch depends only on the seed and step, so runs resume exactly."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import Dataset

from intone.corpora import Clip
from intone.evaluation.references import ReferencePool
from intone.training.data.collation import BatchCollator, EncoderOutputCollator, FeatureCollator
from intone.training.device import get_accelerator
from intone.training.recipe import Recipe
from intone.training.tasks import Tasks
from intone.utils.arrays import Matrix

# The clips of this many consecutive batches are sorted by length, to reduce padding.
_BATCHES_PER_BUCKET = 8
# The pseudo-count of a class that a corpus lacks, relative to its mean class count.
_ABSENT_CLASS_COUNT_RATIO = 0.05
_MIN_EXAMPLES_PER_PROCESS = 2  # required by batch normalization


def compute_clip_weights(clips: Sequence[Clip], recipe: Recipe) -> np.ndarray:
    """Return the sampling weight of each clip.

    The labeled clips have a mean weight of 1. The total weight of the pseudo-labeled clips is
    `ordinary.weight` times that of the labeled clips.
    """
    is_pseudo_labeled = np.array([clip.is_pseudo_labeled for clip in clips])
    is_labeled = ~is_pseudo_labeled
    corpus_sizes = Counter(clip.corpus for clip in clips)
    # A small corpus adds its own speakers and acoustic conditions, so its clips are upweighted.
    balances_corpora = recipe.training.balance in ("classes-and-corpora", "corpora")
    corpus_weights = [corpus_sizes[clip.corpus] ** -0.5 for clip in clips]
    weights = np.where(is_pseudo_labeled | balances_corpora, corpus_weights, 1)
    for mask, relative_weight in ((is_labeled, 1), (is_pseudo_labeled, recipe.ordinary.weight)):
        weights[mask] *= relative_weight * is_labeled.sum() / (weights[mask].sum() or 1)
    return weights


class BatchDataset(Dataset[dict[str, Tensor]]):
    """Maps a training step to this process's shard of the batch for that step.

    A batch has "inputs", "lengths" if it is padded, and one entry for each key of `targets`. With
    speaker conditioning, it also has "references" and "reference_lengths".

    Attributes:
        targets: The target matrix of each head, and "log_prior" if classes are balanced.
        tasks: The prediction targets.
        steps_per_pass: The number of batches in one pass over the data.
    """

    def __init__(
        self,
        clips: Sequence[Clip],
        collator: BatchCollator,
        tasks: Tasks,
        recipe: Recipe,
        seed: int,
    ) -> None:
        accelerator = get_accelerator()
        self._clips = clips
        self._collator = collator
        self._settings = recipe.training
        self._seed = seed
        self._rank = accelerator.process_index
        self._process_count = accelerator.num_processes
        self._weights = compute_clip_weights(clips, recipe)
        self._offset_scale = recipe.ordinary.offset_scale
        self._offset_clips = [
            clip for clip in clips if self._offset_scale and clip.is_pseudo_labeled
        ]
        self._reference_pool = ReferencePool(clips) if recipe.encoder.speaker_conditioning else None
        self._batch_size = max(
            _MIN_EXAMPLES_PER_PROCESS * self._process_count,
            min(self._settings.batch_size, len(clips)),
        )
        self._get_pass_indices = lru_cache(maxsize=1)(self._sample_pass_indices)
        self.steps_per_pass = math.ceil(round(self._weights.sum()) / self._batch_size)
        self.tasks = tasks
        self.targets = tasks.build_targets(clips)
        if "logits" in self.targets and self._settings.balance != "none":
            self.targets["log_prior"] = self._compute_log_priors()

    def __getitem__(self, step: int) -> dict[str, Tensor]:
        pass_index, batch_index = divmod(step, self.steps_per_pass)
        batch_indices = self._get_pass_indices(pass_index)[batch_index]
        shard_indices = batch_indices[self._rank :: self._process_count]
        # Stream 0 of the seed is reserved for shuffling.
        rng = np.random.default_rng([self._seed, 1 + self._rank, step])
        clips = [self._clips[index] for index in shard_indices]
        inputs, lengths = self._collator.collate_training_batch(clips, rng)
        if self._offset_clips:
            assert isinstance(self._collator, EncoderOutputCollator)
            offsets = self._collator.sample_offsets(self._offset_clips, len(clips), rng)
            inputs += self._offset_scale * offsets[:, None]
        batch = {
            name: torch.from_numpy(values[shard_indices]) for name, values in self.targets.items()
        }
        batch["inputs"] = inputs
        if lengths is not None:
            batch["lengths"] = lengths
        if self._reference_pool:
            assert isinstance(self._collator, FeatureCollator)
            # Without a reference for some examples, the network also learns to run unconditioned.
            references = [
                self._reference_pool.sample_reference(clip, rng)
                if rng.random() >= self._settings.reference_dropout
                else None
                for clip in clips
            ]
            batch |= self._collator.collate_references(references)
        return batch

    def _sample_pass_indices(self, pass_index: int) -> NDArray[np.intp]:
        """Return the (steps_per_pass, batch_size) clip indices of one pass over the data."""
        rng = np.random.default_rng([self._seed, 0, pass_index])
        example_count = self.steps_per_pass * self._batch_size
        if (self._weights != 1).any():
            # Systematic sampling: evenly spaced positions with one random offset.
            cumulative_weights = self._weights.cumsum()
            quantiles = (np.arange(example_count) + rng.random()) / example_count
            positions = quantiles * cumulative_weights[-1]
            indices = rng.permutation(np.searchsorted(cumulative_weights, positions))
        else:
            indices = np.resize(rng.permutation(len(self._clips)), example_count)
        if not self._settings.repeat_short:
            frame_counts = np.array(
                [self._collator.get_frame_count(self._clips[index]) for index in indices.tolist()]
            )
            bucket_indices = np.arange(example_count) // (_BATCHES_PER_BUCKET * self._batch_size)
            indices = indices[np.lexsort((frame_counts, bucket_indices))]
        return rng.permutation(indices.reshape(-1, self._batch_size))

    def _compute_log_priors(self) -> Matrix:
        """Return each clip's log class priors, for logit adjustment.

        The loss adds them to the logits, so the network does not learn the class frequencies.
        Per-corpus priors also remove the benefit of recognizing a clip's corpus.
        """
        is_labeled = np.array([not clip.is_pseudo_labeled for clip in self._clips])
        labeled_weights = (self._weights * is_labeled).astype(np.float32)
        weighted_targets = self.targets["logits"] * labeled_weights[:, None]
        is_per_corpus = self._settings.balance == "corpora"
        groups = np.array([clip.corpus if is_per_corpus else "" for clip in self._clips])
        priors = np.empty_like(weighted_targets)
        for group in np.unique(groups):
            class_counts = weighted_targets[groups == group].sum(axis=0)
            if is_per_corpus:
                pseudo_count = _ABSENT_CLASS_COUNT_RATIO * max(class_counts.mean(), 1)
            else:
                pseudo_count = class_counts.max() + 1
            class_counts[class_counts == 0] = pseudo_count
            priors[groups == group] = class_counts / class_counts.sum()
        return np.log(priors)
