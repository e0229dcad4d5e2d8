import subprocess
import sys

import pytest

from helpers.audio import REPOSITORY_ROOT
from intone import RecipeError
from intone.training.recipe import DEFAULT_SETTINGS, Recipe, redact_recipe_paths
from intone.training.recipe_loading import list_recipe_names, list_recipes, load_recipe

RECIPE_DOCS_PATH = REPOSITORY_ROOT / "docs/recipes.md"


@pytest.mark.parametrize("name", list_recipe_names())
def test_builtin_recipe_loads_and_is_documented(name):
    assert load_recipe(name).description
    assert f"`{name}`" in RECIPE_DOCS_PATH.read_text()


def test_recipe_settings_are_documented():
    documentation = RECIPE_DOCS_PATH.read_text()
    assert [key for key in DEFAULT_SETTINGS if f"`{key}`" not in documentation] == []


def test_aromi_recipe_has_the_published_settings():
    settings = load_recipe("aromi").training
    assert settings.optimiser == "adam"
    assert settings.rate == 1e-4
    assert settings.weight_decay == 0.01
    assert settings.batch_size == 64
    assert settings.crop_seconds == (1.0,)
    assert settings.repeat_short
    assert settings.patience == 5
    assert settings.min_epoch_steps == 265
    assert settings.keep == "accuracy"


def test_list_recipes_describes_each_builtin_recipe():
    descriptions = {summary.name: summary.description for summary in list_recipes()}
    assert {"default", "gmm"} <= descriptions.keys()
    assert descriptions == {name: load_recipe(name).description for name in list_recipe_names()}
    assert len(set(descriptions.values())) == len(descriptions)


def test_list_recipes_needs_no_extra():
    script = (
        "import sys\n"
        "sys.modules.update(pydantic=None, scipy=None, torch=None)\n"  # makes their imports fail
        "from intone.training.recipe_loading import list_recipes\n"
        "print(len(list_recipes()))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert int(output) == len(list_recipe_names())


def test_load_recipe_applies_extends_then_overrides(tmp_path):
    path = tmp_path / "custom.toml"
    path.write_text('extends = "aromi"\n[pooling]\nheads = 4\nscaled = true\n')
    overrides = {"pooling.heads": "8", "training.patience": "none", "classifier.layers": "[9, 9]"}
    recipe = load_recipe(path, overrides)
    assert recipe.name == "custom"
    assert recipe.encoder.kind == "vgg"
    assert recipe.pooling.scaled
    assert recipe.pooling.heads == 8
    assert recipe.training.patience is None
    assert recipe.classifier.layers == (9, 9)


@pytest.mark.parametrize(
    ("key", "value", "expected_message"),
    [
        ("training.max_step", "5", "did you mean training.max_steps"),
        ("trainig.rate", "1", "did you mean training"),
        ("training", "1", "is a section"),
        ("training.max_steps", "many", "should be a valid integer"),
        ("training.max_steps", "0", "greater than 0"),
        ("training.rate", "nan", "finite number"),
        ("classifier.dropout", "2", "less than or equal to 1"),
        ("pooling.kind", "max", "pooling.kind should be 'mean'"),
        ("encoder.frozen", "maybe", "valid boolean"),
        ("encoder.blocks", "3,2", r"strictly increasing .*, not \[3, 2\]"),
        ("encoder.kind", "vgg", "encoder.frozen needs a pretrained encoder"),
        ("training.standardise", "true", "must be false for a pretrained encoder"),
        ("training.crop_seconds", "1,11", r"\(11\) must not exceed window_seconds \(10\)"),
        ("training.schedule", "plateau", r"training\.keep"),
        ("encoder.speaker_conditioning", "true", "'vgg' or 'transformer'"),
        ("encoder.attention_dropout", "0.1", "needs encoder.kind='transformer'"),
        ("encoder.attention_output_dropout", "0", "needs encoder.kind='transformer'"),
        ("pooling.attention_dropout", "1", "less than 1"),
        ("augmentation.noise_snr_db", "", "at least one value"),
    ],
)
def test_load_recipe_explains_an_invalid_setting(key, value, expected_message):
    with pytest.raises(RecipeError, match=expected_message):
        load_recipe("default", {key: value})


def test_load_recipe_rejects_a_second_task_for_a_baseline():
    with pytest.raises(RecipeError, match=r"'gmm' supports neither tasks\.second"):
        load_recipe("gmm", {"tasks.second": "gender"})


def test_load_recipe_rejects_attention_dropout_without_attention_pooling():
    with pytest.raises(RecipeError, match=r"pooling\.kind is 'mean'"):
        load_recipe("nediyanchath", {"pooling.attention_dropout": 0.1})


def test_recipe_round_trips_through_dict():
    recipe = load_recipe("bundled")
    assert Recipe.from_dict(recipe.to_dict()) == recipe


def test_redact_recipe_paths_keeps_only_base_names():
    overrides = {
        "encoder.name": "/private/encoder",
        "encoder.tuned_in": "/private/parent",
        "augmentation.noise_folder": "/private/noise",
        "ordinary.speech": ["/private/calls"],
    }
    recipe = redact_recipe_paths(load_recipe("default", overrides))
    assert recipe.encoder.name == "encoder"
    assert recipe.encoder.tuned_in == "parent"
    student = load_recipe("distill", {"teacher": "/private/teacher"})
    assert redact_recipe_paths(student).teacher == "teacher"
    assert recipe.augmentation.noise_folder == "noise"
    assert recipe.ordinary.speech == ("calls",)
    assert redact_recipe_paths(load_recipe("default")).encoder.name == "openai/whisper-small"
