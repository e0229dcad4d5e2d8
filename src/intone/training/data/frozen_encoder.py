"""The outputs of a frozen encoder, computed once for each clip and cached on disk."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from intone.audio import Samples
from intone.corpora import Clip
from intone.corpora.audio_stats import compute_digest64
from intone.features import FEATURE_SETS
from intone.models.scorers import split_into_windows
from intone.nn.encoders.base import Encoder
from intone.training.data.features import ClipInputs
from intone.training.device import get_accelerator, get_frozen_encoder_dtype, get_mixed_precision
from intone.training.recipe import Recipe
from intone.utils.arrays import Matrix
from intone.utils.progress import show_progress

# At this batch size, matrix multiplication rather than reading the weights dominates the cost.
_BATCH_SECONDS = 20
# This much audio is buffered and sorted by length, to reduce padding.
_SORT_BUFFER_SECONDS = 300
# Lengths are rounded up to a multiple, because oneDNN compiles and caches a kernel for each shape.
_PAD_MULTIPLE_FRAMES = 16

# Yields the float16 (step_count, width) hidden states of each waveform, in input order.
EncodeFunction = Callable[[Iterable[Samples]], Iterator[Matrix]]


class FrozenEncoder:
    """Runs a copy of `encoder` in the fastest supported precision, on clips of any length.

    Args:
        encoder: The encoder to copy; it is not modified.
        window_seconds: Longer clips are encoded in windows, whose outputs are concatenated.
    """

    def __init__(self, encoder: Encoder, window_seconds: float) -> None:
        self._source_encoder = encoder
        self._feature_extractor = FEATURE_SETS[encoder.features]
        self._window_seconds = window_seconds

    def __call__(self, waveforms: Iterable[Samples]) -> Iterator[Matrix]:
        """Yield the float16 (step_count, width) hidden states of each waveform, in input order."""
        max_buffered_frames = _SORT_BUFFER_SECONDS * self._feature_extractor.frame_rate
        buffered_clips: list[list[Matrix]] = []
        buffered_frames = 0
        for samples in waveforms:
            windows = split_into_windows(samples, self._window_seconds)
            window_features = [self._feature_extractor(window) for window in windows]
            buffered_clips.append(window_features)
            buffered_frames += sum(len(features) for features in window_features)
            if buffered_frames >= max_buffered_frames:
                yield from self._encode_clips(buffered_clips)
                buffered_clips = []
                buffered_frames = 0
        yield from self._encode_clips(buffered_clips)

    def _encode_clips(self, windows_by_clip: list[list[Matrix]]) -> Iterator[Matrix]:
        windows = [window for clip_windows in windows_by_clip for window in clip_windows]
        pending_indices = sorted(
            range(len(windows)), key=lambda index: len(windows[index]), reverse=True
        )
        batch_frames = _BATCH_SECONDS * self._feature_extractor.frame_rate
        outputs_by_index: dict[int, Matrix] = {}
        while pending_indices:
            batch_size = max(1, int(batch_frames / len(windows[pending_indices[0]])))
            batch_indices = pending_indices[:batch_size]
            pending_indices = pending_indices[batch_size:]
            batch_outputs = self._encode_batch([windows[index] for index in batch_indices])
            outputs_by_index.update(zip(batch_indices, batch_outputs, strict=True))

        start_index = 0
        for clip_windows in windows_by_clip:
            indices = range(start_index, start_index + len(clip_windows))
            yield np.concatenate([outputs_by_index.pop(index) for index in indices])
            start_index = indices.stop

    @torch.inference_mode()
    def _encode_batch(self, windows: list[Matrix]) -> list[Matrix]:
        frame_counts = [len(window) for window in windows]
        padded_length = min(
            round_up_to_multiple(max(frame_counts), _PAD_MULTIPLE_FRAMES),
            self._source_encoder.max_frames,
        )
        padded_features = np.stack(
            [np.pad(window, ((0, padded_length - len(window)), (0, 0))) for window in windows]
        )
        parameter: Tensor = next(self._encoder.parameters())
        features = torch.from_numpy(padded_features).to(parameter.device, parameter.dtype)
        lengths = torch.tensor(frame_counts, device=parameter.device)
        hidden_states, step_counts = self._encoder(features, lengths)
        return [
            sequence[:step_count].half().numpy(force=True)
            for sequence, step_count in zip(hidden_states, step_counts, strict=True)
        ]

    @cached_property
    def _encoder(self) -> Encoder:
        encoder = deepcopy(self._source_encoder)
        return encoder.to(get_accelerator().device, get_frozen_encoder_dtype()).eval()


class EncoderCache:
    """A disk cache of a frozen encoder's output for each copy of each clip.

    Args:
        encoder: The frozen encoder.
        recipe: Provides the encoder settings and `window_seconds`.
        inputs: Provides the audio and the underlying cache.
        store_steps: Whether to store the hidden states as well as their statistics.
    """

    def __init__(
        self, encoder: Encoder, recipe: Recipe, inputs: ClipInputs, *, store_steps: bool
    ) -> None:
        self.copy_count = inputs.copy_count
        self._frozen_encoder: EncodeFunction = FrozenEncoder(encoder, recipe.window_seconds)
        self._inputs = inputs
        self._stored_kinds = ("statistics", "steps") if store_steps else ("statistics",)
        settings = (recipe.encoder.blocks, recipe.encoder.padding_keys, recipe.window_seconds)
        self._encoder_key = f"{compute_weights_digest(encoder)} {settings} {get_mixed_precision()}"

    def replace_encoder(self, encode: EncodeFunction, cache_key: str) -> None:
        """Use another implementation of the same encoder, such as its quantized export."""
        self._frozen_encoder = encode
        self._encoder_key = cache_key

    def prepare_clips(self, clips: Sequence[Clip]) -> None:
        """Encode the uncached copies of `clips`. An interruption keeps the finished ones."""
        uncached_copies = [
            (clip, copy_index)
            for clip in clips
            for copy_index in range(self.copy_count)
            if not self._is_cached(clip, copy_index)
        ]
        outputs = self._frozen_encoder(
            self._inputs.load_audio(clip, copy_index) for clip, copy_index in uncached_copies
        )
        progress = show_progress(uncached_copies, "Encoding clips")
        for (clip, copy_index), hidden_states in zip(progress, outputs, strict=True):
            self._store_output(clip, copy_index, hidden_states)

    def get_steps(self, clip: Clip, copy_index: int) -> Matrix:
        """Return the float16 (step_count, width) hidden states of one copy of `clip`."""
        return self._load_array("steps", clip, copy_index)

    def get_statistics(self, clip: Clip, copy_index: int) -> Matrix:
        """Return `compute_step_statistics` of one copy of `clip`."""
        return self._load_array("statistics", clip, copy_index)

    def _is_cached(self, clip: Clip, copy_index: int) -> bool:
        keys = (self._build_cache_key(kind, copy_index) for kind in self._stored_kinds)
        return all(self._inputs.cache.has(key, clip) for key in keys)

    def _load_array(self, kind: str, clip: Clip, copy_index: int) -> Matrix:
        array = self._inputs.cache.get(self._build_cache_key(kind, copy_index), clip)
        if array is not None:
            return array
        (hidden_states,) = self._frozen_encoder([self._inputs.load_audio(clip, copy_index)])
        return self._store_output(clip, copy_index, hidden_states)[kind]

    def _store_output(
        self, clip: Clip, copy_index: int, hidden_states: Matrix
    ) -> dict[str, Matrix]:
        arrays = {"steps": hidden_states, "statistics": compute_step_statistics(hidden_states)}
        for kind in self._stored_kinds:
            self._inputs.cache.put(self._build_cache_key(kind, copy_index), clip, arrays[kind])
        return arrays

    def _build_cache_key(self, kind: str, copy_index: int) -> str:
        return self._inputs.build_cache_key(f"{kind} {self._encoder_key}", copy_index)


def compute_step_statistics(hidden_states: Matrix) -> Matrix:
    """Return the mean over time of `hidden_states`, concatenated with the standard deviation."""
    values = torch.from_numpy(hidden_states).float()
    mean = values.mean(dim=0)
    std = (values - mean).square().mean(dim=0).sqrt()
    return torch.cat([mean, std]).numpy()


def compute_weights_digest(encoder: Encoder) -> int:
    """Hash the parameter values of `encoder`, which detects a checkpoint replaced in place.

    Run fingerprints include this digest, and it depends on the order of the parameters.
    """
    parameter_digests = ", ".join(
        str(compute_digest64(parameter.numpy(force=True).tobytes()))
        for parameter in encoder.parameters()
    )
    return compute_digest64(f"[{parameter_digests}]".encode())


def round_up_to_multiple(length: int, multiple: int) -> int:
    """Return the smallest multiple of `multiple` that is at least `length`."""
    return math.ceil(length / multiple) * multiple
