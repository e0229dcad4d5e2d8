"""Encoders that fuse frame-level prosody, voice quality and Teager energy into hidden states."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from intone.features import PROSODY_SUFFIX, prosody
from intone.nn.conditioning import Modulation
from intone.nn.encoders.base import Encoder
from intone.nn.encoders.whisper import FRAMES_PER_STEP, WhisperEncoder
from intone.nn.masks import mask_padding

_BRANCH_WIDTH = 64
_BRANCH_KERNEL_FRAMES = 5


class ProsodyWhisperEncoder(Encoder):
    """Encodes the mel bands with `whisper` and appends F0, loudness and voice quality features."""

    def __init__(self, whisper: WhisperEncoder) -> None:
        super().__init__()
        self.whisper = whisper
        self.features = whisper.features + PROSODY_SUFFIX
        self.max_frames = whisper.max_frames
        self.auxiliary_width = prosody.FEATURE_COUNT
        self.width = whisper.width + self.auxiliary_width

    def forward(self, features: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor | None]:
        hidden, lengths = self.whisper(features[:, :, : -self.auxiliary_width], lengths)
        prosodic_features = features[:, ::FRAMES_PER_STEP, -self.auxiliary_width :]
        return torch.cat([hidden, prosodic_features.to(hidden.dtype)], dim=2), lengths


class ProsodyFusionEncoder(Encoder):
    """Adds the output of a convolutional prosody branch to the hidden states of `spectral`.

    A sum, unlike a concatenation, keeps the width divisible by the pooling heads, and gives every
    head the prosody features.

    Args:
        spectral: A VGG or transformer encoder, which receives the filterbank bands.
    """

    def __init__(self, spectral: Encoder) -> None:
        super().__init__()
        self.spectral = spectral
        self.features = spectral.features + PROSODY_SUFFIX
        self.width = spectral.width
        self.max_frames = spectral.max_frames
        self.truncates_input = spectral.truncates_input
        self.block_widths = spectral.block_widths
        # One seed then initializes all other weights identically with and without the branch.
        with torch.random.fork_rng(devices=[]):
            self.convolution = nn.Conv1d(
                prosody.FEATURE_COUNT,
                _BRANCH_WIDTH,
                _BRANCH_KERNEL_FRAMES,
                padding=_BRANCH_KERNEL_FRAMES // 2,
            )
            self.projection = nn.Linear(_BRANCH_WIDTH, self.width)

    def forward(
        self, features: Tensor, lengths: Tensor | None, modulations: Sequence[Modulation] = ()
    ) -> tuple[Tensor, Tensor | None]:
        bands = features[:, :, : -prosody.FEATURE_COUNT]
        hidden, step_counts = self.spectral(bands, lengths, modulations)

        branch = mask_padding(features[:, :, -prosody.FEATURE_COUNT :], lengths)
        branch = self.convolution(branch.transpose(1, 2)).transpose(1, 2)
        # After ReLU, zero padding cannot exceed a valid frame in the max pooling.
        branch = mask_padding(branch.relu(), lengths)[:, None]
        for _ in range(self.spectral.halving_count):
            branch = functional.max_pool2d(branch, (2, 1), ceil_mode=True)
        return hidden + self.projection(branch[:, 0]), step_counts
