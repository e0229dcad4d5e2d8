"""Embedding layers, task heads and their losses."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional


def build_embedding_layers(
    input_width: int, layer_widths: Sequence[int], dropout: float
) -> nn.Sequential:
    """Build the fully connected layers between the pooling and the heads.

    Args:
        input_width: Width of the pooled vector.
        layer_widths: Output width of each linear layer. Every layer but the last is followed by
            ReLU and batch normalization.
        dropout: Dropout probability on the input.
    """
    layers = nn.Sequential(nn.Dropout(dropout))
    for layer_number, output_width in enumerate(layer_widths, start=1):
        layers.append(nn.Linear(input_width, output_width))
        if layer_number < len(layer_widths):
            layers.extend([nn.ReLU(), nn.BatchNorm1d(output_width)])
        input_width = output_width
    return layers


class MarginHead(nn.Module):
    """An additive-margin softmax head (Wang et al. 2018).

    Logits are `scale` times the cosine similarities between the embedding and the class weight
    vectors. `margin` applies only in `compute_classification_loss`.
    """

    def __init__(self, input_width: int, class_count: int, scale: float, margin: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_normal_(torch.empty(class_count, input_width)))
        self.scale = scale
        self.margin = margin

    def forward(self, embedding: Tensor) -> Tensor:
        """Map (batch, input_width) to logits of shape (batch, class_count)."""
        cosines = functional.linear(
            functional.normalize(embedding), functional.normalize(self.weight)
        )
        return self.scale * cosines


def compute_classification_loss(
    head: nn.Module, logits: Tensor, targets: Tensor, label_smoothing: float = 0.0
) -> Tensor:
    """Compute the mean cross-entropy over labeled clips.

    Args:
        head: The layer that produced `logits`. A MarginHead's margin is subtracted from the
            target classes.
        logits: Shape (batch, class_count).
        targets: Class probabilities of the same shape. An all-zero row is an unlabeled clip.
        label_smoothing: As in `torch.nn.functional.cross_entropy`.

    Returns:
        A scalar, which is 0 if no clip is labeled.
    """
    clip_weights = targets.sum(dim=1)
    if isinstance(head, MarginHead):
        logits = logits - head.scale * head.margin * targets
    losses = functional.cross_entropy(
        logits, targets, reduction="none", label_smoothing=label_smoothing
    )
    return (losses * clip_weights).sum() / clip_weights.sum().clamp(min=1)


def compute_rating_loss(predictions: Tensor, targets: Tensor, rating_std: Tensor) -> Tensor:
    """Compute the mean squared error of standardized ratings.

    Args:
        predictions: Shape (batch, rating_count).
        targets: The same shape. NaN marks a missing rating, which is excluded.
        rating_std: Standard deviation of each rating, shape (rating_count,).

    Returns:
        A scalar, which is 0 if every target is missing.
    """
    is_rated = ~targets.isnan()
    errors = (predictions - targets.nan_to_num()) / rating_std
    return (errors.square() * is_rated).sum() / is_rated.sum().clamp(min=1)
