"""The encoder interface."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional


class Encoder(nn.Module):
    """Base class of encoders.

    `forward` takes features of shape (batch, frames, bands) and their lengths, and returns hidden
    states of shape (batch, steps, width) and their lengths.

    Attributes:
        features: The name of the input feature set, a key of FEATURE_SETS.
        width: Output width, including `auxiliary_width`.
        auxiliary_width: Number of trailing output features that come from no encoder layer.
        max_frames: Maximum input length.
        truncates_input: Whether the published method scores only the first `max_frames` frames
            of a longer clip.
        halving_count: How many times an encoder that is trained from random initialization halves
            the frame rate.
        block_widths: Channel count of each block that speaker conditioning can modulate. If it
            is not empty, `forward` also takes `modulations`, with one element per block.
    """

    features: str
    width: int
    auxiliary_width = 0
    max_frames = 2**62
    truncates_input = False
    halving_count = 0
    block_widths: Sequence[int] = ()


def concatenate_layer_outputs(layer_outputs: Sequence[Tensor]) -> Tensor:
    """Layer-normalize tensors of shape (batch, steps, width) and concatenate them on the last axis.

    Normalization is necessary because later layers have much larger magnitudes than earlier ones.
    """
    normalized = [functional.layer_norm(output, (output.shape[2],)) for output in layer_outputs]
    return torch.cat(normalized, dim=2)
