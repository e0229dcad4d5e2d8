"""The `train` command with each kind of architecture and target."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

import intone
from helpers.audio import RATE, SPEEDS, make_toy_clip
from helpers.training import (
    SMALL_SYSTEM_SETTINGS,
    format_set_options,
    read_weights,
    skip_export_and_report,
    skip_report,
    write_transformed_table,
)
from intone.models.scorers import NetworkScorer

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def prosody_run(toy_table, small_settings, tmp_path_factory):
    """Train a frozen encoder with prosody on one split, recording each fit's training set size."""
    from intone.training.neural import NeuralLearner

    directory = tmp_path_factory.mktemp("prosody")
    training_set_sizes = []
    original_fit = NeuralLearner.fit

    def record_fit(learner, job):
        training_set_sizes.append(len(job.train))
        return original_fit(learner, job)

    settings = small_settings | {"encoder.prosody": True, "tasks.second": "speaker"}
    with pytest.MonkeyPatch.context() as patch, skip_report():
        patch.setattr(NeuralLearner, "fit", record_fit)
        evaluation = intone.train(toy_table, directory, settings=settings, folds=1)
    return SimpleNamespace(
        directory=directory, evaluation=evaluation, training_set_sizes=training_set_sizes
    )


@pytest.mark.parametrize("recipe", SMALL_SYSTEM_SETTINGS)
def test_train_saves_a_usable_model_for_each_published_system(recipe, toy_table, tmp_path, run_cli):
    step_settings = {"training.max_steps": 150, "training.min_epoch_steps": 50}
    options = format_set_options(SMALL_SYSTEM_SETTINGS[recipe] | step_settings)
    result = run_cli(
        "train", toy_table, "--out", tmp_path, "--recipe", recipe, "--folds=1", *options
    )
    assert result.status == 0, result.err
    assert ("Auxiliary task (gender)" in result.out) == (recipe == "nediyanchath")
    assert intone.evaluate(toy_table, tmp_path).ua > 0.7

    clip_path = toy_table.parent / "audio/slow/s00_0.wav"
    (record,) = run_cli("predict", clip_path, "-m", tmp_path, "-f", "jsonl").records
    assert set(record["scores"]) == set(SPEEDS)
    assert "gender" not in json.dumps(record)
    long_recording = np.tile(make_toy_clip("slow", 0, 0), 20)
    assert intone.load(tmp_path).predict(long_recording, RATE).segments


@pytest.mark.parametrize("family", ["whisper", "wav2vec2"])
def test_train_fine_tunes_with_augmentation_and_a_second_task(
    family, toy_table, small_settings, encoder_directory, tmp_path
):
    overrides = {"encoder.name": encoder_directory / family, "tasks.second": "gender"}
    with skip_report():
        evaluation = intone.train(
            toy_table, tmp_path, recipe="fine-tune", settings=small_settings | overrides, folds=1
        )
    assert set(evaluation.second_task) == {"gender"}
    assert b"encoder." in read_weights(tmp_path)
    result = intone.load(tmp_path).predict(make_toy_clip("slow", 0, 0), RATE)
    assert sum(result.scores.values()) == pytest.approx(1)


@pytest.mark.network
def test_train_loads_an_encoder_by_hub_name(toy_table, small_settings, tmp_path):
    from intone.nn.encoders.pretrained import fetch_checkpoint_directory

    try:
        fetch_checkpoint_directory("openai/whisper-tiny")
    except intone.RecipeError:
        pytest.skip("needs the Hugging Face hub")
    settings = small_settings | {"encoder.name": "openai/whisper-tiny"}
    with skip_report():
        assert intone.train(toy_table, tmp_path, settings=settings, folds=1).ua > 0.9


def test_train_fuses_prosody_in_training_and_prediction(prosody_run):
    assert prosody_run.evaluation.ua > 0.8
    assert intone.load(prosody_run.directory).config.features == "whisper-80+prosody"


def test_train_refits_a_single_split_with_its_validation_clips(prosody_run):
    first_size, final_size = prosody_run.training_set_sizes
    assert first_size < final_size
    assert final_size == 54 - prosody_run.evaluation.clips


def test_train_learns_ratings_without_labels(toy_table, small_settings, tmp_path, run_cli):
    def keep_some_ratings(row):
        return {"path": row["path"], "Arousal": "" if row["session"] == "0" else row["tempo"]}

    table = write_transformed_table(toy_table, tmp_path / "table.csv", keep_some_ratings)
    model_directory = tmp_path / "model"
    evaluation = intone.train(table, model_directory, settings=small_settings, folds=2)
    assert evaluation.ua is None
    assert evaluation.clips == 36
    assert evaluation.ratings["arousal"]["ccc"] > 0.6
    assert "speakers unknown" in evaluation.protocol

    clip_path = toy_table.parent / "audio/slow/s00_0.wav"
    predicted = run_cli(
        "predict", clip_path, "-m", model_directory, "--plot", tmp_path / "plot.png"
    )
    assert "arousal" in predicted.out
    evaluated = run_cli("evaluate", table, "-m", model_directory, "--report", tmp_path / "report")
    assert "CCC" in evaluated.out


def test_train_learns_soft_labels_instead_of_hard_labels(toy_table, small_settings, tmp_path):
    def add_contradicting_votes(row):
        votes = {"slow": "fast;fast;slow", "fast": "slow", "plain": "plain"}
        return row | {"votes": votes[row["label"]]}

    table = write_transformed_table(toy_table, tmp_path / "table.csv", add_contradicting_votes)
    settings = small_settings | {"tasks.soft_labels": True}
    with skip_report():
        intone.train(table, tmp_path / "model", settings=settings, folds=2)
    recognizer = intone.load(tmp_path / "model")
    scorer = NetworkScorer(recognizer.directory, recognizer.config, "cpu")
    logits = scorer(make_toy_clip("fast", 1, 1))["logits"]
    assert recognizer.labels[logits.argmax()] == "slow"


def test_train_balances_a_rare_class(toy_table, small_settings, tmp_path):
    def make_imbalanced(row):
        if row["label"] != "fast":
            return row | {"label": "common"}
        return row | {"label": "rare" if row["session"] == "1" else ""}

    table = write_transformed_table(toy_table, tmp_path / "table.csv", make_imbalanced)
    with skip_export_and_report():
        evaluation = intone.train(table, tmp_path / "model", settings=small_settings, folds=3)
    expected = {"recall": 1, "precision": 1, "f1": 1, "clips": 6}
    assert evaluation.per_class["rare"] == pytest.approx(expected, abs=0.2)
