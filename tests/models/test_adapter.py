from dataclasses import replace

import numpy as np
import pytest

import intone
from helpers.stored import STORED_DIRECTORY
from intone.models import ModelConfig
from intone.models.adapter import compute_span_statistics, read_adapters, write_adapters

ADAPTED_DIRECTORY = STORED_DIRECTORY / "v3/adapted"


def test_write_adapters_uses_the_released_keys(tmp_path):
    (adapter,) = read_adapters(ADAPTED_DIRECTORY, ModelConfig.read(ADAPTED_DIRECTORY))
    write_adapters([adapter, adapter], tmp_path)
    with np.load(tmp_path / "readout.npz") as written:
        assert list(written) == [
            f"{key}_{index}"
            for index in (0, 1)
            for key in ("scale", "offset", "carry", "weights", "bias")
        ]
        with np.load(ADAPTED_DIRECTORY / "readout.npz") as released:
            for key, expected in released.items():
                np.testing.assert_array_equal(written[key], expected, strict=True)


def test_read_adapters_rejects_a_missing_adapter():
    config = replace(ModelConfig.read(ADAPTED_DIRECTORY), adapter_count=2)
    with pytest.raises(intone.ModelError, match=r"readout\.npz is missing or corrupt"):
        read_adapters(ADAPTED_DIRECTORY, config)


def test_compute_span_statistics_matches_numpy():
    hidden_states = np.random.default_rng(0).normal(3, 2, (40, 5)).astype(np.float32)
    boundaries = [(0, 40), (10, 20), (15, 40), (39, 40), (5, 30)]
    expected = [
        np.r_[hidden_states[start:end].mean(axis=0), hidden_states[start:end].std(axis=0)]
        for start, end in boundaries
    ]
    actual = compute_span_statistics(hidden_states, np.array(boundaries) / 40)
    np.testing.assert_allclose(actual, expected, atol=5e-3)
