"""Batches of equally long, augmented crops, which need no padding."""

from collections.abc import Iterator, Mapping
from itertools import count

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from intone.audio import SAMPLE_RATE
from intone.corpora import Clip
from intone.training.data.features import ClipInputs
from intone.training.device import get_loader_worker_count
from intone.training.recipe import Recipe


class CropDataset(Dataset[Tensor]):
    """Maps a batch index to features of shape (batch, frames, bands), deterministically.

    Args:
        durations: The duration of each clip, in seconds.
        inputs: Loads and augments the clips.
        recipe: Provides `training.batch_size` and `training.crop_seconds`.
        seed: Selects the sequence of batches.
    """

    def __init__(
        self, durations: Mapping[Clip, float], inputs: ClipInputs, recipe: Recipe, seed: int
    ) -> None:
        self._clips = list(durations)
        self._durations = np.array(list(durations.values()))
        self._inputs = inputs
        self._batch_size = recipe.training.batch_size
        crop_seconds = recipe.training.crop_seconds or (recipe.window_seconds,)
        self._log_crop_range = np.log([min(crop_seconds), max(crop_seconds)])
        self._seed = seed

    def __getitem__(self, index: int) -> Tensor:
        rng = np.random.default_rng([self._seed, index])
        # The limit keeps enough long clips to fill a batch with different ones.
        max_seconds = np.quantile(self._durations, 0.9)
        seconds = min(np.exp(rng.uniform(*self._log_crop_range)), max_seconds)
        weights = self._durations * (self._durations >= seconds)
        clip_indices = rng.choice(len(weights), self._batch_size, p=weights / weights.sum())
        crops = [
            self._extract_crop(self._clips[clip_index], round(seconds * SAMPLE_RATE), rng)
            for clip_index in clip_indices
        ]
        return torch.from_numpy(np.stack(crops))

    def iterate_batches(self, first_index: int) -> Iterator[Tensor]:
        """Yield every batch from `first_index` on, computed by worker processes if available."""
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=count(first_index),
            num_workers=(worker_count := get_loader_worker_count()),
            multiprocessing_context="fork" if worker_count else None,
        )
        return iter(loader)

    def _extract_crop(self, clip: Clip, sample_count: int, rng: np.random.Generator) -> np.ndarray:
        samples = self._inputs.load_audio(clip)
        if self._inputs.augmenter:
            samples = self._inputs.augmenter(samples, rng)
        start = rng.integers(max(len(samples) - sample_count, 0) + 1)
        # Speed perturbation can make a clip shorter than the crop, so it is looped.
        return self._inputs.feature_extractor(np.resize(samples[start:], sample_count))
