import shutil
from dataclasses import replace

import pytest
import yaml

from helpers.stored import STORED_DIRECTORY
from intone.models import BUNDLED_DIRECTORY, ModelConfig, StagedModel

CONFIG = ModelConfig.read(STORED_DIRECTORY / "v4/default")


def publish_model(directory, config=CONFIG, overwrite=True):
    """Publish a model without weights, and return the content of its README.md."""
    staged_model = StagedModel(directory, overwrite=overwrite)
    with staged_model.stage_files():
        config.write(staged_model.staging_directory)
    return (directory / "README.md").read_text()


def parse_metadata(card):
    return yaml.safe_load(card.split("---\n")[1])


def test_model_card_states_the_metadata_terms_and_scores(tmp_path):
    config = ModelConfig.read(BUNDLED_DIRECTORY / "default")
    card = publish_model(tmp_path, config)
    metadata = parse_metadata(card)
    assert metadata["pipeline_tag"] == "audio-classification"
    assert metadata["library_name"] == "intone"
    assert metadata["license"] == "cc-by-nc-sa-4.0"
    assert config.terms in card
    assert f"UA {config.scores[0]['ua']:.1%}" in card
    assert all(f"| {source['name']} |" in card for source in config.training_data)


@pytest.mark.parametrize(
    ("changes", "expected_license"),
    [
        ({}, "other"),
        ({"source": {"checkpoint": "lab/model", "license": "mit"}}, "mit"),
        ({"terms": "CC BY 4.0", "adapter_count": 1}, "other"),
        ({"terms": "CC BY-NC-SA 4.0", "adapter_count": 1}, "cc-by-nc-sa-4.0"),
    ],
)
def test_model_card_chooses_no_license_for_the_owner(changes, expected_license, tmp_path):
    card = publish_model(tmp_path, replace(CONFIG, **changes))
    assert parse_metadata(card)["license"] == expected_license


def test_model_card_escapes_markup(tmp_path):
    card = publish_model(tmp_path, replace(CONFIG, labels=["<img src=x>", "[a](b)", "c\n# d"]))
    assert r"- Classes: \<img src=x\>, \[a\](b), c \# d" in card


def test_publish_replaces_an_unedited_card_even_in_a_copy(tmp_path):
    card = publish_model(tmp_path / "model")
    directory = shutil.copytree(tmp_path / "model", tmp_path / "clone")
    (directory / "README.md").write_text(card, newline="\r\n")
    assert "Second model" in publish_model(directory, replace(CONFIG, description="Second model"))


def test_publish_keeps_an_edited_card(tmp_path, caplog):
    edited_card = publish_model(tmp_path).replace("## Terms", "## My terms")
    (tmp_path / "README.md").write_text(edited_card)
    assert publish_model(tmp_path) == edited_card
    assert "README.md was kept" in caplog.text


@pytest.mark.parametrize("overwrite", [False, True])
def test_publish_keeps_the_users_readme(overwrite, tmp_path):
    (tmp_path / "README.md").write_text("My notes")
    assert publish_model(tmp_path, overwrite=overwrite) == "My notes"
    assert (tmp_path / "model.json").is_file()
