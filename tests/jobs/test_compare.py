import csv
import json
import re
import shutil

import pytest

import intone
from helpers.audio import synthesize_vowel, write_audio

pytestmark = pytest.mark.slow

RUN_COUNT = 3 * 2 * 2  # systems, folds, seeds


@pytest.fixture
def compare_arguments(toy_table, tmp_path):
    return [
        "compare",
        toy_table,
        f"--out={tmp_path}",
        "--folds=2",
        "--seeds=2",
        "--recipe=gmm:baseline.components=4",
        "--recipe=nediyanchath",
        "--sweep=encoder.position_embedding=true,false",
        "--set=encoder.layers=1",
        "--set=training.max_steps=6",
        "--set=training.min_epoch_steps=3",
    ]


def read_csv_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_compare_saves_every_run_and_reports_on_identical_splits(
    compare_arguments, tmp_path, run_cli
):
    result = run_cli(*compare_arguments)
    assert result.status == 0, result.err
    assert "speaker-independent; whole clips; seeds 0 to 1" in result.out
    run_directories = sorted((tmp_path / "runs").glob("*/*"))
    assert len(run_directories) == RUN_COUNT
    assert len({(directory / "split.csv").read_text() for directory in run_directories}) == 2
    record = json.loads((run_directories[-1] / "run.json").read_text())
    assert record["format_version"] == 2
    assert record["recipe"]["encoder"]["layers"] == 1
    assert {"train_logits", "validation_second_logits"} <= record["history"][0].keys()

    baseline_row, system_row, _ = read_csv_rows(tmp_path / "results.csv")
    baseline_predictions = [
        row
        for directory in run_directories[:4]
        for row in read_csv_rows(directory / "predictions.csv")
    ]
    correct_count = sum(row["label"] == row["predicted"] for row in baseline_predictions)
    baseline_accuracy = correct_count / len(baseline_predictions)
    expected_difference = float(system_row["wa"]) - baseline_accuracy
    assert float(baseline_row["wa"]) == pytest.approx(baseline_accuracy, abs=1e-4)
    assert float(system_row["wa_gain"]) == pytest.approx(expected_difference, abs=2e-4)

    page = (tmp_path / "report.html").read_text()
    assert page.count("<img") == 2 + 3 + 2  # overview charts, confusion matrices, loss curves
    assert not re.search(r'(src|href)="(?!data:)', page)
    assert "relative error improvement" in (tmp_path / "report.md").read_text()


def test_compare_resumes_after_interrupt_and_reruns_changed_settings(
    compare_arguments, run_cli, monkeypatch
):
    from intone.training import runs

    started_titles = []
    original_run_split = runs.run_split

    def interrupt_sixth_run(learner, job, *args, **kwargs):
        started_titles.append(job.title)
        if len(started_titles) == 6:
            raise KeyboardInterrupt
        return original_run_split(learner, job, *args, **kwargs)

    monkeypatch.setattr(runs, "run_split", interrupt_sixth_run)
    assert run_cli(*compare_arguments).status == 130
    resumed = run_cli(*compare_arguments)
    assert len(started_titles) == RUN_COUNT + 1
    assert run_cli(*compare_arguments).out == resumed.out
    assert len(started_titles) == RUN_COUNT + 1
    run_cli(*compare_arguments, "--set=training.max_steps=3")
    network_run_count = 8
    assert len(started_titles) == RUN_COUNT + 1 + network_run_count


@pytest.mark.parametrize("changed_input", ["noise", "encoder", "segmenter"])
def test_compare_reruns_when_input_content_changes(
    changed_input, toy_table, small_settings, encoder_directory, tmp_path, run_cli, monkeypatch
):
    from safetensors.torch import load_file, save_file

    from intone.training import runs
    from intone.training.data import features

    shutil.copytree(encoder_directory / "whisper", tmp_path / "encoder")
    write_audio(tmp_path / "noise/hum.wav", synthesize_vowel(60))
    settings = small_settings | {
        "encoder.name": tmp_path / "encoder",
        "training.max_steps": 2,
        "augmentation.noise_chance": 1,
        "augmentation.noise_folder": tmp_path / "noise",
    }
    arguments = ["compare", toy_table, "--recipe=default", "--folds=1", "--trim", "-o", tmp_path]
    arguments += [f"--set={key}={value}" for key, value in settings.items()]

    def run_and_count_distinct_outputs():
        result = run_cli(*arguments)
        assert result.status == 0, result.err
        finished_runs = map(runs.load_finished_run, tmp_path.glob("runs/*/*"))
        return len({run.outputs["logits"].sum() for run in finished_runs})

    assert run_and_count_distinct_outputs() == 1
    assert run_and_count_distinct_outputs() == 1
    if changed_input == "noise":
        write_audio(tmp_path / "noise/hum.wav", synthesize_vowel(200))
    elif changed_input == "encoder":
        weights_path = tmp_path / "encoder/model.safetensors"
        weights = load_file(weights_path)
        save_file({name: tensor * 2 for name, tensor in weights.items()}, weights_path)
    else:
        monkeypatch.setattr(features, "_get_segmenter_digest", lambda: "another")
        monkeypatch.setattr(features, "find_speech_spans", lambda *_: [(0, 9000)])
    assert run_and_count_distinct_outputs() == 2


def test_compare_across_corpora_predicts_only_shared_classes(toy_table, tmp_path, run_cli):
    table_text = toy_table.read_text().replace("audio/", f"{toy_table.parent}/audio/")
    header, *lines = table_text.splitlines()
    two_class_lines = [line for line in lines[27:] if "plain" not in line]
    (tmp_path / "a.csv").write_text("\n".join([header, *lines[:27]]))
    (tmp_path / "b.csv").write_text("\n".join([header, *two_class_lines]))
    tables = [tmp_path / "a.csv", tmp_path / "b.csv"]
    options = ["--recipe=gmm", "--protocol=corpora", "-f", "json", "--out", tmp_path / "out"]
    comparison = json.loads(run_cli("compare", *tables, *options).out)
    assert "each corpus held out in turn; speaker-independent" in comparison["protocol"]
    prediction_paths = list((tmp_path / "out/runs").glob("*/*/predictions.csv"))
    assert len(prediction_paths) == len(comparison["runs"]["gmm"]) == 2
    for path in prediction_paths:
        rows = read_csv_rows(path)
        assert {row[key] for row in rows for key in ("label", "predicted")} == {"slow", "fast"}


def test_compare_function_returns_typed_result(toy_table, tmp_path, capfd):
    comparison = intone.compare(
        toy_table,
        tmp_path,
        recipes="gmm",
        sweeps={"baseline.components": [2, 4]},
        baseline="gmm:baseline.components=4",
        folds=2,
        labels=["slow", "fast"],
    )
    other_name = "gmm:baseline.components=2"
    assert isinstance(comparison, intone.RecipeComparison)
    assert list(comparison.models) == ["gmm:baseline.components=4", other_name]
    assert [run.clips for run in comparison.runs[other_name]] == [18, 18]
    expected_difference = (
        comparison.models[other_name].ua - comparison.models[comparison.baseline].ua
    )
    assert comparison.differences[other_name]["ua"]["difference"] == expected_difference
    assert (tmp_path / "report.html").is_file()
    assert capfd.readouterr().out == ""
