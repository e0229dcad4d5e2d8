"""The VGG front end of Aromí 2021."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from intone.features import FEATURE_SETS
from intone.nn.conditioning import Modulation
from intone.nn.encoders.base import Encoder
from intone.nn.masks import halve_lengths, make_frame_mask

_BLOCK_COUNT = 3
_CONVOLUTIONS_PER_BLOCK = 2


class VggEncoder(Encoder):
    """Three blocks, each of two 3×3 convolutions and 2×2 max pooling.

    Args:
        base_channel_count: Output channels of the first block; each later block doubles them.
    """

    features = "aromi"
    halving_count = _BLOCK_COUNT

    def __init__(self, base_channel_count: int = 128) -> None:
        super().__init__()
        self.block_widths = [base_channel_count * 2**index for index in range(_BLOCK_COUNT)]
        channel_counts = [1]
        for block_width in self.block_widths:
            channel_counts += [block_width] * _CONVOLUTIONS_PER_BLOCK
        self.convolutions = nn.ModuleList(
            nn.Conv2d(in_channels, out_channels, 3, padding=1)
            for in_channels, out_channels in pairwise(channel_counts)
        )
        # With torch's default initialization, activations vanish over six layers and
        # convergence starts late.
        for name, parameter in self.convolutions.named_parameters():
            if name.endswith("weight"):
                nn.init.kaiming_normal_(parameter, nonlinearity="relu")
            else:
                nn.init.zeros_(parameter)
        self.width = channel_counts[-1] * FEATURE_SETS[self.features].band_count // 2**_BLOCK_COUNT
        self.to(memory_format=torch.channels_last)

    def forward(
        self, features: Tensor, lengths: Tensor | None, modulations: Sequence[Modulation] = ()
    ) -> tuple[Tensor, Tensor | None]:
        feature_maps = _mask_feature_maps(features[:, None], lengths)
        for layer_number, convolution in enumerate(self.convolutions, start=1):
            feature_maps = _mask_feature_maps(convolution(feature_maps), lengths)
            is_block_end = layer_number % _CONVOLUTIONS_PER_BLOCK == 0
            if is_block_end:
                # Where the zero padding is the maximum, ReLU would output 0 in any case.
                feature_maps = functional.max_pool2d(feature_maps, 2, ceil_mode=True)
                lengths = halve_lengths(lengths)
            # ReLU commutes with max pooling, and costs a quarter as much after it.
            feature_maps = feature_maps.relu_()
            if is_block_end and modulations:
                modulation = modulations[layer_number // _CONVOLUTIONS_PER_BLOCK - 1]
                feature_maps = modulation.apply(feature_maps, channel_axis=1)
                feature_maps = _mask_feature_maps(feature_maps, lengths)
        return feature_maps.transpose(1, 2).flatten(2), lengths


def _mask_feature_maps(feature_maps: Tensor, lengths: Tensor | None) -> Tensor:
    """Zero the padded frames of `feature_maps`, of shape (batch, channels, frames, bands)."""
    if lengths is None:
        return feature_maps
    return feature_maps * make_frame_mask(lengths, feature_maps.shape[2])[:, None, :, None]
