"""Deep speaker conditioning (Triantafyllopoulos et al. 2021), as proposed by Aromí 2021.

An auxiliary network embeds a neutral reference sample of the speaker. The embedding scales and
shifts the channels of each encoder block (feature-wise linear modulation, FiLM).
"""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor, nn

from intone.nn.masks import mask_padding

SPEAKER_EMBEDDING_WIDTH = 32
_HIDDEN_WIDTH = 64


class Modulation(NamedTuple):
    """A per-clip affine transform of one block's channels; both fields are (batch, channels)."""

    scale: Tensor
    shift: Tensor

    def apply(self, values: Tensor, channel_axis: int) -> Tensor:
        """Return `values * scale + shift`, for `values` whose first axis is the batch."""
        shape = [-1] + [1] * (values.ndim - 1)
        shape[channel_axis] = self.scale.shape[1]
        return values * self.scale.reshape(shape) + self.shift.reshape(shape)


class SpeakerConditioner(nn.Module):
    """Embeds reference samples, and maps an embedding to one `Modulation` per encoder block.

    Args:
        band_count: Width of the reference's features.
        block_widths: Channel count of each modulated block.
    """

    def __init__(self, band_count: int, block_widths: Sequence[int]) -> None:
        super().__init__()
        self.frame_layers = nn.Sequential(
            nn.Linear(band_count, _HIDDEN_WIDTH),
            nn.ReLU(),
            nn.Linear(_HIDDEN_WIDTH, _HIDDEN_WIDTH),
            nn.ReLU(),
            nn.Linear(_HIDDEN_WIDTH, SPEAKER_EMBEDDING_WIDTH),
        )
        self.film_layers = nn.ModuleList(
            nn.Linear(SPEAKER_EMBEDDING_WIDTH, 2 * width) for width in block_widths
        )
        # Training starts from the identity transform, and so from the unconditioned network.
        for parameter in self.film_layers.parameters():
            nn.init.zeros_(parameter)

    def embed_references(self, features: Tensor, lengths: Tensor | None) -> Tensor:
        """Map normalized (batch, frames, bands) features to (batch, SPEAKER_EMBEDDING_WIDTH).

        The embedding is a mean over frames, so that of several samples is the length-weighted
        mean of theirs. A length of 0 gives the zero vector, which means "no reference".
        """
        frame_embeddings = self.frame_layers(features).float()
        if lengths is None:
            return frame_embeddings.mean(dim=1)
        return mask_padding(frame_embeddings, lengths).sum(dim=1) / lengths.clamp(min=1)[:, None]

    def forward(self, speaker_embeddings: Tensor) -> list[Modulation]:
        """Return each block's modulation for (batch, SPEAKER_EMBEDDING_WIDTH) embeddings."""
        bounded_embeddings = speaker_embeddings.tanh()
        modulations = []
        for layer in self.film_layers:
            # In bfloat16, adding 1 would round a small scale offset to zero.
            scale_offset, shift = layer(bounded_embeddings).float().chunk(2, dim=1)
            modulations.append(Modulation(1 + scale_offset, shift))
        return modulations
