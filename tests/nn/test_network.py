import pytest
import torch

from helpers.networks import (
    ENCODER_NAMES,
    OUTPUT_WIDTHS,
    POOLING_KINDS,
    build_small_network,
    compute_features,
    count_parameters,
)
from intone.training.network_builder import build_network
from intone.training.recipe_loading import load_recipe

pytestmark = pytest.mark.slow


def test_aromi_network_has_shapes_of_published_table_1():
    network = build_network(load_recipe("aromi", {"pooling.kind": "statistics"}), {"logits": 7})
    shapes = []

    def record_shapes(_module, inputs, outputs):
        shapes.append((inputs[0].shape[1:], outputs[0].shape))

    linear_layers = [layer for layer in network.embedding if isinstance(layer, torch.nn.Linear)]
    layers = [*network.encoder.convolutions, network.pooling, *linear_layers]
    for layer in [*layers, network.heads["logits"]]:
        layer.register_forward_hook(record_shapes)
    frames = 16
    network.eval()(torch.randn(1, frames, 80))
    assert shapes == [
        ((1, frames, 80), (128, frames, 80)),
        ((128, frames, 80), (128, frames, 80)),
        ((128, frames // 2, 40), (256, frames // 2, 40)),
        ((256, frames // 2, 40), (256, frames // 2, 40)),
        ((256, frames // 4, 20), (512, frames // 4, 20)),
        ((512, frames // 4, 20), (512, frames // 4, 20)),
        ((frames // 8, 5120), (1, 10240)),
        ((10240,), (400,)),
        ((400,), (400,)),
        ((400,), (400,)),
        ((400,), (7,)),
    ]
    assert count_parameters(network.encoder) == 4_574_080
    hidden, _ = network.encoder(torch.randn(1, 17, 80), None)
    assert hidden.shape == (1, 3, 5120)


def build_transformer_network(position_embedding):
    recipe = load_recipe("nediyanchath", {"encoder.position_embedding": position_embedding})
    return build_network(recipe, {"logits": 4}).eval()


def test_transformer_network_has_published_parameter_count():
    parameter_count = count_parameters(build_transformer_network(position_embedding=True))
    count_without_positions = count_parameters(build_transformer_network(position_embedding=False))
    assert round(parameter_count / 1e6, 2) == 0.32
    assert parameter_count - count_without_positions == 260 * 64


def test_transformer_network_without_positions_ignores_frame_order():
    network = build_transformer_network(position_embedding=False)
    features = torch.randn(1, 30, 64)
    torch.testing.assert_close(network(features)["logits"], network(features.flip(1))["logits"])


@pytest.mark.parametrize("pooling_kind", POOLING_KINDS)
@pytest.mark.parametrize("encoder_name", ENCODER_NAMES)
@torch.no_grad()
def test_network_padded_equals_unpadded(encoder_name, pooling_kind, encoder_directory):
    network = build_small_network(encoder_name, pooling_kind, encoder_directory)
    clips = [compute_features(network, sample_count) for sample_count in (3_000, 9_150, 12_345)]
    batch = torch.nn.utils.rnn.pad_sequence(clips, batch_first=True, padding_value=7.0)
    batch_outputs = network(batch, torch.tensor([len(clip) for clip in clips]))
    for index, clip in enumerate(clips):
        expected = network(clip[None])
        for name in OUTPUT_WIDTHS:
            torch.testing.assert_close(
                batch_outputs[name][index], expected[name][0], atol=1e-4, rtol=1e-4
            )


@pytest.mark.parametrize(
    ("encoder_name", "pooling_kind", "expected_keys"),
    [
        (
            "whisper+prosody",
            "double-multi-head",
            "mix.weights mix.mean mix.spread mix.projection.weight pooling.query "
            "pooling.over_time.queries encoder.whisper.positions encoder.whisper.conv1.weight "
            "encoder.whisper.layers.0.self_attn.q_proj.weight",
        ),
        (
            "transformer",
            "multi-head",
            "feature_mean feature_spread rating_mean rating_spread heads.logits.weight "
            "pooling.queries encoder.positions encoder.norm.weight "
            "encoder.layers.0.attention_norm.weight encoder.layers.0.projections.weight "
            "encoder.layers.0.attention_output.weight encoder.layers.0.feed_forward.1.weight",
        ),
        ("vgg", "mean", "encoder.convolutions.0.weight embedding.1.weight"),
        ("wav2vec2", "mean", "encoder.model.encoder.layer_norm.weight"),
    ],
    ids=["whisper", "transformer", "vgg", "wav2vec2"],
)
def test_network_keeps_stored_weight_keys(
    encoder_name, pooling_kind, expected_keys, encoder_directory
):
    network = build_small_network(encoder_name, pooling_kind, encoder_directory)
    assert set(expected_keys.split()) <= set(network.state_dict())
