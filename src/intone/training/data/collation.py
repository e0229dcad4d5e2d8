"""Collating clips into padded batches of features or of cached encoder outputs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from intone.corpora import Clip
from intone.nn.encoders.base import Encoder
from intone.training.data.features import ClipInputs
from intone.training.data.frozen_encoder import EncoderCache, round_up_to_multiple
from intone.training.device import get_frozen_encoder_dtype
from intone.training.recipe import Recipe
from intone.utils.arrays import Matrix
from intone.utils.progress import show_progress

# Lengths are rounded to a multiple, because oneDNN compiles and caches a kernel for each shape.
_PAD_MULTIPLE_FRAMES = 8
_ENCODER_OUTPUT_RATE_HZ = 50.0  # the same for Whisper and the wav2vec2 family
_SCORING_BATCH_SECONDS = 60


class PaddedBatch(NamedTuple):
    """Zero-padded sequences."""

    inputs: Tensor  # (batch_size, frame_count, width)
    lengths: Tensor | None  # None if no sequence is padded

    def to(self, device: torch.device) -> PaddedBatch:
        """Return the batch on `device`."""
        lengths = None if self.lengths is None else self.lengths.to(device)
        return PaddedBatch(self.inputs.to(device), lengths)


class BatchCollator(ABC):
    """Builds a network's input batches from clips. Call `prepare_clips` first.

    Attributes:
        is_encoded: Whether batches hold encoder outputs, so that the network skips its encoder.
    """

    is_encoded: bool

    def __init__(
        self, recipe: Recipe, encoder: Encoder, frame_rate: float, dtype: torch.dtype
    ) -> None:
        self._settings = recipe.training
        self._frame_rate = frame_rate
        self._dtype = dtype
        self._frame_counts: dict[Clip, int] = {}
        self._encoder_truncates_input = encoder.truncates_input
        self._window_frames = min(math.ceil(recipe.window_seconds * frame_rate), encoder.max_frames)

    @abstractmethod
    def load_clean_frames(self, clip: Clip) -> Matrix:
        """Return the (frame_count, width) input of `clip`, without augmentation."""

    @abstractmethod
    def _sample_augmented_frames(self, clip: Clip, rng: Generator) -> Matrix:
        """Return the (frame_count, width) input of `clip`, with random augmentation."""

    def _subsample_frames(self, frames: Matrix, rng: Generator) -> Matrix:
        return frames

    def prepare_clips(self, clips: Sequence[Clip]) -> None:
        """Cache the inputs of `clips`. An interruption keeps the finished ones."""
        for clip in show_progress(self._select_unprepared(clips), "Preparing clips"):
            self._frame_counts[clip] = len(self.load_clean_frames(clip))

    def get_frame_count(self, clip: Clip) -> int:
        """Return the input length of a prepared clip, without augmentation."""
        return self._frame_counts[clip]

    def collate_training_batch(self, clips: Sequence[Clip], rng: Generator) -> PaddedBatch:
        """Return one randomly augmented and cropped example for each of `clips`."""
        crop_frames = self._sample_crop_frames(rng)
        examples = []
        for clip in clips:
            frames = self._sample_augmented_frames(clip, rng)
            if self._settings.repeat_short and len(frames) < crop_frames:
                frames = np.tile(frames, (math.ceil(crop_frames / len(frames)), 1))
            start = rng.integers(max(len(frames) - crop_frames, 0) + 1)
            examples.append(self._subsample_frames(frames[start : start + crop_frames], rng))
        return self._pad_sequences(examples)

    def iterate_scoring_batches(
        self, clips: Sequence[Clip], *, truncate: bool = False
    ) -> Iterator[tuple[list[int], PaddedBatch]]:
        """Split `clips` into windows, and batch windows of similar length.

        Args:
            clips: Prepared clips.
            truncate: Whether an encoder that truncates its input gets only each first window.

        Yields:
            The index in `clips` of each window, and the batch of windows.
        """
        batch_frames = _SCORING_BATCH_SECONDS * self._frame_rate
        indices_by_length = sorted(
            range(len(clips)), key=lambda index: self.get_frame_count(clips[index])
        )
        clip_indices: list[int] = []
        windows: list[Matrix] = []
        for clip_index in indices_by_length:
            frames = self.load_clean_frames(clips[clip_index])
            if truncate and self._encoder_truncates_input:
                frames = frames[: self._window_frames]
            for window in np.array_split(frames, math.ceil(len(frames) / self._window_frames)):
                clip_indices.append(clip_index)
                windows.append(window)
                if len(windows) * len(window) >= batch_frames:
                    yield clip_indices, self._pad_sequences(windows)
                    clip_indices = []
                    windows = []
        if windows:
            yield clip_indices, self._pad_sequences(windows)

    def _select_unprepared(self, clips: Sequence[Clip]) -> list[Clip]:
        return [clip for clip in clips if clip not in self._frame_counts]

    def _sample_crop_frames(self, rng: Generator) -> int:
        if not self._settings.crop_seconds:
            return self._window_frames
        min_seconds = min(self._settings.crop_seconds)
        max_seconds = max(self._settings.crop_seconds)
        crop_frames = round(rng.uniform(min_seconds, max_seconds) * self._frame_rate)
        crop_frames = min(self._window_frames, max(1, crop_frames))
        if min_seconds < max_seconds and crop_frames > _PAD_MULTIPLE_FRAMES:
            crop_frames -= crop_frames % _PAD_MULTIPLE_FRAMES
        return crop_frames

    def _pad_sequences(self, sequences: Sequence[Matrix]) -> PaddedBatch:
        lengths = [len(sequence) for sequence in sequences]
        needs_padding = len(set(lengths)) > 1
        frame_count = max(lengths)
        if needs_padding:
            frame_count = round_up_to_multiple(frame_count, _PAD_MULTIPLE_FRAMES)
            frame_count = min(frame_count, self._window_frames)
        width = sequences[0].shape[1]
        inputs = torch.zeros((len(sequences), frame_count, width), dtype=self._dtype)
        for row, sequence in zip(inputs, sequences, strict=True):
            row[: len(sequence)] = torch.from_numpy(sequence)
        return PaddedBatch(inputs, torch.tensor(lengths) if needs_padding else None)


class FeatureCollator(BatchCollator):
    """Collates features for a trainable encoder, with online augmentation."""

    is_encoded = False

    def __init__(self, recipe: Recipe, inputs: ClipInputs, encoder: Encoder) -> None:
        super().__init__(recipe, encoder, inputs.feature_extractor.frame_rate, torch.float32)
        self._inputs = inputs

    def load_clean_frames(self, clip: Clip) -> Matrix:
        return self._inputs.load_features(clip)

    def collate_references(self, references: Sequence[Clip | None]) -> dict[str, Tensor]:
        """Return the keyword arguments of `Network.forward` for prepared reference clips.

        Each reference is unaugmented and truncated to one window. None gets a length of 0.
        """
        placeholder = np.zeros((1, self._inputs.feature_extractor.band_count), np.float32)
        sequences = [
            self.load_clean_frames(clip)[: self._window_frames] if clip else placeholder
            for clip in references
        ]
        lengths = [
            len(sequence) if clip else 0
            for clip, sequence in zip(references, sequences, strict=True)
        ]
        return {
            "references": self._pad_sequences(sequences).inputs,
            "reference_lengths": torch.tensor(lengths),
        }

    def _sample_augmented_frames(self, clip: Clip, rng: Generator) -> Matrix:
        if self._inputs.augmenter is None:
            return self.load_clean_frames(clip)
        samples = self._inputs.augmenter(self._inputs.load_audio(clip), rng)
        return self._inputs.feature_extractor(samples)


class EncoderOutputCollator(BatchCollator):
    """Collates a frozen encoder's outputs; each example is one of a clip's cached copies."""

    is_encoded = True

    def __init__(self, recipe: Recipe, inputs: ClipInputs, encoder: Encoder) -> None:
        super().__init__(recipe, encoder, _ENCODER_OUTPUT_RATE_HZ, get_frozen_encoder_dtype())
        self.encoder_cache = EncoderCache(encoder, recipe, inputs, store_steps=True)

    def prepare_clips(self, clips: Sequence[Clip]) -> None:
        self.encoder_cache.prepare_clips(self._select_unprepared(clips))
        super().prepare_clips(clips)

    def load_clean_frames(self, clip: Clip) -> Matrix:
        return self.encoder_cache.get_steps(clip, 0)

    def sample_offsets(self, clips: Sequence[Clip], count: int, rng: Generator) -> Tensor:
        """Return (count, width) differences between the mean outputs of random pairs of `clips`.

        Between neutral clips, such a difference is a change of speaker, text and channel. Adding
        it to an example trains the network to ignore those directions. Each difference is
        multiplied by a normal variate, scaled so that its covariance is that of the clips' means.
        """

        def sample_mean_output() -> Matrix:
            clip = clips[int(rng.integers(len(clips)))]
            copy_index = int(rng.integers(self.encoder_cache.copy_count))
            mean, _ = np.split(self.encoder_cache.get_statistics(clip, copy_index), 2)
            return mean

        differences = np.stack([sample_mean_output() - sample_mean_output() for _ in range(count)])
        gains = rng.normal(0, math.sqrt(0.5), (count, 1))
        return torch.from_numpy(gains * differences).to(self._dtype)

    def _sample_augmented_frames(self, clip: Clip, rng: Generator) -> Matrix:
        copy_index = int(rng.integers(self.encoder_cache.copy_count))
        return self.encoder_cache.get_steps(clip, copy_index)

    def _subsample_frames(self, frames: Matrix, rng: Generator) -> Matrix:
        stride = self._settings.step_stride
        offset = rng.integers(min(stride, len(frames)))
        return frames[offset::stride]
