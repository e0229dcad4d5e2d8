import numpy as np
import onnx
import pytest

from intone.features.vad import VAD_BAND_COUNT
from intone.models import ModelConfig
from intone.models.onnx_runtime import open_session
from intone.models.scorers import NetworkScorer
from intone.vad.model import VadModel

pytestmark = pytest.mark.slow


def test_shared_encoder_and_head_equal_whole_network(encoder_directory, tmp_path):
    import torch

    from helpers.networks import build_small_network, compute_features
    from tools.build_models import shared_encoder

    torch.manual_seed(0)
    network = build_small_network("whisper", "multi-head", encoder_directory, blocks=(4, 5))
    network.requires_grad_(False)
    shared_encoder.truncate_position_embedding(network.encoder, max_seconds=10)
    model_directory = tmp_path / "model"
    model_directory.mkdir()
    shared_encoder.export_shared_encoder(network, [], tmp_path)
    shared_encoder.export_head(network, model_directory / "network.onnx", [])
    encoder_files = shared_encoder.find_encoder_files(tmp_path)

    stem = open_session(model_directory / encoder_files["stem_file"])
    assert [output.name for output in stem.get_outputs()] == ["block_1", "block_2", "block_3"]

    # A config may also name the whole encoder as one file, with no stem.
    stem_model = onnx.load(model_directory / encoder_files["stem_file"])
    remaining_model = onnx.load(model_directory / encoder_files["encoder_file"])
    whole_encoder = onnx.compose.merge_models(
        stem_model,
        onnx.compose.add_prefix(remaining_model, "remaining/"),
        io_map=[("block_3", "remaining/block_3")],
        outputs=["remaining/hidden"],
    )
    onnx.save(whole_encoder, model_directory / "encoder.onnx")

    for files in (encoder_files, {"encoder_file": "encoder.onnx"}):
        config = ModelConfig("onnx", "whisper-80", [], 10, **files)
        scorer = NetworkScorer(model_directory, config, "cpu")
        for sample_count in (400, 30_000, 160_000):
            features = compute_features(network, sample_count)
            actual = scorer.from_features(features.numpy())["logits"]
            np.testing.assert_allclose(actual, network(features[None])["logits"], atol=1e-3)


def test_export_vad_equals_torch_at_any_length(tmp_path):
    import torch

    from tools.build_models.vad.network import CONTEXT_FRAMES, VadNetwork
    from tools.build_models.vad.training import export_vad

    torch.manual_seed(0)
    network = VadNetwork().requires_grad_(False)
    network(torch.rand(2, 2 * CONTEXT_FRAMES, VAD_BAND_COUNT))  # moves the batch norms' statistics
    export_vad(network, tmp_path / "vad.onnx")
    model = VadModel(tmp_path / "vad.onnx")
    chunks = [torch.rand(frame_count, VAD_BAND_COUNT) for frame_count in (1, 2, 400, 12)]
    state = model.initial_state
    outputs = []
    for chunk in chunks:
        probabilities, state = model.compute_probabilities(chunk.numpy(), state)
        outputs.append(probabilities)
    mel_power = torch.cat([torch.zeros(CONTEXT_FRAMES, VAD_BAND_COUNT), *chunks])
    expected = network(mel_power[None])[0].T.sigmoid()
    np.testing.assert_allclose(np.concatenate(outputs), expected, atol=2e-5)
