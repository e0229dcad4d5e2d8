"""Comparison runs that released versions wrote must be found and opened by every release."""

import pytest

from helpers.stored import STORED_DIRECTORY
from intone.training.fingerprint import RunFingerprint
from intone.training.recipe_loading import load_recipe
from intone.training.runs import load_finished_run
from intone.training.tasks import Tasks


def make_fingerprint(recipe, labels=("a", "b")):
    """Return the fingerprint of a run with no clips."""
    return RunFingerprint(recipe, (0, False), [], None, Tasks(list(labels), [], [], False))


def test_load_finished_run_opens_version_1():
    run = load_finished_run(STORED_DIRECTORY / "v1/run")
    assert run.outputs["logits"].shape == (11, 3)
    assert run.history[-1]["step"] == 20


def test_load_finished_run_opens_version_2():
    assert load_finished_run(STORED_DIRECTORY / "v2/run").outputs["logits"].shape == (11, 3)


def test_compute_digest_is_stable_across_releases():
    assert make_fingerprint(load_recipe("aromi")).compute_digest("") == "f245072cb2e493ba"


@pytest.mark.parametrize(
    ("run_name", "recipe_name", "overrides"),
    [("aromi", "aromi", {}), ("even", "default", {"training.balance": "classes-and-corpora"})],
)
def test_is_version_1_run_matches_only_the_same_settings(run_name, recipe_name, overrides):
    """Release 0.2.0 named these directories, for runs with no clips."""
    (record_path,) = STORED_DIRECTORY.glob(f"v1/records/{run_name}-*/run.json")
    overrides = overrides | {"encoder.padding_keys": False}
    recipe = load_recipe(recipe_name, overrides)
    other_recipe = load_recipe(recipe_name, overrides | {"augmentation.pitch_chance": 0.5})
    assert make_fingerprint(recipe).is_version_1_run(record_path)
    assert not make_fingerprint(recipe, labels=("a", "c")).is_version_1_run(record_path)
    assert not make_fingerprint(other_recipe).is_version_1_run(record_path)
