import logging

import numpy as np
import onnx
import pytest
import torch
from torch import nn

from helpers.networks import ENCODER_NAMES, POOLING_KINDS, build_small_network, compute_features
from intone.models.onnx_runtime import open_session
from intone.models.scorers import FULL_SPAN
from intone.nn.export import SpanClassifier, export_network
from intone.nn.heads import MarginHead, build_embedding_layers
from intone.nn.network import Network
from intone.nn.pooling import Pooling
from intone.training.network_builder import build_pooling
from intone.training.recipe import PoolingSettings

pytestmark = pytest.mark.slow


class ConcatenatedPooling(Pooling):
    """Concatenates the outputs of several pooling kinds, so that one export covers them all."""

    def __init__(self, kinds, input_width):
        super().__init__()
        self.poolings = nn.ModuleList(
            build_pooling(PoolingSettings(kind, 4), input_width) for kind in kinds
        )
        self.width = sum(pooling.width for pooling in self.poolings)

    def forward(self, hidden, span_masks):
        results = [pooling(hidden, span_masks) for pooling in self.poolings]
        pooled = torch.cat([vectors for vectors, _ in results], dim=1)
        attention = torch.cat([weights for _, weights in results], dim=1)
        return pooled, attention


def build_network_with_poolings(encoder_name, pooling_kinds, encoder_directory):
    """Build a network with every kind of head, whose embedding is the pooled vector itself."""
    base = build_small_network(encoder_name, "mean", encoder_directory, blocks=(1, 2))
    pooling = ConcatenatedPooling(pooling_kinds, base.pooling.width)
    heads = {
        "logits": nn.Sequential(
            build_embedding_layers(pooling.width, [16, 8], 0.1), MarginHead(8, 7, 30, 0.4)
        ),
        "second_logits": nn.Linear(pooling.width, 2),
        "ratings": nn.Linear(pooling.width, 1),
    }
    return Network(base.encoder, base.mix, pooling, nn.Identity(), heads, rating_count=1).eval()


@pytest.mark.parametrize("encoder_name", [*ENCODER_NAMES, "hubert", "wavlm"])
@torch.no_grad()
def test_export_network_equals_torch_at_any_length(
    encoder_name, encoder_directory, tmp_path, capfd, caplog, recwarn
):
    pooling_kinds = POOLING_KINDS if encoder_name in ENCODER_NAMES else ["mean"]
    network = build_network_with_poolings(encoder_name, pooling_kinds, encoder_directory)
    path = tmp_path / "network.onnx"
    capfd.readouterr()
    recwarn.clear()
    caplog.clear()

    export_network(network, path)

    # These checks share this test because each export takes seconds.
    assert capfd.readouterr() == ("", "")
    assert [record for record in caplog.records if record.levelno >= logging.WARNING] == []
    assert recwarn.list == []
    assert list(tmp_path.iterdir()) == [path]
    assert_no_debug_metadata(path)

    session = open_session(path)
    assert [output.name for output in session.get_outputs()] == network.output_names
    for sample_count in (400, 560, 720, 5_000, 16_160, 41_234, 96_000):
        features = compute_features(network, sample_count)[None]
        outputs = session.run(None, {"features": features.numpy(), "spans": FULL_SPAN})
        expected = network(features)
        for name, actual in zip(network.output_names, outputs, strict=True):
            np.testing.assert_allclose(actual, expected[name], atol=1e-3, err_msg=name)

    features = compute_features(network, 20_000)[None]
    spans = torch.tensor([[0, 1], [0.33, 0.61], [0.77, 1]])
    outputs = session.run(None, {"features": features.numpy(), "spans": spans.numpy()})
    expected = SpanClassifier(network)(network.encode(features, None)[0], spans)
    for actual_values, expected_values in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(actual_values, expected_values, atol=1e-3)


def assert_no_debug_metadata(path):
    """The exporter records stack traces, with local source paths, in node metadata."""
    assert not any(node.metadata_props for node in onnx.load(path).graph.node)
    assert b'.py", line' not in path.read_bytes()
