import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from helpers.audio import RATE, load_sentence
from intone import RecipeError
from intone.features import FEATURE_SETS
from intone.nn.encoders.pretrained import load_pretrained_encoder
from intone.nn.encoders.vgg import VggEncoder

pytestmark = pytest.mark.slow


def test_vgg_encoder_equals_published_layer_order():
    encoder = VggEncoder(4)
    features = torch.randn(2, 37, 80)
    feature_maps = features[:, None]
    for first, second in zip(encoder.convolutions[::2], encoder.convolutions[1::2], strict=True):
        activations = second(first(feature_maps).relu()).relu()
        feature_maps = torch.max_pool2d(activations, 2, ceil_mode=True)
    hidden, _ = encoder(features, None)
    torch.testing.assert_close(hidden, feature_maps.transpose(1, 2).flatten(2))


@torch.no_grad()
def test_whisper_encoder_equals_transformers(encoder_directory):
    from transformers import WhisperModel

    features = torch.randn(1, 3000, 80)
    reference = WhisperModel.from_pretrained(encoder_directory / "whisper").encoder
    states = reference(features.transpose(1, 2), output_hidden_states=True).hidden_states
    expected = torch.cat([torch.layer_norm(states[block], (32,)) for block in (1, 2)], dim=2)
    actual, _ = load_pretrained_encoder(str(encoder_directory / "whisper"), [1, 2])(features, None)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "checkpoint", ["untrained", pytest.param("openai/whisper-small", marks=pytest.mark.network)]
)
@torch.no_grad()
def test_padding_keys_approximate_padded_window(checkpoint, encoder_directory):
    if checkpoint == "untrained":
        encoder = load_pretrained_encoder(str(encoder_directory / "whisper"), [6])
    else:
        try:
            encoder = load_pretrained_encoder(checkpoint, [6])
        except RecipeError:
            pytest.skip("requires the Hugging Face hub")

    def encode_samples(samples):
        features = torch.from_numpy(FEATURE_SETS[encoder.features](samples))
        return encoder(features[None], None)[0]

    speech = load_sentence()
    padded_output = encode_samples(np.pad(speech, (0, 30 * RATE - len(speech))))

    def compute_similarity():
        actual = encode_samples(speech)
        expected = padded_output[:, : actual.shape[1]]
        mean = expected.mean(dim=1)
        return torch.cosine_similarity(actual - mean, expected - mean, dim=2).mean()

    assert compute_similarity() < 0.95
    stored_keys = list(encoder.state_dict())
    encoder.add_padding_keys()
    assert compute_similarity() > 0.98
    assert list(encoder.state_dict()) == stored_keys


def test_load_pretrained_encoder_rejects_block_out_of_range(encoder_directory):
    with pytest.raises(RecipeError, match=r"encoder\.blocks=\[9\].*has 8 blocks"):
        load_pretrained_encoder(str(encoder_directory / "whisper"), [9])


@pytest.mark.parametrize(
    ("replacement", "message"),
    [
        (None, r"lacks the weight encoder\.conv1\.bias"),
        (torch.zeros(5), r"encoder\.conv1\.bias .* has shape \(5,\).* implies \(32,\)"),
    ],
    ids=["missing", "wrong shape"],
)
def test_whisper_encoder_names_invalid_weight(replacement, message, encoder_directory, tmp_path):
    directory = shutil.copytree(encoder_directory / "whisper", tmp_path / "whisper")
    weights = load_file(encoder_directory / "whisper/model.safetensors")
    del weights["encoder.conv1.bias"]
    if replacement is not None:
        weights["encoder.conv1.bias"] = replacement
    save_file(weights, directory / "model.safetensors")
    with pytest.raises(RecipeError, match=message):
        load_pretrained_encoder(str(directory), [1])


def test_wav2vec2_encoder_loads_silently_and_restores_logging(encoder_directory, capfd):
    from transformers import logging as transformers_logging

    transformers_logging.set_verbosity_warning()
    transformers_logging.enable_progress_bar()
    capfd.readouterr()
    load_pretrained_encoder(str(encoder_directory / "wav2vec2"), [1])
    assert capfd.readouterr() == ("", "")
    assert transformers_logging.get_verbosity() == transformers_logging.WARNING
    assert transformers_logging.is_progress_bar_enabled()
