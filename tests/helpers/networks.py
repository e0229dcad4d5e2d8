"""Small, randomly initialized networks. Importing this module imports torch."""

import numpy as np
import torch

from helpers.audio import load_sentence
from intone.features import FEATURE_SETS
from intone.training.network_builder import build_network
from intone.training.recipe_loading import load_recipe

POOLING_KINDS = ["mean", "statistics", "self-attention", "multi-head", "double-multi-head"]
ENCODER_NAMES = ["vgg", "transformer", "whisper", "whisper+prosody", "wav2vec2"]
OUTPUT_WIDTHS = {"logits": 7, "second_logits": 2, "ratings": 1}


def build_small_network(encoder_name, pooling_kind, encoder_directory, blocks=(2, 3)):
    """Build a network in evaluation mode. `blocks` applies only to pretrained encoders."""
    if encoder_name == "vgg":
        recipe_name = "aromi"
        settings = {"encoder.channels": 4}
    elif encoder_name == "transformer":
        recipe_name = "nediyanchath"
        settings = {"encoder.layers": 2}
    else:
        recipe_name = "fine-tune"
        settings = {
            "encoder.name": encoder_directory / encoder_name.removesuffix("+prosody"),
            "encoder.blocks": list(blocks),
            "encoder.projection": 16,
            "encoder.prosody": encoder_name.endswith("+prosody"),
        }
    settings |= {"pooling.kind": pooling_kind, "pooling.heads": 4}
    return build_network(load_recipe(recipe_name, settings), OUTPUT_WIDTHS).eval()


def compute_features(network, sample_count):
    """Return the input features of `sample_count` samples of speech, shape (frames, bands)."""
    samples = np.resize(load_sentence(), sample_count)
    return torch.from_numpy(FEATURE_SETS[network.encoder.features](samples))


def count_parameters(module):
    return sum(parameter.numel() for parameter in module.parameters())
