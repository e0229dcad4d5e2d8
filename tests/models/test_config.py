import json
import shutil
from dataclasses import fields, replace

import pytest

import intone
from helpers.stored import STORED_DIRECTORY
from intone.models import ModelConfig
from intone.models.store import compute_model_digest

MINIMAL_CONFIG = {
    "format_version": 3,
    "scorer": "gmm",
    "features": "mfcc",
    "labels": ["a", "b"],
    "window_seconds": 10,
}


def test_write_uses_the_released_keys_in_order(tmp_path):
    ModelConfig("gmm", "mfcc", ["a", "b"], 10).write(tmp_path)
    released = json.loads((STORED_DIRECTORY / "v3/adapted/model.json").read_text())
    assert list(json.loads((tmp_path / "model.json").read_text())) == [
        *released,
        "max_baseline_shift",
        "baseline_logits",
        "source",
    ]


def test_to_dict_has_a_key_for_every_field():
    values = {field.name: index for index, field in enumerate(fields(ModelConfig), 100)}
    serialized = ModelConfig(**values).to_dict()
    assert serialized.pop("format_version") == 5
    assert sorted(serialized.values()) == list(values.values())


@pytest.mark.parametrize("name", ["default", "adapted"])
def test_read_round_trips_a_released_config(name):
    directory = STORED_DIRECTORY / "v3" / name
    expected = json.loads((directory / "model.json").read_text())
    assert expected.pop("format_version") == 3
    serialized = ModelConfig.read(directory).to_dict()
    assert {key: serialized[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"adapter_count": 1}, "unknown key 'adapter_count'"),
        ({"features": "other"}, "unknown features 'other'"),
        ({"temperature": 0}, "temperature must be positive, got 0"),
        ({"window_seconds": float("nan")}, "window_seconds must be positive, got nan"),
        ({"margin_seconds": -1}, "margin_seconds must be non-negative, got -1"),
        ({"half_confidence_seconds": -1}, "half_confidence_seconds must be non-negative"),
        ({"max_baseline_shift": -1}, "max_baseline_shift must be non-negative"),
        ({"rating_range": [1]}, "rating_range must have 0 or 2 values"),
        ({"prior_logits": [0]}, "prior_logits has 1 values for 2 labels"),
        ({"neutral_logits": [0, 0, 0]}, "neutral_logits has 3 values for 2 labels"),
    ],
)
def test_read_names_the_invalid_key(overrides, message, tmp_path):
    (tmp_path / "model.json").write_text(json.dumps(MINIMAL_CONFIG | overrides))
    with pytest.raises(intone.ModelError, match=message):
        ModelConfig.read(tmp_path)


@pytest.mark.parametrize("name", ["v1/default", "v3/adapted"])
def test_model_digest_changes_only_with_the_scores(name, tmp_path):
    expected_digest = compute_model_digest(STORED_DIRECTORY / name)
    directory = shutil.copytree(STORED_DIRECTORY / name, tmp_path / "copy")
    config = ModelConfig.read(directory)
    replace(config, description="Rewritten in the current format").write(directory)
    assert compute_model_digest(directory) == expected_digest

    replace(config, temperature=7.0).write(directory)
    assert compute_model_digest(directory) != expected_digest
    (directory / "network.onnx").write_bytes(b"other weights")
    config.write(directory)
    assert compute_model_digest(directory) != expected_digest
