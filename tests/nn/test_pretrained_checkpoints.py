import shutil

import pytest

from helpers.hub import serve_mock_hub
from intone import RecipeError

pytestmark = pytest.mark.slow


def test_load_pretrained_encoder_rejects_mismatched_keys(encoder_directory, tmp_path):
    from safetensors.torch import load_file, save_file

    from intone.nn.encoders.pretrained import load_pretrained_encoder

    checkpoint_directory = shutil.copytree(encoder_directory / "wav2vec2", tmp_path / "encoder")
    weights_path = checkpoint_directory / "model.safetensors"
    renamed_weights = {f"other.{name}": values for name, values in load_file(weights_path).items()}
    save_file(renamed_weights, weights_path)
    with pytest.raises(RecipeError, match="lacks"):
        load_pretrained_encoder(str(checkpoint_directory), [1])


@pytest.fixture
def hub(tmp_path):
    with serve_mock_hub(tmp_path / "cache") as mock_hub:
        yield mock_hub


def copy_checkpoint(source_directory, target_directory, layout):
    """Save the checkpoint again, as safetensors shards or as a pickle."""
    import torch
    from transformers import AutoModel

    model = AutoModel.from_pretrained(source_directory)
    if layout == "shards":
        model.save_pretrained(target_directory, max_shard_size="40kB")
    else:
        model.config.save_pretrained(target_directory)
        torch.save(model.state_dict(), target_directory / "pytorch_model.bin")
    return target_directory


@pytest.mark.parametrize("layout", ["shards", "pickle"])
@pytest.mark.parametrize("family", ["whisper", "wav2vec2"])
def test_load_pretrained_encoder_reads_every_layout_from_the_hub_and_its_cache(
    family, layout, encoder_directory, hub, tmp_path
):
    import torch

    from intone.nn.encoders.pretrained import load_pretrained_encoder

    expected = load_pretrained_encoder(str(encoder_directory / family), [2]).state_dict()
    directory = copy_checkpoint(encoder_directory / family, tmp_path / "checkpoint", layout)
    hub.publish("lab/encoder", directory)
    for name in (str(directory), "lab/encoder", "lab/encoder"):
        hub.requested_paths.clear()
        weights = load_pretrained_encoder(name, [2]).state_dict()
        torch.testing.assert_close(weights, expected, rtol=0, atol=0)
    assert hub.requested_paths == []


def test_load_pretrained_encoder_completes_an_interrupted_download(
    encoder_directory, hub, tmp_path
):
    from intone.nn.encoders.pretrained import fetch_checkpoint_directory, load_pretrained_encoder

    directory = copy_checkpoint(encoder_directory / "wav2vec2", tmp_path / "checkpoint", "shards")
    hub.publish("lab/encoder", directory)
    shard_path = min(fetch_checkpoint_directory("lab/encoder").glob("model-*"))
    shard_path.unlink()
    load_pretrained_encoder("lab/encoder", [1])
    assert shard_path.is_file()


@pytest.mark.parametrize(
    ("name", "message"),
    [("lab/encodr", "no such repository"), ("lab/encoder", "the repository is gated")],
)
def test_load_pretrained_encoder_names_the_cause_of_a_failed_download(
    name, message, encoder_directory, hub
):
    from intone.nn.encoders.pretrained import load_pretrained_encoder

    hub.publish("lab/encoder", encoder_directory / "wav2vec2")
    hub.gated_repositories.add("lab/encoder")
    with pytest.raises(RecipeError, match=message) as error_info:
        load_pretrained_encoder(name, [1])
    assert "network" not in str(error_info.value)
