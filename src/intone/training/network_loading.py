"""Restoring a trained model as a torch module; public as `intone.nn.load_network`."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from intone.audio import SAMPLE_RATE, Samples
from intone.errors import ModelError, RecipeError
from intone.features import FEATURE_SETS
from intone.models import ModelConfig, find_model
from intone.models.scorers import open_scorer
from intone.models.store import WEIGHTS_FILE
from intone.nn.encoders.padding_keys import REFERENCE_SPEECH_SECONDS, synthesize_reference_audio
from intone.nn.network import Network
from intone.training.network_builder import build_network
from intone.training.recipe import Recipe
from intone.utils.validation import check_path

# Of the embedding's norm. Int8 weights cause a few percent.
_MAX_RELATIVE_DIFFERENCE = 0.25


def load_network(
    model: str | os.PathLike[str],
    *,
    encoder: str | os.PathLike[str] | None = None,
    tuned_in: str | os.PathLike[str] | None = None,
) -> Network:
    """Load a model from `intone train` as a torch module, with its encoder.

    Requires the `train` extra. A pretrained encoder is loaded from the Hugging Face hub or its
    cache, as in training. A model stores no local path, so one that its recipe had is passed here.

    Args:
        model: A model directory, or hf://OWNER/NAME[@REVISION].
        encoder: The directory of the pretrained encoder, if the recipe's `encoder.name` was one.
        tuned_in: The directory in the recipe's `encoder.tuned_in`, if any.

    Returns:
        The network, on the CPU and in evaluation mode. It maps the output of `extract_features` to
        a dictionary of "embedding", "attention" and each head's uncalibrated output.

    Raises:
        ModelError: If the model has no torch weights, or its encoder is unavailable or differs.
    """
    check_path(model=model)
    check_path(optional=True, encoder=encoder, tuned_in=tuned_in)
    directory = find_model(model, [WEIGHTS_FILE])
    config = ModelConfig.read(directory)
    weights = _read_weights(directory, os.fspath(model))
    recipe = Recipe.from_dict(config.recipe)
    settings = replace(
        recipe.encoder,
        name=os.fspath(encoder or recipe.encoder.name),
        tuned_in=os.fspath(tuned_in or recipe.encoder.tuned_in),
    )
    if (
        settings.kind == "pretrained"
        and "/" not in settings.name
        and not Path(settings.name).is_dir()
    ):
        raise ModelError(f"the encoder was the directory {settings.name!r}; pass it as encoder=")
    output_sizes = {
        name: len(weights[f"heads.{name}.weight"])
        for name in dict.fromkeys(key.split(".")[1] for key in weights if key.startswith("heads."))
    }
    try:
        with torch.random.fork_rng(devices=[]):
            network = build_network(replace(recipe, encoder=settings), output_sizes)
            _restore_weights(network, weights, has_encoder=not settings.frozen)
    except (RecipeError, RuntimeError) as error:
        raise ModelError(f"cannot rebuild the network of {os.fspath(model)}: {error}") from error
    _check_against_onnx(network.eval(), directory, config)
    return network


def extract_features(network: Network, samples: Samples) -> Tensor:
    """Compute the input of a network for one clip.

    Args:
        network: A network from `load_network`.
        samples: 16 kHz mono audio, of at most the model's `window_seconds`.

    Returns:
        Features of shape (1, frames, bands).
    """
    features = FEATURE_SETS[network.encoder.features](np.asarray(samples, np.float32))
    return torch.tensor(features)[None]


def _read_weights(directory: Path, location: str) -> dict[str, Tensor]:
    path = directory / WEIGHTS_FILE
    if not path.is_file():
        raise ModelError(
            f"{location} has no {WEIGHTS_FILE}: only networks from `intone train` do, and not "
            "baselines or bundled, adapted or converted models"
        )
    try:
        return load_file(path)
    except SafetensorError as error:
        raise ModelError(f"{path} is corrupt: {error}") from error


def _restore_weights(network: Network, weights: dict[str, Tensor], *, has_encoder: bool) -> None:
    for name in network.heads:
        if (matrix := weights.get(f"probes.{name}.weight")) is not None:
            network.probes[name] = nn.Linear(matrix.shape[1], matrix.shape[0])
    encoder_weights = {} if has_encoder else network.encoder.state_dict(prefix="encoder.")
    network.load_state_dict(encoder_weights | weights)


@torch.no_grad()
def _check_against_onnx(network: Network, directory: Path, config: ModelConfig) -> None:
    """Detect other pretrained weights of the same shape, which would load without an error."""
    samples = synthesize_reference_audio(REFERENCE_SPEECH_SECONDS)[:SAMPLE_RATE]
    expected = open_scorer(directory, config)(samples)["embedding"]
    actual = network(extract_features(network, samples))["embedding"].numpy()
    if not np.linalg.norm(actual - expected) <= _MAX_RELATIVE_DIFFERENCE * np.linalg.norm(expected):
        raise ModelError(
            f"the rebuilt network does not reproduce the model in {directory}; "
            "pass the encoder that it was trained with as encoder="
        )
