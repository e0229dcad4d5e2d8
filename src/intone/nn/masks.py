"""Masks that exclude padding from a batch's results.

Throughout `nn`, `lengths` has shape (batch,) and holds each clip's number of valid frames. It is
None if the batch has no padding.
"""

import torch
from torch import Tensor


def make_frame_mask(lengths: Tensor, frame_count: int) -> Tensor:
    """Return a boolean mask of shape (batch, frame_count) that is True at valid frames."""
    return torch.arange(frame_count, device=lengths.device) < lengths[:, None]


def make_attention_mask(lengths: Tensor | None, frame_count: int) -> Tensor | None:
    """Return a key mask of shape (batch, 1, 1, frame_count), or None if `lengths` is None."""
    if lengths is None:
        return None
    return make_frame_mask(lengths, frame_count)[:, None, None]


def mask_padding(values: Tensor, lengths: Tensor | None) -> Tensor:
    """Return `values`, of shape (batch, frames, width), with padded frames set to zero."""
    if lengths is None:
        return values
    return values * make_frame_mask(lengths, values.shape[1])[:, :, None]


def halve_lengths(lengths: Tensor | None) -> Tensor | None:
    """Return the lengths after a layer with stride 2, rounded up."""
    return None if lengths is None else (lengths + 1) // 2
