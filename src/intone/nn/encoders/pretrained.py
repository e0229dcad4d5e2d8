"""Loading pretrained encoders from the Hugging Face hub or a local directory."""

from collections.abc import Sequence
from pathlib import Path

from intone.errors import ModelError, RecipeError
from intone.models.hub import HubReference
from intone.nn import checkpoints
from intone.nn.encoders.base import Encoder
from intone.nn.encoders.wav2vec2 import WAV2VEC2_MODEL_TYPES, Wav2Vec2Encoder
from intone.nn.encoders.whisper import WhisperEncoder

_MODEL_TYPES = ("whisper", *WAV2VEC2_MODEL_TYPES)


def load_pretrained_encoder(name: str, blocks: Sequence[int]) -> Encoder:
    """Load the first `max(blocks)` transformer blocks of a pretrained encoder.

    Args:
        name: A checkpoint directory or a Hugging Face repository ID.
        blocks: 1-based numbers of the blocks whose outputs the encoder concatenates.

    Raises:
        RecipeError: If the checkpoint is unavailable, incomplete, of an unsupported model type,
            or has fewer than `max(blocks)` blocks.
    """
    try:
        return _load_encoder(name, blocks)
    except ModelError as error:
        raise RecipeError(f"encoder.name={name!r}: {error}") from error


def _load_encoder(name: str, blocks: Sequence[int]) -> Encoder:
    directory = fetch_checkpoint_directory(name)
    config = checkpoints.read_checkpoint_config(directory)
    model_type = config.get("model_type")
    if model_type not in _MODEL_TYPES:
        raise RecipeError(
            f"encoder.name={name!r} has the unsupported model_type {model_type!r}; "
            f"expected one of {', '.join(_MODEL_TYPES)}"
        )
    is_whisper = model_type == "whisper"
    block_count = config["encoder_layers" if is_whisper else "num_hidden_layers"]
    if max(blocks) > block_count:
        middle_block = max(1, block_count // 2)
        raise RecipeError(
            f"encoder.blocks={list(blocks)} is out of range: {name!r} has {block_count} blocks; "
            f"try --set encoder.blocks={middle_block},{middle_block + 1}"
        )
    if not is_whisper:
        return Wav2Vec2Encoder(directory, blocks)
    encoder = WhisperEncoder(config, blocks)
    encoder.load_checkpoint(directory)
    return encoder


def fetch_checkpoint_directory(name: str) -> Path:
    """Return the local directory of a checkpoint, downloading it only if it is not cached.

    Args:
        name: A checkpoint directory or a Hugging Face repository ID.

    Raises:
        RecipeError: If `name` is not a directory and the download fails.
    """
    if Path(name).is_dir():
        return Path(name)
    try:
        reference = HubReference.parse(name)
        cached_directory = checkpoints.find_cached_checkpoint(reference)
        return cached_directory or checkpoints.download_checkpoint(reference)
    except ModelError as error:
        raise RecipeError(f"encoder.name={name!r} is not a directory, and {error}") from error
