"""A truncated Whisper encoder (Radford et al. 2022) that runs without padding to 30 s.

Attribute names match the keys of the published checkpoints.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from intone.errors import RecipeError
from intone.features import FEATURE_SETS
from intone.nn.checkpoints import index_checkpoint_weights
from intone.nn.encoders import padding_keys
from intone.nn.encoders.attention import StaticKeyValues, compute_attention, split_heads
from intone.nn.encoders.base import Encoder, concatenate_layer_outputs
from intone.nn.masks import halve_lengths, make_attention_mask, mask_padding

STEPS_PER_SECOND = 50
FRAMES_PER_STEP = 2
_KERNEL_SIZE = 3


class _SelfAttention(nn.Module):
    """Self-attention, with optional static keys that approximate Whisper's padding."""

    def __init__(self, width: int, head_count: int) -> None:
        super().__init__()
        self.head_count = head_count
        self.q_proj = nn.Linear(width, width)
        self.k_proj = nn.Linear(width, width, bias=False)
        self.v_proj = nn.Linear(width, width)
        self.out_proj = nn.Linear(width, width)
        self.has_padding_keys = False

    def forward(self, hidden: Tensor, mask: Tensor | None) -> Tensor:
        static = None
        if self.has_padding_keys:
            static = StaticKeyValues(self.static_keys, self.static_values, self.static_score_bias)
        query = self.q_proj(hidden)
        key = self.k_proj(hidden)
        value = self.v_proj(hidden)
        return self.out_proj(compute_attention(query, key, value, self.head_count, mask, static))

    def set_padding_keys(self, padding_inputs: Tensor) -> None:
        """Cluster the keys of `padding_inputs`, this layer's input at padded steps."""
        keys = split_heads(self.k_proj(padding_inputs), self.head_count)[0]
        values = split_heads(self.v_proj(padding_inputs), self.head_count)[0]
        static = padding_keys.cluster_keys(keys, values)
        # These buffers are derived from the weights, so checkpoints do not store them.
        self.static_keys = nn.Buffer(static.keys, persistent=False)
        self.static_values = nn.Buffer(static.values, persistent=False)
        self.static_score_bias = nn.Buffer(static.score_bias, persistent=False)
        self.has_padding_keys = True


class _EncoderBlock(nn.Module):
    def __init__(self, width: int, head_count: int, feed_forward_width: int) -> None:
        super().__init__()
        self.self_attn_layer_norm = nn.LayerNorm(width)
        self.self_attn = _SelfAttention(width, head_count)
        self.final_layer_norm = nn.LayerNorm(width)
        self.fc1 = nn.Linear(width, feed_forward_width)
        self.fc2 = nn.Linear(feed_forward_width, width)

    def forward(self, hidden: Tensor, mask: Tensor | None) -> Tensor:
        hidden = hidden + self.self_attn(self.self_attn_layer_norm(hidden), mask)
        return hidden + self.fc2(functional.gelu(self.fc1(self.final_layer_norm(hidden))))


class _MatMulConv1d(nn.Linear):
    """A convolution as a matrix product, which ONNX Runtime runs much faster in int8."""

    def __init__(self, in_channels: int, out_channels: int, stride: int) -> None:
        super().__init__(_KERNEL_SIZE * in_channels, out_channels)
        self.stride = stride

    def forward(self, input: Tensor) -> Tensor:
        padded = functional.pad(input, (0, 0, 1, 1))
        previous_frames = padded[:, : -2 : self.stride]
        current_frames = padded[:, 1 : -1 : self.stride]
        next_frames = padded[:, 2 :: self.stride]
        return super().forward(torch.cat([previous_frames, current_frames, next_frames], dim=2))


class WhisperEncoder(Encoder):
    """The first blocks of a Whisper encoder, randomly initialized until `load_checkpoint`.

    Args:
        config: The contents of the checkpoint's config.json.
        blocks: 1-based numbers of the blocks whose outputs are concatenated. Blocks after
            `max(blocks)` are not built.
    """

    def __init__(self, config: Mapping[str, Any], blocks: Sequence[int]) -> None:
        super().__init__()
        model_width = config["d_model"]
        band_count = config["num_mel_bins"]
        max_steps = config["max_source_positions"]
        self.features = f"whisper-{band_count}"
        self.blocks = tuple(blocks)
        self.max_frames = FRAMES_PER_STEP * max_steps
        self.conv1 = _MatMulConv1d(band_count, model_width, stride=1)
        self.conv2 = _MatMulConv1d(model_width, model_width, stride=FRAMES_PER_STEP)
        self.positions: Tensor = nn.Buffer(torch.zeros(max_steps, model_width))
        self.layers = nn.ModuleList(
            _EncoderBlock(model_width, config["encoder_attention_heads"], config["encoder_ffn_dim"])
            for _ in range(max(blocks))
        )
        self.width = len(blocks) * model_width

    def load_checkpoint(self, directory: Path) -> None:
        """Load the encoder weights of the transformers Whisper checkpoint in `directory`.

        Raises:
            ModelError: If the checkpoint's files are missing or corrupt.
            RecipeError: If a weight is missing or has an unexpected shape.
        """
        readers = {
            key.partition("encoder.")[2]: read_weight
            for key, read_weight in index_checkpoint_weights(directory).items()
        }
        for name, target in self.state_dict().items():
            key_suffix = "embed_positions.weight" if name == "positions" else name
            if key_suffix not in readers:
                raise RecipeError(
                    f"the Whisper checkpoint {directory} lacks the weight encoder.{key_suffix}"
                )
            weight = readers[key_suffix]()
            if weight.ndim == 3:  # A convolution: (out_channels, in_channels, kernel_size).
                weight = weight.transpose(1, 2).flatten(1)
            if weight.shape != target.shape:
                raise RecipeError(
                    f"encoder.{key_suffix} in {directory} has shape {tuple(weight.shape)}, "
                    f"but config.json implies {tuple(target.shape)}"
                )
            target.copy_(weight)

    @torch.no_grad()
    def add_padding_keys(self) -> None:
        """Encode one padded reference window, and store its padding keys in every block."""
        samples = padding_keys.synthesize_reference_audio(len(self.positions) / STEPS_PER_SECOND)
        features = torch.from_numpy(FEATURE_SETS[self.features](samples))
        hidden = self.embed_features(features[None], None)
        padding_start = padding_keys.REFERENCE_SPEECH_SECONDS * STEPS_PER_SECOND
        for layer in self.layers:
            assert isinstance(layer, _EncoderBlock)
            padding_inputs = layer.self_attn_layer_norm(hidden[:, padding_start:])
            hidden = layer(hidden, None)
            layer.self_attn.set_padding_keys(padding_inputs)

    def embed_features(self, features: Tensor, lengths: Tensor | None) -> Tensor:
        """Return the input of the first block: two convolutions plus the position embedding."""
        hidden = functional.gelu(self.conv1(mask_padding(features, lengths)))
        hidden = functional.gelu(self.conv2(mask_padding(hidden, lengths)))
        return hidden + self.positions[: hidden.shape[1]]

    def forward(self, features: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor | None]:
        hidden = self.embed_features(features, lengths)
        lengths = halve_lengths(lengths)
        mask = make_attention_mask(lengths, hidden.shape[1])
        block_outputs = []
        for block_number, layer in enumerate(self.layers, start=1):
            hidden = layer(hidden, mask)
            if block_number in self.blocks:
                block_outputs.append(hidden)
        return concatenate_layer_outputs(block_outputs), lengths
