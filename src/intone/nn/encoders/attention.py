"""Multi-head self-attention, shared by the transformer and Whisper encoders."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional


class StaticKeyValues(NamedTuple):
    """Input-independent keys and values that every query also attends to.

    Attributes:
        keys: Shape (head_count, key_count, head_width).
        values: The same shape as `keys`.
        score_bias: Added to the attention scores of `keys`; shape (head_count, 1, key_count).
    """

    keys: Tensor
    values: Tensor
    score_bias: Tensor


def split_heads(projection: Tensor, head_count: int) -> Tensor:
    """Reshape (batch, steps, width) to (batch, head_count, steps, width // head_count)."""
    batch_size, _, width = projection.shape
    return projection.reshape(batch_size, -1, head_count, width // head_count).transpose(1, 2)


def compute_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    head_count: int,
    mask: Tensor | None,
    static: StaticKeyValues | None = None,
    *,
    dropout: float = 0.0,
) -> Tensor:
    """Compute multi-head scaled dot-product attention.

    Args:
        query: Shape (batch, steps, width).
        key: The same shape as `query`.
        value: The same shape as `query`.
        head_count: Number of attention heads.
        mask: Boolean, shape (batch, 1, 1, steps), True at valid keys; or None for no padding.
        static: Keys and values to append to those of every clip.
        dropout: Dropout probability of the attention weights; pass 0 outside training.

    Returns:
        The concatenated head outputs, shape (batch, steps, width).
    """
    batch_size, step_count, width = query.shape
    dtype = query.dtype
    query = split_heads(query, head_count)
    key = split_heads(key, head_count)
    value = split_heads(value, head_count)
    bias = None if mask is None else torch.where(mask, 0, -torch.inf).to(dtype)
    if static is not None:
        key = torch.cat([key, static.keys.to(dtype).expand(batch_size, -1, -1, -1)], dim=2)
        value = torch.cat([value, static.values.to(dtype).expand(batch_size, -1, -1, -1)], dim=2)
        static_bias = functional.pad(static.score_bias.to(dtype), (step_count, 0))
        if bias is None:
            bias = static_bias
        else:
            bias = static_bias + functional.pad(bias, (0, static.keys.shape[1]))
    if query.is_cuda:
        context = functional.scaled_dot_product_attention(
            query, key, value, attn_mask=bias, dropout_p=dropout
        )
    else:
        # On a CPU, at utterance lengths, the fused kernel is up to three times slower.
        scores = (query * (width // head_count) ** -0.5) @ key.transpose(2, 3)
        if bias is not None:
            scores += bias
        weights = scores.softmax(dim=3)
        if dropout:
            weights = functional.dropout(weights, dropout)
        context = weights @ value
    return context.transpose(1, 2).reshape(batch_size, -1, width)
