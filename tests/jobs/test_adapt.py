import json
import shutil

import numpy as np
import pytest

import intone
from helpers.audio import EXAMPLE_PATH, RATE, SPEEDS, make_dialogue, make_toy_clip
from helpers.stored import STORED_DIRECTORY
from intone.models import BUNDLED_DIRECTORY

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def adapted_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("adapted") / "model"


@pytest.fixture(scope="module")
def adaptation_result(toy_table, adapted_directory, recognizer):
    """Adapt the default model to the toy corpus, and save it in `adapted_directory`."""
    return intone.adapt(toy_table, adapted_directory, model=recognizer)


def copy_table_with_column(table_path, directory, column_name, get_value):
    """Copy a table, with absolute paths and a column of `get_value(row_index, line)`."""
    header, *lines = table_path.read_text().splitlines()
    output_lines = [f"{header},{column_name}"]
    for row_index, line in enumerate(lines):
        output_lines.append(f"{table_path.parent}/{line},{get_value(row_index, line)}")
    output_path = directory / "labels.csv"
    output_path.write_text("\n".join(output_lines))
    return output_path


def test_adapt_learns_new_classes_with_speaker_independent_scores(
    adaptation_result, adapted_directory
):
    assert adaptation_result.classes == dict.fromkeys(sorted(SPEEDS))
    assert adaptation_result.after.protocol.endswith("5-fold cross-validation; speaker-independent")
    assert adaptation_result.gain["ua"]["interval"][0] > 0.4
    assert adaptation_result.after.calibration_error < 0.15
    assert "is better" in adaptation_result.verdict
    model = intone.load(adapted_directory)
    for label in SPEEDS:
        assert model.predict(make_toy_clip(label, 9, 1), RATE).emotion == label


@pytest.mark.usefixtures("adaptation_result")
def test_adapted_model_is_self_contained_and_inherits_provenance(
    adapted_directory, tmp_path, toy_table, recognizer
):
    directory = shutil.copytree(adapted_directory, tmp_path / "moved")
    model = intone.load(directory)
    assert all((directory / name).parent == directory for name in model.config.digests)
    assert "Non-commercial" in model.config.terms
    assert model.config.non_commercial
    assert str(toy_table.parent) not in (directory / "model.json").read_text()
    assert "trained on 54 of these" in intone.evaluate(toy_table, model).protocol
    expected_ratings = recognizer.predict(EXAMPLE_PATH).ratings
    assert model.predict(EXAMPLE_PATH).ratings == pytest.approx(expected_ratings)
    with (directory / "readout.npz").open("ab") as file:
        file.write(b"!")
    with pytest.raises(intone.ModelError, match="does not match its SHA-256 digest"):
        intone.load(directory)


@pytest.mark.usefixtures("adaptation_result")
def test_adapted_model_supports_streaming_and_diarization(adapted_directory):
    model = intone.load(adapted_directory)
    samples, _ = make_dialogue(0, 2)
    events = model.stream(RATE).run(np.array_split(samples, 9))
    expected_scores = [segment.scores for segment in model.predict(samples, RATE).segments]
    assert [event.scores for event in events if event.final] == expected_scores
    assert len(model.predict(samples, RATE, num_speakers=2).tracks()) == 2


def test_adapt_command_reports_classes_and_insufficient_data(toy_table, tmp_path, run_cli):
    arguments = ["adapt", toy_table, "-o", tmp_path / "model", "-m", "fast"]
    arguments += ["--label-map=slow=sad,plain=neutral,fast=", "--where=speaker=00,01"]
    completed = run_cli(*arguments)
    assert completed.status == 0
    assert (
        "Classes: neutral, sad (was sadness)\nDropped (no labeled clips): anger," in completed.out
    )
    assert "too little data to know" in completed.out
    model = intone.load(tmp_path / "model")
    result = model.predict(EXAMPLE_PATH, speaker=model.enroll(EXAMPLE_PATH))
    assert result.scores.keys() == {"neutral", "sad"}
    assert run_cli(*arguments).status == 2  # the model exists
    record = json.loads(run_cli(*arguments, "--overwrite", "-f", "json").out)
    assert list(record) == ["classes", "dropped", "before", "after", "gain", "verdict"]


def test_adapt_command_rejects_a_single_class(toy_table, tmp_path, run_cli):
    completed = run_cli("adapt", toy_table, "-o", tmp_path / "model", "--labels=slow")
    assert "at least two classes, got only 'slow'" in completed.err


@pytest.mark.parametrize("parent", ["v1/gmm", "v1/aromi", "v2/default"])
def test_adapt_accepts_any_parent_including_an_adapted_one(parent, toy_table, tmp_path):
    first_directory = tmp_path / "first"
    second_directory = tmp_path / "second"
    intone.adapt(
        toy_table, first_directory, model=STORED_DIRECTORY / parent, where={"session": "0"}
    )
    intone.adapt(toy_table, second_directory, model=first_directory, labels=["slow", "fast"])
    shutil.rmtree(first_directory)
    assert intone.load(second_directory).predict(EXAMPLE_PATH).scores.keys() == {"fast", "slow"}


def test_adapt_never_overwrites_the_parent(toy_table, tmp_path):
    parent_directory = shutil.copytree(BUNDLED_DIRECTORY / "fast", tmp_path / "fast")
    with pytest.raises(intone.UsageError, match="inputs"):
        intone.adapt(toy_table, parent_directory, model=parent_directory, overwrite=True)


def test_adapt_takes_scores_and_priors_from_random_samples_only(toy_table, tmp_path):
    def get_sampling_strategy(row_index, line):
        return "random" if ",plain," in line or row_index % 9 == 0 else "chosen"

    table_path = copy_table_with_column(toy_table, tmp_path, "drawn", get_sampling_strategy)
    result = intone.adapt(table_path, tmp_path / "model", model="fast")
    assert result.after.clips == 24
    assert "only randomly sampled rows are scored" in result.after.protocol
    fast_logit, plain_logit, slow_logit = intone.load(tmp_path / "model").config.prior_logits
    assert plain_logit > slow_logit > fast_logit


def test_adapt_scores_test_rows_and_never_trains_on_them(toy_table, tmp_path):
    def get_split(row_index, _):
        return "test" if row_index < 9 else "train"

    table_path = copy_table_with_column(toy_table, tmp_path, "split", get_split)
    result = intone.adapt(table_path, tmp_path / "model", model="fast")
    assert result.after.clips == 9
    assert intone.load(tmp_path / "model").config.training_data[0]["clips"] == 45


def test_adapt_scores_all_rows_if_the_random_samples_have_one_class(toy_table, tmp_path):
    def get_sampling_strategy(_, line):
        return "random" if ",plain," in line else "chosen"

    table_path = copy_table_with_column(toy_table, tmp_path, "drawn", get_sampling_strategy)
    result = intone.adapt(table_path, tmp_path / "model", model="fast", where={"session": "0"})
    assert result.after.per_class.keys() == SPEEDS.keys()
    assert "the randomly sampled ones have one class" in result.after.protocol


def test_adapt_reports_no_score_if_the_test_rows_have_one_class(toy_table, tmp_path, run_cli):
    def get_split(row_index, line):
        return "test" if row_index < 27 and ",plain," in line else "train"

    table_path = copy_table_with_column(toy_table, tmp_path, "split", get_split)
    arguments = ["adapt", table_path, "-o", tmp_path / "model", "-mfast", "--where=session=0"]
    completed = run_cli(*arguments)
    assert completed.status == 0
    assert "all scored clips have one class, 'plain'" in completed.out
    assert "no scored clip: fast, slow" in completed.out
    assert "UA" not in completed.out
    record = json.loads(run_cli(*arguments, "--overwrite", "-f", "json").out)
    assert (record["before"]["ua"], record["after"]["ua"], record["gain"]) == (None, None, {})
    assert intone.load(tmp_path / "model").config.scores == []


def test_evaluate_compares_an_adapted_model_on_the_same_clips(toy_table, tmp_path, run_cli):
    label_map = "--label-map=slow=sad,plain=neutral,fast=surprise"
    directory = tmp_path / "mine"
    run_cli("adapt", toy_table, "-o", directory, "-m", "fast", label_map, "--where=speaker=00")
    options = ["-m", "fast", "-m", directory, "--where=speaker!=00", label_map]
    comparison = json.loads(run_cli("evaluate", toy_table, *options, "--format=json").out)
    parent_scores, adapted_scores = comparison["models"].values()
    assert parent_scores["clips"] == 30  # the model "fast" has no class "surprise"
    assert adapted_scores["clips"] == 30
    gain = comparison["differences"]["mine"]["ua"]
    assert gain["difference"] == pytest.approx(adapted_scores["ua"] - parent_scores["ua"])
    assert gain["verdict"] == "better"

    report_directory = tmp_path / "report"
    completed = run_cli("evaluate", toy_table, *options, "--report", report_directory)
    assert "Paired difference from fast" in completed.out
    assert "Paired difference from fast" in (report_directory / "tables.tex").read_text()
    assert (report_directory / "2-mine/figures/confusion.pdf").read_bytes().startswith(b"%PDF")
    confusion_svg = (report_directory / "1-fast/figures/confusion.svg").read_text()
    assert "percent of each true class" in confusion_svg
    assert run_cli("evaluate", toy_table, "-m", "fast", "-m", "fast").status == 2
