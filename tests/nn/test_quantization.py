import shutil

import numpy as np
import onnx
import pytest
import torch

from helpers.networks import OUTPUT_WIDTHS, compute_features
from intone.models import BUNDLED_DIRECTORY
from intone.models.onnx_runtime import open_session
from intone.models.scorers import FULL_SPAN
from intone.nn.encoders.whisper import WhisperEncoder
from intone.nn.export import export_network
from intone.nn.gptq import ActivationStatistics, quantize_matrix
from intone.nn.quantization import quantize_model
from intone.training.network_builder import build_network
from intone.training.recipe_loading import load_recipe

pytestmark = pytest.mark.slow


@torch.no_grad()
def test_quantize_model_reduces_size_and_preserves_outputs(tmp_path):
    config = {
        "d_model": 384,
        "num_mel_bins": 80,
        "max_source_positions": 500,
        "encoder_attention_heads": 6,
        "encoder_ffn_dim": 768,
    }
    encoder = WhisperEncoder(config, [1, 2])
    network = build_network(load_recipe("fine-tune"), OUTPUT_WIDTHS, encoder).eval()
    float_path = tmp_path / "float.onnx"
    export_network(network, float_path)
    int8_path = shutil.copy(float_path, tmp_path / "int8.onnx")
    calibration_features = compute_features(network, 40_000)[None].numpy()

    quantize_model(int8_path, [{"features": calibration_features, "spans": FULL_SPAN}])

    assert int8_path.stat().st_size < 0.45 * float_path.stat().st_size
    operators = [node.op_type for node in onnx.load(int8_path).graph.node]
    # The second convolution, and in each block: fused QKV, attention output and two dense layers.
    assert operators.count("DynamicQuantizeMatMul") == 1 + 2 * 4
    features = compute_features(network, 30_000)[None]
    inputs = {"features": features.numpy(), "spans": FULL_SPAN}
    (embedding,) = open_session(int8_path).run(["embedding"], inputs)
    np.testing.assert_allclose(embedding, network(features)["embedding"], atol=0.01)


def test_quantize_matrix_has_lower_error_than_round_to_nearest():
    rows = torch.randn(2000, 16) @ torch.randn(16, 128) + 0.1 * torch.randn(2000, 128) + 3
    matrix = torch.randn(128, 32)
    activations = ActivationStatistics(128)
    activations.add_rows(rows)

    quantized = quantize_matrix(matrix, activations)

    smoothed_rows = (rows - rows.mean(dim=0)) * quantized.input_scales
    exact_weights = matrix / quantized.input_scales[:, None] / quantized.output_scales
    gptq_error = smoothed_rows @ (quantized.weights - exact_weights)
    round_to_nearest_error = smoothed_rows @ (exact_weights.round() - exact_weights)
    assert gptq_error.std() < 0.5 * round_to_nearest_error.std()


def test_bundled_int8_weights_cannot_saturate_without_vnni():
    initializers = [
        onnx.numpy_helper.to_array(initializer)
        for path in BUNDLED_DIRECTORY.rglob("*.onnx")
        for initializer in onnx.load(path).graph.initializer
    ]
    int8_matrices = [array for array in initializers if array.dtype == np.int8]
    int8_count = sum(matrix.size for matrix in int8_matrices)
    assert int8_count > 0.9 * sum(array.size for array in initializers)
    for matrix in int8_matrices:
        pairs = matrix.reshape(-1, 2, matrix.shape[1]).astype(np.int16)
        max_pair_sum = int(pairs.clip(min=0).sum(axis=1).max())
        min_pair_sum = int(pairs.clip(max=0).sum(axis=1).min())
        assert 255 * max_pair_sum < 2**15
        assert 255 * -min_pair_sum < 2**15
