import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import intone
from helpers.audio import load_sentence
from helpers.hub import serve_mock_hub
from helpers.stored import STORED_DIRECTORY
from intone.models import ModelConfig, find_model
from intone.models.store import compute_model_digest, get_model_location, get_model_name

pytestmark = pytest.mark.slow

FIRST_MODEL = STORED_DIRECTORY / "v4/default"
SECOND_MODEL = STORED_DIRECTORY / "v3/adapted"
LOCATION = "hf://lab/emotion"


@pytest.fixture
def hub(tmp_path):
    with serve_mock_hub(tmp_path / "cache") as mock_hub:
        yield mock_hub


def predict_scores(model):
    return intone.load(model).predict(load_sentence(), 16_000).scores


def test_load_gives_a_hub_model_the_scores_of_its_directory(hub, speech_file, run_cli):
    hub.publish("lab/emotion", SECOND_MODEL)
    assert predict_scores(LOCATION) == predict_scores(SECOND_MODEL)
    assert predict_scores(Path(LOCATION)) == predict_scores(SECOND_MODEL)
    run = run_cli("predict", speech_file, "--model", LOCATION)
    assert (run.status, run.err) == (0, "")


def test_find_model_follows_a_branch_and_keeps_a_pinned_revision(hub):
    first_commit = hub.publish("lab/emotion", FIRST_MODEL)
    hub.publish("lab/emotion", FIRST_MODEL, "v1.0")
    directory = find_model(LOCATION)
    assert get_model_name(directory) == LOCATION
    assert get_model_location(directory) == f"{LOCATION}@{first_commit}"

    hub.publish("lab/emotion", SECOND_MODEL)
    assert compute_model_digest(find_model(LOCATION)) == compute_model_digest(SECOND_MODEL)
    assert find_model(f"{LOCATION}@v1.0") == directory
    hub.requested_paths.clear()
    assert find_model(f"{LOCATION}@{first_commit}") == directory
    assert hub.requested_paths == []


def test_recognizer_pickle_keeps_the_commit_of_a_hub_model(hub):
    hub.publish("lab/emotion", FIRST_MODEL)
    recognizer = intone.load(LOCATION)
    hub.publish("lab/emotion", SECOND_MODEL)
    assert pickle.loads(pickle.dumps(recognizer)).config == recognizer.config


def test_find_model_downloads_only_what_prediction_loads(hub, tmp_path):
    directory = shutil.copytree(FIRST_MODEL, tmp_path / "model")
    for name in ("weights.safetensors", "report.html", "run.py"):
        (directory / name).write_text(name)
    hub.publish("lab/emotion", directory)
    downloaded_names = {path.name for path in find_model(LOCATION).iterdir()}
    assert downloaded_names == {"model.json", "network.onnx", "trained-on.npy"}


def test_find_model_uses_the_cache_if_the_hub_is_unreachable(hub):
    hub.publish("lab/emotion", FIRST_MODEL)
    directory = find_model(LOCATION)
    hub.stop()
    assert find_model(LOCATION) == directory
    with pytest.raises(intone.ModelError, match="not in the cache, and the hub is unreachable"):
        find_model("hf://lab/other")


def test_find_model_contacts_the_hub_only_for_an_hf_location(hub):
    hub.publish("lab/emotion", FIRST_MODEL)
    with pytest.raises(intone.ModelError, match="hf://OWNER/NAME"):
        find_model("lab/emotion")
    assert hub.requested_paths == []


@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("hf://lab/emoton", "no such repository; check the spelling"),
        ("hf://lab/gated", "gated; accept its conditions"),
        ("hf://lab/emotion@v9", "@v9: the repository has no such branch"),
        ("hf://lab/emotion/extra", "not of the form"),
        ("hf://", "not of the form"),
        ("hf://lab/checkpoint", "intone convert hf://lab/checkpoint --out"),
    ],
)
def test_load_names_the_cause_of_a_failed_download(location, message, hub, tmp_path, run_cli):
    for repository in ("lab/emotion", "lab/gated"):
        hub.publish(repository, FIRST_MODEL)
    hub.gated_repositories.add("lab/gated")
    (tmp_path / "config.json").write_text("{}")
    hub.publish("lab/checkpoint", tmp_path)
    run = run_cli("models", location)
    assert run.status == 2
    assert message in run.err
    assert "unreachable" not in run.err


def test_find_model_reports_an_http_error(hub):
    hub.forced_status = 403
    with pytest.raises(intone.ModelError, match="HTTP 403 Forbidden"):
        find_model(LOCATION)


def test_find_model_rejects_a_path_outside_a_hub_model(hub, tmp_path):
    directory = shutil.copytree(FIRST_MODEL, tmp_path / "model")
    replace(ModelConfig.read(directory), encoder_file="../encoder.onnx").write(directory)
    hub.publish("lab/emotion", directory)
    with pytest.raises(intone.ModelError, match="not self-contained"):
        find_model(LOCATION)
