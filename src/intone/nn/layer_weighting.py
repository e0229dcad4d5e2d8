"""The learned combination of a pretrained encoder's layer outputs."""

import torch
from torch import Tensor, nn
from torch.nn import functional

# Without this gain, the hundreds of encoder units would dominate the few auxiliary features.
_AUXILIARY_GAIN = 4


class WeightedLayerSum(nn.Module):
    """A softmax-weighted sum of standardized layer outputs, with an optional projection.

    Args:
        input_width: Width of the concatenated layer outputs plus `auxiliary_width`.
        layer_count: Number of concatenated layer outputs.
        projection_width: Output width of a per-step linear layer with GELU; 0 disables it.
        auxiliary_width: Number of trailing features that bypass the sum.

    Attributes:
        mean: Per-unit mean of the training data, set by the trainer.
        spread: Per-unit standard deviation, likewise. Standardization is necessary because a few
            units of a pretrained encoder have far larger magnitudes than the rest.
        width: Output width.
    """

    def __init__(
        self, input_width: int, layer_count: int, projection_width: int, auxiliary_width: int = 0
    ) -> None:
        super().__init__()
        self.layer_width = (input_width - auxiliary_width) // layer_count
        self.auxiliary_width = auxiliary_width
        self.mean = nn.Buffer(torch.zeros(input_width))
        self.spread = nn.Buffer(torch.ones(input_width))
        self.weights = nn.Parameter(torch.zeros(layer_count))
        combined_width = self.layer_width + auxiliary_width
        self.projection = nn.Linear(combined_width, projection_width) if projection_width else None
        self.width = projection_width or combined_width

    def forward(self, hidden: Tensor) -> Tensor:
        """Map (batch, steps, input_width) to (batch, steps, width)."""
        layer_count = len(self.weights)
        auxiliary_start = layer_count * self.layer_width
        layer_means = self.mean[:auxiliary_start].reshape(layer_count, self.layer_width)
        layer_stds = self.spread[:auxiliary_start].reshape(layer_count, self.layer_width)
        # Standardization is folded into one gain per unit and one shared bias.
        gains = self.weights.softmax(dim=0)[:, None] / layer_stds
        combined = -(gains * layer_means).sum(dim=0).to(hidden.dtype)
        layer_outputs = hidden.split(self.layer_width, dim=2)
        for index in range(layer_count):
            combined = combined + layer_outputs[index] * gains[index].to(hidden.dtype)
        if self.auxiliary_width:
            centered = hidden[:, :, auxiliary_start:] - self.mean[auxiliary_start:]
            auxiliary = _AUXILIARY_GAIN * centered / self.spread[auxiliary_start:]
            combined = torch.cat([combined, auxiliary.to(combined.dtype)], dim=2)
        if self.projection is None:
            return combined
        return functional.gelu(self.projection(combined))
