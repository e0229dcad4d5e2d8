"""Speaker conditioning, prosody fusion and attention dropout in the published networks."""

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

from helpers.networks import compute_features
from helpers.training import SMALL_SYSTEM_SETTINGS
from intone.features import prosody
from intone.models.onnx_runtime import open_session
from intone.models.scorers import FULL_SPAN
from intone.nn.encoders.attention import compute_attention
from intone.nn.export import export_network
from intone.training.network_builder import build_network
from intone.training.recipe_loading import load_recipe

pytestmark = pytest.mark.slow

PUBLISHED_RECIPES = ["aromi", "nediyanchath"]
CONDITIONING = {"encoder.speaker_conditioning": True}
PROSODY = {"encoder.prosody": True}


def build_published_network(recipe_name, settings):
    torch.manual_seed(0)
    recipe = load_recipe(recipe_name, SMALL_SYSTEM_SETTINGS[recipe_name] | settings)
    return build_network(recipe, {"logits": 5}).eval().requires_grad_(False)


def build_modulated_network(recipe_name):
    """Build a network with prosody, whose conditioning is not the initial identity transform."""
    network = build_published_network(recipe_name, CONDITIONING | PROSODY)
    for parameter in network.conditioner.film_layers.parameters():
        parameter.normal_(std=0.3)
    return network


def pad_clips(clips):
    lengths = torch.tensor([len(clip) for clip in clips])
    return pad_sequence(clips, batch_first=True, padding_value=7.0), lengths


@pytest.mark.parametrize("recipe_name", PUBLISHED_RECIPES)
def test_conditioned_network_starts_equal_to_its_baseline(recipe_name):
    baseline = build_published_network(recipe_name, {})
    network = build_published_network(recipe_name, CONDITIONING)
    features = compute_features(network, 9_000)[None]
    logits = network(features, references=features)["logits"]
    torch.testing.assert_close(logits, baseline(features)["logits"])


@pytest.mark.parametrize("recipe_name", PUBLISHED_RECIPES)
def test_conditioned_prosody_network_padded_equals_unpadded(recipe_name):
    network = build_modulated_network(recipe_name)
    clips = [compute_features(network, sample_count) for sample_count in (3_000, 9_150, 12_345)]
    references = [clips[2], clips[0][:0], clips[1]]  # the second clip has no reference
    padded_references, reference_lengths = pad_clips(references)
    batch_logits = network(
        *pad_clips(clips), references=padded_references, reference_lengths=reference_lengths
    )["logits"]
    for logits, clip, reference in zip(batch_logits, clips, references, strict=True):
        expected = network(clip[None], references=reference[None] if len(reference) else None)
        torch.testing.assert_close(logits, expected["logits"][0], atol=1e-4, rtol=1e-4)
    assert not torch.allclose(batch_logits[0], network(clips[0][None])["logits"][0], atol=1e-3)


def test_embed_references_of_joined_samples_is_their_weighted_mean():
    network = build_modulated_network("aromi")
    features = compute_features(network, 16_000)[None, :90]
    first, second = (network.embed_references(part) for part in features.split(60, dim=1))
    torch.testing.assert_close(network.embed_references(features), (2 * first + second) / 3)


def test_network_without_conditioner_rejects_references():
    network = build_published_network("aromi", {})
    features = torch.zeros(1, 16, 80)
    with pytest.raises(ValueError, match="speaker_conditioning"):
        network(features, references=features)


def test_export_network_conditioned_equals_torch_with_and_without_a_speaker(tmp_path):
    network = build_modulated_network("nediyanchath")
    export_network(network, tmp_path / "network.onnx")
    session = open_session(tmp_path / "network.onnx")
    reference = compute_features(network, 7_000)[None]
    (speaker,) = session.run(
        ["reference_embedding"], {"features": reference.numpy(), "spans": FULL_SPAN}
    )
    for sample_count in (400, 5_000, 96_000):
        features = compute_features(network, sample_count)[None]
        inputs = {"features": features.numpy(), "spans": FULL_SPAN}
        (logits,) = session.run(["logits"], inputs)
        np.testing.assert_allclose(logits, network(features)["logits"], atol=1e-3)
        (logits,) = session.run(["logits"], inputs | {"speaker": speaker})
        expected = network(features, references=reference)["logits"]
        np.testing.assert_allclose(logits, expected, atol=1e-3)


@pytest.mark.parametrize("recipe_name", PUBLISHED_RECIPES)
def test_prosody_network_uses_every_prosody_feature(recipe_name):
    network = build_published_network(recipe_name, PROSODY)
    features = compute_features(network, 9_000)[None].requires_grad_()
    network(features)["logits"][0, 0].backward()
    assert features.grad[0, :, -prosody.FEATURE_COUNT :].abs().sum(dim=0).all()


@pytest.mark.parametrize("recipe_name", PUBLISHED_RECIPES)
def test_prosody_network_keeps_the_initial_weights_of_its_baseline(recipe_name):
    baseline = build_published_network(recipe_name, {})
    network = build_published_network(recipe_name, PROSODY)
    assert torch.equal(network.heads["logits"].weight, baseline.heads["logits"].weight)


def test_compute_attention_drops_weights_rather_than_outputs():
    ones = torch.ones(1, 200, 8)
    context = compute_attention(ones, ones, ones, 1, None, dropout=0.5)[0]
    # Each output is the sum of its row's kept weights, so it is the same in every channel.
    torch.testing.assert_close(context, context[:, :1].expand_as(context))
    assert context.mean() == pytest.approx(1, abs=0.02)
    assert 0.03 < context.std() < 0.15


@pytest.mark.parametrize(
    ("recipe_name", "settings"),
    [
        ("nediyanchath", {"encoder.attention_dropout": 0.5}),
        ("nediyanchath", {"encoder.attention_output_dropout": 0}),
        ("aromi", {"pooling.attention_dropout": 0.5}),
        ("aromi", {"pooling.attention_dropout": 0.5, "pooling.kind": "self-attention"}),
        ("aromi", {"pooling.attention_dropout": 0.5, "pooling.kind": "double-multi-head"}),
    ],
)
def test_attention_dropout_applies_only_in_training(recipe_name, settings):
    baseline_settings = {key: value for key, value in settings.items() if "dropout" not in key}
    networks = [
        build_published_network(recipe_name, overrides)
        for overrides in (baseline_settings, settings)
    ]
    features = compute_features(networks[0], 9_000)
    batch = torch.stack([features, features.flip(0), features.flip(1)])

    def compute_logits(network, *, training):
        torch.manual_seed(1)
        return network.train(training)(batch)["logits"]

    assert torch.equal(*(compute_logits(network, training=False) for network in networks))
    assert not torch.allclose(*(compute_logits(network, training=True) for network in networks))
