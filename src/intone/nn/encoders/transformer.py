"""The transformer encoder of Nediyanchath, Paramasivam and Yenigalla 2020."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from intone.features import FEATURE_SETS
from intone.nn.conditioning import Modulation
from intone.nn.encoders.attention import compute_attention
from intone.nn.encoders.base import Encoder
from intone.nn.masks import make_attention_mask

_WIDTH = FEATURE_SETS["lfbe"].band_count  # There is no input projection.
_HEAD_COUNT = 8
_FEED_FORWARD_WIDTH = 256
_FEED_FORWARD_DROPOUT = 0.1


class _TransformerLayer(nn.Module):
    """A pre-norm layer, which is stable at the published learning rate of 1e-3."""

    def __init__(self, attention_dropout: float, attention_output_dropout: float) -> None:
        super().__init__()
        self.attention_dropout = attention_dropout
        self.attention_output_dropout = attention_output_dropout
        self.attention_norm = nn.LayerNorm(_WIDTH)
        self.projections = nn.Linear(_WIDTH, 3 * _WIDTH)
        self.attention_output = nn.Linear(_WIDTH, _WIDTH)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(_WIDTH),
            nn.Linear(_WIDTH, _FEED_FORWARD_WIDTH),
            nn.GELU(),
            nn.Linear(_FEED_FORWARD_WIDTH, _WIDTH),
        )

    def forward(self, hidden: Tensor, mask: Tensor | None) -> Tensor:
        query, key, value = self.projections(self.attention_norm(hidden)).split(_WIDTH, dim=2)
        dropout = self.attention_dropout if self.training else 0.0
        context = compute_attention(query, key, value, _HEAD_COUNT, mask, dropout=dropout)
        attended = self.attention_output(context)
        hidden = hidden + functional.dropout(attended, self.attention_output_dropout, self.training)
        transformed = self.feed_forward(hidden)
        return hidden + functional.dropout(transformed, _FEED_FORWARD_DROPOUT, self.training)


class TransformerEncoder(Encoder):
    """A small transformer on log filterbank energies, trained from random initialization.

    Args:
        layer_count: Number of transformer layers.
        position_embedding: Whether to add a learned position embedding to the input.
        attention_dropout: Dropout probability of the attention weights.
        attention_output_dropout: Dropout probability of the attention branch's output.
    """

    features = "lfbe"
    width = _WIDTH
    max_frames = 260  # 6 s
    truncates_input = True

    def __init__(
        self,
        layer_count: int = 6,
        *,
        position_embedding: bool = True,
        attention_dropout: float = 0.0,
        attention_output_dropout: float = 0.1,
    ) -> None:
        super().__init__()
        self.block_widths = [_WIDTH] * layer_count
        self.layers = nn.ModuleList(
            _TransformerLayer(attention_dropout, attention_output_dropout)
            for _ in range(layer_count)
        )
        self.norm = nn.LayerNorm(_WIDTH)
        # Sampled even if unused, so that one seed initializes all other weights identically in
        # both variants.
        positions = nn.Parameter(0.02 * torch.randn(self.max_frames, _WIDTH))
        self.positions = positions if position_embedding else None

    def forward(
        self, features: Tensor, lengths: Tensor | None, modulations: Sequence[Modulation] = ()
    ) -> tuple[Tensor, Tensor | None]:
        frame_count = features.shape[1]
        hidden = features if self.positions is None else features + self.positions[:frame_count]
        mask = make_attention_mask(lengths, frame_count)
        for index, layer in enumerate(self.layers):
            if modulations:
                hidden = modulations[index].apply(hidden, channel_axis=2)
            hidden = layer(hidden, mask)
        return self.norm(hidden), lengths
