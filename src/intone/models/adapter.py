"""Linear adapters, which `intone adapt` adds to a parent model: file format and forward pass."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from intone.errors import ModelError
from intone.models.config import ADAPTER_FILE, ModelConfig
from intone.utils.arrays import Matrix, softmax

# Maps each array name in readout.npz to its LinearAdapter field. The stored key is the name, an
# underscore and the adapter's index. A field may be renamed, a key may not.
_FIELDS_BY_KEY = {
    "scale": "scale",
    "offset": "offset",
    "carry": "class_map",
    "weights": "weights",
    "bias": "bias",
}


@dataclass(frozen=True, eq=False)
class LinearAdapter:
    """A linear correction of a parent model's scores.

    logits = softmax(parent_logits * scale + offset) @ class_map + features @ weights + bias

    Attributes:
        scale: Scalar inverse temperature of the parent.
        offset: Shape (parent_class_count,).
        class_map: Shape (parent_class_count, class_count); nonzero where two classes match.
        weights: Shape (feature_count, class_count).
        bias: Shape (class_count,).
    """

    scale: Matrix
    offset: Matrix
    class_map: Matrix
    weights: Matrix
    bias: Matrix

    def map_parent_logits(self, parent_logits: Matrix) -> Matrix:
        """Return the parent's probabilities, mapped to the adapter's classes."""
        return softmax(parent_logits * self.scale + self.offset) @ self.class_map

    def __call__(self, parent_logits: Matrix, features: Matrix) -> Matrix:
        """Compute the adapted logits.

        Args:
            parent_logits: Shape (row_count, parent_class_count).
            features: Shape (row_count, feature_count).

        Returns:
            Shape (row_count, class_count).
        """
        # Unlike `@`, einsum starts no BLAS threads, which would compete with ONNX Runtime.
        correction = np.einsum("rf,fc->rc", features, self.weights)
        return self.map_parent_logits(parent_logits) + correction + self.bias


def read_adapters(directory: Path, config: ModelConfig) -> list[LinearAdapter]:
    """Read a model's adapters, in the order in which they apply; none if it is not adapted.

    Raises:
        ModelError: If readout.npz is missing or corrupt.
    """
    if not config.adapter_count:
        return []
    path = directory / ADAPTER_FILE
    adapters = []
    try:
        with np.load(path) as arrays:
            for index in range(config.adapter_count):
                fields = {name: arrays[f"{key}_{index}"] for key, name in _FIELDS_BY_KEY.items()}
                adapters.append(LinearAdapter(**fields))
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise ModelError(f"adapter file {path} is missing or corrupt") from error
    return adapters


def write_adapters(adapters: Sequence[LinearAdapter], directory: Path) -> None:
    """Write `adapters` to readout.npz in `directory`."""
    arrays = {
        f"{key}_{index}": np.asarray(getattr(adapter, name), np.float32)
        for index, adapter in enumerate(adapters)
        for key, name in _FIELDS_BY_KEY.items()
    }
    np.savez(directory / ADAPTER_FILE, allow_pickle=False, **arrays)


@dataclass(frozen=True)
class AdapterChain:
    """Applies a model's adapters to its raw outputs.

    The adapters' input is the output "features" (pooled encoder statistics, which exist if the
    encoder is a separate file), or else the output "embedding".

    Attributes:
        adapters: Each corrects the logits of the previous one.
        keep_features: Whether to return the adapters' input as the output "features".
    """

    adapters: Sequence[LinearAdapter] = ()
    keep_features: bool = False

    @property
    def needs_features(self) -> bool:
        return bool(self.adapters) or self.keep_features

    def __call__(self, outputs: dict[str, Matrix]) -> dict[str, Matrix]:
        """Update `outputs` in place, and return it."""
        if not self.needs_features:
            return outputs
        features = outputs.pop("features", outputs["embedding"])
        empty_logits = features[:, :0]  # for a parent that predicts only ratings
        for adapter in self.adapters:
            outputs["logits"] = adapter(outputs.get("logits", empty_logits), features)
        if self.keep_features:
            outputs["features"] = features
        return outputs


def compute_span_statistics(hidden_states: Matrix, spans: Matrix) -> Matrix:
    """Compute the mean and standard deviation of the encoder output over each span.

    Args:
        hidden_states: Shape (step_count, width).
        spans: Shape (span_count, 2); start and end as fractions of step_count.

    Returns:
        Shape (span_count, 2 * width); the means, then the standard deviations.
    """
    step_count = len(hidden_states)
    starts = np.floor(spans[:, 0] * step_count).astype(int).clip(0, step_count - 1)
    ends = np.ceil(spans[:, 1] * step_count).astype(int).clip(starts + 1, step_count)
    # Spans overlap, so the steps are summed once, into prefix sums at the span boundaries.
    boundaries, (_, start_indices, end_indices) = np.unique(
        [np.zeros_like(starts), starts, ends], return_inverse=True
    )

    def average_over_spans(values: Matrix) -> Matrix:
        interval_sums = np.add.reduceat(values, boundaries[:-1])
        prefix_sums = np.pad(interval_sums.cumsum(axis=0), ((1, 0), (0, 0)))
        return (prefix_sums[end_indices] - prefix_sums[start_indices]) / (ends - starts)[:, None]

    # Centering avoids catastrophic cancellation in the variance.
    global_mean = hidden_states.mean(axis=0)
    centered = hidden_states[: boundaries[-1]] - global_mean
    mean = average_over_spans(centered)
    variance = average_over_spans(np.square(centered)) - np.square(mean)
    std = np.sqrt(np.maximum(variance, 0))
    return np.hstack([mean + global_mean, std], dtype=np.float32)
