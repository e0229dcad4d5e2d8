"""A Whisper encoder whose later blocks run at a lower step rate.

Emotion changes far more slowly than Whisper's 50 steps per second, and a block's cost is
proportional to its step rate. The pretrained weights assume the full rate, so this encoder has to
be distilled or fine-tuned.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from intone.errors import RecipeError
from intone.nn.encoders.base import Encoder, concatenate_layer_outputs
from intone.nn.encoders.whisper import WhisperEncoder
from intone.nn.masks import halve_lengths, make_attention_mask


class _StepMerger(nn.Module):
    """Merges every `stride` steps into one: their mean, plus a learned linear correction."""

    def __init__(self, width: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.correction = nn.Linear(stride * width, width)
        nn.init.zeros_(self.correction.weight)
        nn.init.zeros_(self.correction.bias)

    def forward(self, hidden: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor | None]:
        groups = group_steps(hidden, lengths, self.stride)
        normalized = functional.layer_norm(groups, groups.shape[3:])
        merged = groups.mean(dim=2) + self.correction(normalized.flatten(2))
        return merged, None if lengths is None else (lengths + self.stride - 1) // self.stride


def group_steps(hidden: Tensor, lengths: Tensor | None, stride: int) -> Tensor:
    """Reshape (batch, steps, width) to (batch, groups, stride, width).

    A clip's last step is repeated to complete its last group.
    """
    batch_size, step_count, _ = hidden.shape
    starts = stride * torch.arange((step_count + stride - 1) // stride, device=hidden.device)
    indices = starts[:, None] + torch.arange(stride, device=hidden.device)
    if lengths is None:
        return hidden[:, indices.clamp(max=step_count - 1)]
    rows = torch.arange(batch_size, device=hidden.device)[:, None, None]
    return hidden[rows, indices.minimum(lengths[:, None, None] - 1)]


class StridedWhisperEncoder(Encoder):
    """Wraps `whisper`, and divides the step rate by `strides[i]` before block `i + 1`.

    Raises:
        RecipeError: If the rate changes after a block whose output is used.
    """

    def __init__(self, whisper: WhisperEncoder, strides: Sequence[int]) -> None:
        super().__init__()
        if len(strides) > min(whisper.blocks):
            raise RecipeError(
                f"encoder.strides={list(strides)} can have at most {min(whisper.blocks)} values, "
                f"because all of encoder.blocks={list(whisper.blocks)} need the same step rate"
            )
        self.whisper = whisper
        self.features = whisper.features
        self.width = whisper.width
        self.max_frames = whisper.max_frames
        block_width = whisper.width // len(whisper.blocks)
        self.mergers = nn.ModuleDict(
            {
                str(number): _StepMerger(block_width, stride)
                for number, stride in enumerate(strides, start=1)
                if stride > 1
            }
        )

    def forward(self, features: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor | None]:
        hidden = self.whisper.embed_features(features, lengths)
        lengths = halve_lengths(lengths)
        block_outputs = []
        for number, layer in enumerate(self.whisper.layers, start=1):
            if str(number) in self.mergers:
                hidden, lengths = self.mergers[str(number)](hidden, lengths)
            hidden = layer(hidden, make_attention_mask(lengths, hidden.shape[1]))
            if number in self.whisper.blocks:
                block_outputs.append(hidden)
        return concatenate_layer_outputs(block_outputs), lengths
