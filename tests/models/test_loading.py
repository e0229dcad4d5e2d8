import json
import shutil
import sys
from dataclasses import replace

import pytest

import intone
from intone.labels import EMOTIONS
from intone.models import BUNDLED_DIRECTORY, ModelConfig


@pytest.fixture
def model_directory(tmp_path):
    return shutil.copytree(BUNDLED_DIRECTORY / "fast", tmp_path / "model")


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("model.json", "{", "not a valid model configuration"),
        ("model.json", '{"format_version": 99}', "upgrade Intone"),
        ("network.onnx", "x", "not a valid ONNX"),
    ],
)
def test_load_rejects_an_invalid_file(file_name, content, message, model_directory):
    (model_directory / file_name).write_text(content)
    with pytest.raises(intone.ModelError, match=message):
        intone.load(model_directory)


def test_load_rejects_a_config_that_does_not_match_the_weights(model_directory):
    replace(ModelConfig.read(model_directory), ratings=["arousal"]).write(model_directory)
    with pytest.raises(intone.ModelError, match=r"ratings, but model\.json specifies 1"):
        intone.load(model_directory)


def test_load_rejects_modified_weights(model_directory):
    network_path = model_directory / "network.onnx"
    content = bytearray(network_path.read_bytes())
    content[len(content) // 2] ^= 1
    network_path.write_bytes(content)
    with pytest.raises(intone.ModelError, match="does not match its SHA-256 digest"):
        intone.load(model_directory)


def test_bundled_models_state_their_terms_and_training_data(run_cli):
    models = json.loads(run_cli("models", "--format=json").out)
    assert "Non-commercial" in run_cli("models", "default").out
    assert models["commercial"]["labels"] == [label for label in EMOTIONS if label != "surprise"]
    for name in ("commercial", "fast"):
        assert all(source["commercial_use"] for source in models[name]["training_data"])
    assert len(models["default"]["training_data"]) == 13
    assert models["default"]["encoder_file"] == models["commercial"]["encoder_file"]


def test_bundled_models_fit_the_size_budget():
    assert sum(path.stat().st_size for path in BUNDLED_DIRECTORY.rglob("*")) < 62e6


@pytest.mark.slow
def test_license_notice_is_printed_once_and_only_on_a_terminal(speech_file, run_cli, monkeypatch):
    def count_notices(*options):
        return run_cli("predict", speech_file, speech_file, *options).err.count("non-commercial")

    assert count_notices() == 0
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert count_notices() == 1
    assert count_notices("--model=commercial") == 0
