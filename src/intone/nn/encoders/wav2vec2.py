"""Truncated encoders of the wav2vec2 family: wav2vec 2.0, XLS-R, HuBERT, WavLM and data2vec."""

from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from intone.errors import RecipeError
from intone.nn.checkpoints import suppress_transformers_output
from intone.nn.encoders.base import Encoder, concatenate_layer_outputs

WAV2VEC2_MODEL_TYPES = (
    "wav2vec2",
    "hubert",
    "wavlm",
    "data2vec-audio",
    "unispeech",
    "unispeech-sat",
)
PRETRAINING_ONLY_WEIGHTS = {"masked_spec_embed"}


class Wav2Vec2Encoder(Encoder):
    """The first blocks of a transformers checkpoint of the wav2vec2 family.

    Args:
        directory: The checkpoint directory.
        blocks: 1-based numbers of the blocks whose outputs are concatenated.

    Raises:
        RecipeError: If the checkpoint cannot be loaded or lacks weights.
    """

    features = "waveform"

    def __init__(self, directory: Path, blocks: Sequence[int]) -> None:
        super().__init__()
        import transformers

        try:
            with suppress_transformers_output():
                self.model, loading_info = transformers.AutoModel.from_pretrained(
                    str(directory),
                    num_hidden_layers=max(blocks),
                    layerdrop=0.0,
                    mask_time_prob=0.0,  # Time masking uses NumPy's unseeded global generator.
                    attn_implementation="eager",
                    dtype=torch.float32,
                    trust_remote_code=False,
                    output_loading_info=True,
                )
        except (OSError, RuntimeError, ValueError, SafetensorError) as error:
            raise RecipeError(f"cannot load the encoder in {directory}: {error}") from error
        # transformers initializes missing weights randomly instead of raising an error.
        missing_keys = set(loading_info["missing_keys"]) - PRETRAINING_ONLY_WEIGHTS
        if missing_keys:
            raise RecipeError(
                f"the checkpoint in {directory} lacks {len(missing_keys)} weight tensors, "
                f"such as {min(missing_keys)}"
            )
        self.blocks = tuple(blocks)
        self.width = len(blocks) * self.model.config.hidden_size

    def forward(self, features: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor | None]:
        if lengths is None:
            return self._encode_unpadded(features), None
        # Many of these models normalize over time in their first layer, where padding would
        # change the statistics, so each clip is encoded separately.
        outputs = [
            self._encode_unpadded(waveform[None, :length])[0]
            for waveform, length in zip(features, lengths.tolist(), strict=True)
        ]
        step_counts = lengths.new_tensor([len(output) for output in outputs])
        return nn.utils.rnn.pad_sequence(outputs, batch_first=True), step_counts

    def _encode_unpadded(self, features: Tensor) -> Tensor:
        hidden_states = self.model(features[:, :, 0], output_hidden_states=True).hidden_states
        return concatenate_layer_outputs([hidden_states[block] for block in self.blocks])
