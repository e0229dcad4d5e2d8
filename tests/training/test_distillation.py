import re

import numpy as np
import pytest
import torch

import intone
import intone.nn
from helpers.audio import load_sentence
from helpers.networks import compute_features
from helpers.training import read_weights, skip_report
from intone.models import ModelConfig
from intone.models.provenance import read_training_hashes
from intone.models.scorers import open_scorer
from intone.training.network_builder import build_network
from intone.training.recipe_loading import load_recipe

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def encoder_settings(encoder_directory):
    return {
        "encoder.name": encoder_directory / "whisper",
        "encoder.blocks": [2, 3],
        "encoder.projection": 16,
        "pooling.heads": 4,
    }


@pytest.mark.parametrize("strides", [[4], [2, 2], [1, 3]])
def test_strided_encoder_gives_equal_outputs_padded_and_unpadded(strides, encoder_settings):
    torch.manual_seed(0)
    recipe = load_recipe("distill", encoder_settings | {"encoder.strides": strides})
    network = build_network(recipe, {"logits": 3}).eval()
    for parameter in network.encoder.mergers.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    clips = [compute_features(network, count) for count in (16_000, 9_000, 9_400, 400)]
    lengths = torch.tensor([len(clip) for clip in clips])
    padded = torch.nn.utils.rnn.pad_sequence(clips, batch_first=True)
    _, step_counts = network.encode(padded, lengths)
    assert step_counts.tolist() == np.ceil(lengths.numpy() / (2 * np.prod(strides))).tolist()
    expected = torch.cat([network(clip[None])["logits"] for clip in clips])
    torch.testing.assert_close(network(padded, lengths)["logits"], expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("recipe", "settings", "message"),
    [
        ("default", {"teacher": "model", "training.max_steps": 5}, "encoder.frozen"),
        ("gmm", {"teacher": "model"}, "system='network'"),
        ("default", {"encoder.strides": [2]}, "encoder.frozen"),
        ("aromi", {"encoder.strides": [2]}, "pretrained encoder"),
    ],
)
def test_recipe_rejects_settings_that_distillation_cannot_use(recipe, settings, message):
    with pytest.raises(intone.RecipeError, match=message):
        load_recipe(recipe, settings)


@pytest.fixture(scope="module")
def teacher_directory(toy_table, encoder_settings, tmp_path_factory):
    directory = tmp_path_factory.mktemp("teacher")
    settings = encoder_settings | {"augmentation.voices_below": 0, "training.max_epochs": 1}
    with skip_report():
        intone.train(toy_table, directory, settings=settings, folds=2)
    return directory


@pytest.fixture
def student_settings(teacher_directory, encoder_settings, monkeypatch):
    """The toy encoder is a local directory, which a saved teacher does not record."""
    encoder = encoder_settings["encoder.name"]
    monkeypatch.chdir(encoder.parent)
    return encoder_settings | {
        "teacher": teacher_directory,
        "quantise": False,
        "training.max_steps": 60,
        "training.warmup_steps": 5,
        "training.rate": 1e-2,
        "training.batch_size": 6,
    }


def test_train_with_teacher_learns_from_unlabeled_audio(
    toy_table, teacher_directory, student_settings, tmp_path, caplog
):
    audio_directory = toy_table.parent / "audio"
    with caplog.at_level("INFO", "intone"):
        evaluation = intone.train(
            audio_directory, tmp_path / "student", recipe="distill", settings=student_settings
        )
    losses = [float(loss) for loss in re.findall(r"validation loss: total ([\d.]+)", caplog.text)]
    assert losses[-1] < 0.9 * losses[0]
    assert "agreement with the teacher" in evaluation.protocol

    student = ModelConfig.read(tmp_path / "student")
    teacher = ModelConfig.read(teacher_directory)
    assert student.labels == teacher.labels
    assert student.temperature == teacher.temperature
    assert student.recipe["teacher"] == teacher_directory.name
    assert read_training_hashes(tmp_path / "student") > read_training_hashes(teacher_directory)

    samples = load_sentence()
    network = intone.nn.load_network(tmp_path / "student")
    expected = network(intone.nn.extract_features(network, samples))["logits"].detach().numpy()
    actual = open_scorer(tmp_path / "student", student)(samples)["logits"]
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_train_with_teacher_never_overwrites_the_teacher(toy_table, teacher_directory, run_cli):
    weights = read_weights(teacher_directory)
    options = ["--recipe=distill", f"--set=teacher={teacher_directory}", "--overwrite"]
    result = run_cli("train", toy_table, "-o", teacher_directory, *options)
    assert result.status == 2
    assert "input" in result.err
    assert read_weights(teacher_directory) == weights


def test_train_with_teacher_rejects_split_options(toy_table, student_settings, tmp_path):
    with pytest.raises(intone.UsageError, match="splits"):
        intone.train(toy_table, tmp_path, recipe="distill", settings=student_settings, folds=3)
