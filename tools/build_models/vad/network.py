"""The VAD network: a small causal CNN with a finite receptive field."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from intone.features.vad import VAD_BAND_COUNT

_CHANNEL_COUNT = 64
_DILATIONS = (1, 2, 4, 8, 16)
_PEAK_WINDOW_FRAMES = 40  # Levels are relative to the maximum band power of the last 0.8 s.
_LOG_DYNAMIC_RANGE = math.log(1e6)  # Levels are clamped at 60 dB below that maximum.
_STEM_CONTEXT_FRAMES = 4

# The lookahead of each output. The low-latency output locates speech boundaries. The other has
# most of a word as context, and distinguishes speech from sounds such as crying or barking.
DELAY_FRAMES = (4, 18)
FEATURE_CONTEXT_FRAMES = _PEAK_WINDOW_FRAMES - 1 + _STEM_CONTEXT_FRAMES
STATE_FRAMES = 2 * sum(_DILATIONS)
CONTEXT_FRAMES = FEATURE_CONTEXT_FRAMES + STATE_FRAMES


class VadNetwork(nn.Module):
    """Has no temporal padding: each output depends on one frame and CONTEXT_FRAMES before it."""

    def __init__(self) -> None:
        super().__init__()
        # Convolution along the frequency axis detects harmonics at any pitch.
        self.stem = nn.Sequential(
            nn.Conv2d(1, 16, (3, 5), stride=(1, 2), padding=(0, 2)),
            nn.ReLU(),
            nn.Conv2d(16, 16, (3, 3), stride=(1, 2), padding=(0, 1)),
            nn.ReLU(),
        )
        self.projection = nn.Linear(16 * VAD_BAND_COUNT // 4, _CHANNEL_COUNT)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.Conv1d(_CHANNEL_COUNT, _CHANNEL_COUNT, 3, dilation=dilation),
                nn.BatchNorm1d(_CHANNEL_COUNT),
                nn.ReLU(),
            )
            for dilation in _DILATIONS
        )
        self.output = nn.Conv1d(_CHANNEL_COUNT, len(DELAY_FRAMES), 1)

    def forward(self, mel_power: Tensor) -> Tensor:
        """Map (batch, CONTEXT_FRAMES + frames, bands) to logits of shape (batch, 2, frames)."""
        hidden = self.encode_frames(mel_power).transpose(1, 2)
        for block, dilation in zip(self.blocks, _DILATIONS, strict=True):
            hidden = _drop_first_frames(hidden, 2 * dilation, dim=2) + block(hidden)
        return self.output(hidden)

    def encode_frames(self, mel_power: Tensor) -> Tensor:
        """Map (batch, FEATURE_CONTEXT_FRAMES + frames, bands) to (batch, frames, channels)."""
        # The exporter would drop an unscaled floor, 1e-16, as zero. The scale cancels below.
        log_power = torch.log(1e10 * mel_power[:, None] + 1e-6)
        frame_peaks = log_power.amax(dim=3, keepdim=True)
        # torch.export specializes the length of max_pool1d's input, but not of max_pool2d's.
        running_peaks = functional.max_pool2d(frame_peaks, (_PEAK_WINDOW_FRAMES, 1), stride=1)
        level = _drop_first_frames(log_power, _PEAK_WINDOW_FRAMES - 1, dim=2) - running_peaks
        normalized = level.clamp(min=-_LOG_DYNAMIC_RANGE) * (2 / _LOG_DYNAMIC_RANGE) + 1
        feature_maps = self.stem(normalized)  # (batch, channels, frames, bands)
        return self.projection(feature_maps.permute(0, 2, 3, 1).flatten(2))


class StatefulVadNetwork(nn.Module):
    """The exported form of `network`, which keeps each block's past inputs in a state tensor.

    A live stream adds about twelve frames per call, so recomputing the context would dominate.
    """

    def __init__(self, network: VadNetwork) -> None:
        super().__init__()
        self.network = network.eval()
        self.blocks = nn.ModuleList(
            _to_linear(fuse_conv_bn_eval(convolution, normalization))
            for convolution, normalization, _ in (block.children() for block in network.blocks)
        )
        self.output = _to_linear(network.output)

    def forward(self, mel_power: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return logits of shape (frames, 2), and the state for the next call.

        Args:
            mel_power: Shape (1, FEATURE_CONTEXT_FRAMES + frames, bands).
            state: Shape (STATE_FRAMES, channels).
        """
        hidden = self.network.encode_frames(mel_power)[0]
        histories = state.split([2 * dilation for dilation in _DILATIONS])
        next_histories = []
        for block, dilation, history in zip(self.blocks, _DILATIONS, histories, strict=True):
            inputs = torch.cat([history, hidden])
            next_histories.append(inputs[-2 * dilation :])
            taps = torch.cat([inputs[: -2 * dilation], inputs[dilation:-dilation], hidden], dim=1)
            hidden = hidden + block(taps).relu()
        return self.output(hidden), torch.cat(next_histories)


def _to_linear(convolution: nn.Conv1d) -> nn.Linear:
    """Return the layer that computes `convolution` from its concatenated taps."""
    weight = convolution.weight.transpose(1, 2).flatten(1)
    linear = nn.Linear(weight.shape[1], len(weight))
    linear.load_state_dict({"weight": weight, "bias": convolution.bias})
    return linear


def _drop_first_frames(values: Tensor, frame_count: int, dim: int) -> Tensor:
    # A slice clamps its bounds, which makes the symbolic shapes of torch.export slow to simplify.
    return values.narrow(dim, frame_count, values.shape[dim] - frame_count)
