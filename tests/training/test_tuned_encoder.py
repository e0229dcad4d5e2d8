"""Training from the fine-tuned encoder of another model (`encoder.tuned_in`)."""

import shutil
from dataclasses import replace

import pytest

import intone
from helpers.training import skip_export_and_report, skip_report
from intone.models import ModelConfig
from intone.training.recipe_loading import load_recipe

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def parent_directory(toy_table, small_settings, tmp_path_factory):
    """A model whose encoder is fine-tuned on speakers 00 to 02."""
    directory = tmp_path_factory.mktemp("tuned") / "parent"
    with skip_export_and_report():
        intone.train(
            toy_table,
            directory,
            recipe="fine-tune",
            settings=small_settings | {"training.encoder_rate": 1e-2},
            folds=2,
            where={"speaker": "00,01,02"},
        )
    return directory


def build_bundled_encoder(settings):
    from intone.training.network_builder import build_encoder

    return build_encoder(load_recipe("bundled", settings).encoder)


def test_build_encoder_interpolates_toward_tuned_weights(parent_directory, small_settings):
    from safetensors.torch import load_file

    def load_weight(tuned_share):
        overrides = {"encoder.tuned_in": parent_directory, "encoder.tuned_share": tuned_share}
        return build_bundled_encoder(small_settings | overrides).conv1.weight

    tuned_weight = load_file(parent_directory / "weights.safetensors")["encoder.conv1.weight"]
    pretrained_weight = build_bundled_encoder(small_settings).conv1.weight
    assert not pretrained_weight.equal(tuned_weight)
    assert load_weight(0).equal(pretrained_weight)
    assert load_weight(0.5).allclose((pretrained_weight + tuned_weight) / 2, atol=1e-6)
    assert load_weight(1).equal(tuned_weight)


def test_train_freezes_a_tuned_encoder(parent_directory, toy_table, small_settings, tmp_path):
    settings = small_settings | {"encoder.tuned_in": parent_directory}
    with skip_report():
        evaluation = intone.train(toy_table, tmp_path, recipe="bundled", settings=settings, folds=1)
    assert evaluation.ua > 0.7
    with pytest.raises(intone.RecipeError, match="does not contain fine-tuned weights"):
        build_bundled_encoder(small_settings | {"encoder.tuned_in": tmp_path})


def test_train_inherits_terms_corpora_and_speakers(
    parent_directory, toy_table, small_settings, tmp_path
):
    restricted_directory = shutil.copytree(parent_directory, tmp_path / "parent")
    parent_config = ModelConfig.read(restricted_directory)
    restricted_data = [parent_config.training_data[0] | {"commercial_use": False}]
    parent_config = replace(parent_config, terms="Research only.", training_data=restricted_data)
    parent_config.write(restricted_directory)

    child_directory = tmp_path / "child"
    settings = small_settings | {"encoder.tuned_in": restricted_directory}
    with skip_report():
        evaluation = intone.train(
            toy_table, child_directory, settings=settings, where={"speaker": "02,03,04"}
        )
    assert evaluation.protocol.endswith(
        "speakers shared between training and test "
        "(the encoder was fine-tuned on test speakers or clips)"
    )
    config = ModelConfig.read(child_directory)
    assert "Research only." in config.terms
    assert config.non_commercial
    assert [source.get("inherited_from") for source in config.training_data] == [None, "parent"]

    on_parent_speaker = intone.evaluate(toy_table, child_directory, where={"speaker": "00"})
    assert "trained on 9 of" in on_parent_speaker.protocol
    on_unseen_speaker = intone.evaluate(toy_table, child_directory, where={"speaker": "05"})
    assert on_unseen_speaker.protocol.endswith("speaker overlap not verified")
