import shutil

import pytest
import torch

import intone
import intone.nn
from helpers.audio import load_sentence
from helpers.hub import serve_mock_hub
from helpers.training import SMALL_SYSTEM_SETTINGS, skip_report
from intone.models.scorers import open_scorer

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def frozen_model(toy_table, small_settings, tmp_path_factory):
    """A model with a frozen pretrained encoder, a probe and a rating head."""
    directory = tmp_path_factory.mktemp("frozen")
    settings = small_settings | {"augmentation.voices_below": 0}
    with skip_report():
        intone.train(toy_table, directory, settings=settings, folds=1, ratings=["tempo"])
    return directory


def assert_network_equals_model(network, directory):
    recognizer = intone.load(directory)
    expected = open_scorer(directory, recognizer.config)(load_sentence())
    outputs = network(intone.nn.extract_features(network, load_sentence()))
    assert outputs.keys() == expected.keys()
    for name, values in outputs.items():
        torch.testing.assert_close(values, torch.from_numpy(expected[name]), atol=2e-3, rtol=1e-3)


def test_load_network_restores_a_frozen_encoder_and_probes(frozen_model, encoder_directory):
    random_state = torch.get_rng_state()
    network = intone.nn.load_network(frozen_model, encoder=encoder_directory / "whisper")
    assert torch.equal(torch.get_rng_state(), random_state)
    assert not network.training
    assert_network_equals_model(network, frozen_model)


def test_load_network_restores_a_trainable_network_from_the_hub(toy_table, tmp_path):
    settings = SMALL_SYSTEM_SETTINGS["aromi"] | {"training.max_steps": 4}
    with skip_report():
        intone.train(toy_table, tmp_path / "model", recipe="aromi", settings=settings, folds=1)
    with serve_mock_hub(tmp_path / "cache") as hub:
        hub.publish("lab/aromi", tmp_path / "model")
        network = intone.nn.load_network("hf://lab/aromi")
    assert_network_equals_model(network, tmp_path / "model")
    network(intone.nn.extract_features(network, load_sentence()))["logits"].sum().backward()
    assert all(parameter.grad is not None for parameter in network.encoder.parameters())


def test_load_network_asks_for_a_local_encoder(frozen_model):
    with pytest.raises(intone.ModelError, match="'whisper'; pass it as encoder="):
        intone.nn.load_network(frozen_model)


def test_load_network_rejects_other_encoder_weights(frozen_model, encoder_directory, tmp_path):
    from safetensors.torch import load_file, save_file

    other_directory = shutil.copytree(encoder_directory / "whisper", tmp_path / "other")
    weights = load_file(other_directory / "model.safetensors")
    flipped_weights = {name: values.flip(0) for name, values in weights.items()}
    save_file(flipped_weights, other_directory / "model.safetensors")
    with pytest.raises(intone.ModelError, match="does not reproduce the model"):
        intone.nn.load_network(frozen_model, encoder=other_directory)


def test_load_network_rejects_a_model_without_torch_weights():
    with pytest.raises(intone.ModelError, match="only networks from `intone train`"):
        intone.nn.load_network("fast")
