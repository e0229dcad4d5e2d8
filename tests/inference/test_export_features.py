"""The ONNX form of each feature set equals its NumPy form."""

import numpy as np
import pytest

from helpers.audio import load_sentence
from intone.features import FEATURE_SETS
from intone.models.onnx_runtime import open_session

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", sorted(FEATURE_SETS.keys() - {"mfcc"}))  # only baselines use MFCCs
def test_compute_features_equals_numpy(name, tmp_path):
    from intone.inference.export.features import compute_features
    from intone.inference.export.graph import Graph, Value

    graph = Graph()
    samples_value = Value(graph, "samples")
    outputs = {"features": (compute_features(samples_value, name), ["frames", "bands"])}
    model = graph.build_model(samples_value, ["sample_count"], outputs)
    (tmp_path / "features.onnx").write_bytes(model.SerializeToString())
    session = open_session(tmp_path / "features.onnx")

    speech = load_sentence() + 0.01
    noise = np.random.default_rng(0).normal(0, 0.1, 3001).astype(np.float32)
    for samples in (speech, speech[4000:4900], speech[4000:4100], noise, np.zeros(800, np.float32)):
        (features,) = session.run(None, {"samples": samples})
        np.testing.assert_allclose(features, FEATURE_SETS[name](samples), atol=5e-3)
