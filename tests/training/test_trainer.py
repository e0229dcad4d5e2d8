import pytest

import intone
from helpers.training import SMALL_SYSTEM_SETTINGS, read_weights, skip_export_and_report
from intone.corpora import load_corpus
from intone.training.learner import FitJob
from intone.training.recipe_loading import load_recipe
from intone.training.tasks import Tasks

pytestmark = pytest.mark.slow


def train_two_folds(table, output_directory, settings):
    with skip_export_and_report():
        intone.train(table, output_directory, settings=settings, folds=2)


@pytest.fixture(scope="module")
def uninterrupted_weights(toy_table, small_settings, tmp_path_factory):
    directory = tmp_path_factory.mktemp("uninterrupted")
    train_two_folds(toy_table, directory, small_settings)
    return read_weights(directory)


@pytest.mark.parametrize("interrupted_epoch", [2, 3, 6])
def test_trainer_resumes_to_identical_weights(
    interrupted_epoch, uninterrupted_weights, toy_table, small_settings, tmp_path, monkeypatch
):
    from intone.training.trainer import Trainer

    started_epoch_count = 0
    original_run_epoch = Trainer._run_epoch

    def run_epoch_or_interrupt(*arguments):
        nonlocal started_epoch_count
        started_epoch_count += 1
        if started_epoch_count == interrupted_epoch:
            raise KeyboardInterrupt
        return original_run_epoch(*arguments)

    monkeypatch.setattr(Trainer, "_run_epoch", run_epoch_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        train_two_folds(toy_table, tmp_path, small_settings)
    with pytest.raises(intone.ModelError, match="has not finished"):
        intone.load(tmp_path)
    train_two_folds(toy_table, tmp_path, small_settings)
    # Three fits of two epochs each; only the interrupted epoch is repeated.
    assert started_epoch_count == 3 * 2 + 1
    assert read_weights(tmp_path) == uninterrupted_weights


def test_trainer_halves_the_rate_after_each_plateau_epoch(
    toy_table, small_settings, tmp_path, monkeypatch
):
    from intone.training.neural import NeuralLearner
    from intone.training.trainer import Trainer

    fold_scores = [0.3, 0.5, 0.5, 0.4, 0.6, 0.1, 0.1, 0.1]
    scores = iter([*fold_scores, *fold_scores])
    rate_factors = []
    original_run_epoch = Trainer._run_epoch

    def run_epoch_and_record_rate(trainer, *arguments):
        losses = original_run_epoch(trainer, *arguments)
        (group,) = trainer._optimizer.param_groups
        rate_factors.append(group["lr"] / group["peak_rate"])
        return losses

    monkeypatch.setattr(
        NeuralLearner, "_compute_validation_metrics", lambda *_: {"ua": next(scores)}
    )
    monkeypatch.setattr(Trainer, "_run_epoch", run_epoch_and_record_rate)
    overrides = {
        "training.schedule": "plateau",
        "training.keep": "ua",
        "training.patience": 3,
        "training.max_epochs": 16,
        "training.min_epoch_steps": 2,
        "training.warmup_steps": 0,
    }
    train_two_folds(toy_table, tmp_path, small_settings | overrides)
    fold_factors = [1, 1, 1, 1 / 2, 1 / 4, 1 / 4, 1 / 8, 1 / 16]
    # The final model has no validation set, and ends at the rate of the folds' best epoch.
    final_factors = [1, 1, 1, 1 / 2, 1 / 4]
    assert rate_factors == [*fold_factors, *fold_factors, *final_factors]


def test_trainer_gives_identical_weights_with_loader_workers(toy_table, tmp_path, monkeypatch):
    import torch

    from intone.training.neural import NeuralLearner

    overrides = {"training.max_steps": 6, "augmentation.codec_chance": 0.5}
    recipe = load_recipe("nediyanchath", SMALL_SYSTEM_SETTINGS["nediyanchath"] | overrides)
    clips = load_corpus(toy_table).clips
    learner = NeuralLearner(recipe, Tasks.from_clips(clips, [], recipe), trim=True)
    learner.prepare_clips(clips)

    def fit_weights(worker_count):
        monkeypatch.setattr("intone.training.trainer.get_loader_worker_count", lambda: worker_count)
        job = FitJob("Test", clips, [], 0, tmp_path / str(worker_count))
        return learner.fit(job).network.state_dict()

    torch.testing.assert_close(fit_weights(2), fit_weights(0), rtol=0, atol=0)


def test_training_state_keeps_the_checkpoint_keys():
    from intone.training.trainer import TrainingState

    stored = {
        "step": 20,
        "best_step": 10,
        "best_score": 0.5,
        "best_weights": {},
        "history": [{"step": 10, "ua": 0.5}, {"step": 20, "ua": 0.4}],
    }
    state = TrainingState.from_dict(stored)
    assert state.count_plateau_epochs("ua", state.step) == 1
    assert state.to_dict() == stored
