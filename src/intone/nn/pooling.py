"""Temporal pooling layers, which reduce a sequence of hidden states to one vector."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from intone.errors import RecipeError

# Keeps the gradient of the square root finite for a constant unit.
_MIN_VARIANCE = 1e-8


class Pooling(nn.Module):
    """Base class of pooling layers.

    `forward` takes `hidden`, of shape (batch, steps, input width), and boolean `span_masks`, of
    shape (batch, spans, steps), which are True at the steps to pool. A span mask excludes padding
    or selects part of a clip, so one encoder pass can score many spans.

    It returns the pooled vectors, of shape (batch * spans, width), and the first span's attention
    weights, of shape (batch, heads, steps).
    """

    width: int


class MeanPooling(Pooling):
    """The mean over time."""

    def __init__(self, input_width: int) -> None:
        super().__init__()
        self.width = input_width

    def forward(self, hidden: Tensor, span_masks: Tensor) -> tuple[Tensor, Tensor]:
        weights = _compute_uniform_weights(span_masks)
        return (weights @ hidden).flatten(0, 1), weights[:, :1]


class StatisticsPooling(Pooling):
    """The concatenated mean and standard deviation over time."""

    def __init__(self, input_width: int) -> None:
        super().__init__()
        self.width = 2 * input_width

    def forward(self, hidden: Tensor, span_masks: Tensor) -> tuple[Tensor, Tensor]:
        weights = _compute_uniform_weights(span_masks)
        mean = weights @ hidden
        # Shifting by the first span's mean avoids catastrophic cancellation in the variance.
        shift = mean[:, :1]
        variance = weights @ (hidden - shift).square() - (mean - shift).square()
        std = variance.clamp(min=_MIN_VARIANCE).sqrt()
        return torch.cat([mean, std], dim=2).flatten(0, 1), weights[:, :1]


class MultiHeadPooling(Pooling):
    """Attention pooling in which each head has a learned query and a slice of the input width.

    With one head, this is the self-attention pooling of Aromí 2021.

    Args:
        input_width: Width of the hidden states, and of the output.
        head_count: Number of attention heads.
        scaled: Whether to divide the attention scores by the square root of `head_count`.
        dropout: Dropout probability of the attention weights.

    Raises:
        RecipeError: If `head_count` does not divide `input_width`.
    """

    def __init__(
        self, input_width: int, head_count: int, *, scaled: bool = False, dropout: float = 0.0
    ) -> None:
        super().__init__()
        if input_width % head_count:
            raise RecipeError(
                f"pooling.heads={head_count} does not divide the pooling input width, {input_width}"
            )
        self.width = input_width
        self.head_count = head_count
        self.head_width = input_width // head_count
        self.queries = nn.Parameter(
            torch.randn(head_count, self.head_width) / math.sqrt(input_width)
        )
        self.scale = head_count**-0.5 if scaled else 1.0
        self.dropout = dropout

    def forward(self, hidden: Tensor, span_masks: Tensor) -> tuple[Tensor, Tensor]:
        values = hidden.reshape(hidden.shape[0], -1, self.head_count, self.head_width)
        values = values.transpose(1, 2).contiguous()  # (batch, heads, steps, head_width)
        scores = (self.scale * self.queries[:, None]) @ values.transpose(2, 3)
        masked_scores = torch.where(span_masks[:, None], scores, -math.inf)
        weights = masked_scores.softmax(dim=3)  # (batch, heads, spans, steps)
        if self.training and self.dropout:
            weights = functional.dropout(weights, self.dropout)
        pooled = (weights @ values).transpose(1, 2).reshape(-1, self.width)
        return pooled, weights[:, :, 0]


class DoubleMultiHeadPooling(Pooling):
    """Multi-head pooling over time, then self-attention pooling over the heads.

    Args:
        input_width: Width of the hidden states. The output width is `input_width // head_count`.
        head_count: Number of attention heads.
        head_drop: Probability of dropping each head during training.
        scaled: As in MultiHeadPooling.
        dropout: Dropout probability of the attention weights over time.
    """

    def __init__(
        self,
        input_width: int,
        head_count: int,
        head_drop: float,
        *,
        scaled: bool = False,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.over_time = MultiHeadPooling(input_width, head_count, scaled=scaled, dropout=dropout)
        self.width = input_width // head_count
        self.query = nn.Parameter(torch.randn(self.width) / math.sqrt(self.width))
        self.head_drop = head_drop

    def forward(self, hidden: Tensor, span_masks: Tensor) -> tuple[Tensor, Tensor]:
        head_count = self.over_time.head_count
        pooled, time_weights = self.over_time(hidden, span_masks)
        head_vectors = pooled.reshape(-1, head_count, self.width)
        scores = (head_vectors * self.query).sum(dim=2)
        if self.training:
            random_values = torch.rand_like(scores)
            # The head with the largest random value is never dropped, because a softmax over no
            # heads is NaN.
            is_droppable = random_values < random_values.amax(dim=1, keepdim=True)
            scores = scores.masked_fill(is_droppable & (random_values < self.head_drop), -math.inf)
        head_weights = scores.softmax(dim=1)[:, :, None]
        first_span_weights = head_weights.reshape(hidden.shape[0], -1, head_count, 1)[:, 0]
        return (head_weights * head_vectors).sum(dim=1), first_span_weights * time_weights


def _compute_uniform_weights(span_masks: Tensor) -> Tensor:
    indicators = span_masks.float()
    return indicators / indicators.sum(dim=2, keepdim=True)
