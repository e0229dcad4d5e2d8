"""Saved models in `evaluate` and `compare`: verdicts, training overlap and thresholds."""

import csv
import json
import re
import shutil

import pytest

import intone
from intone.corpora import load_corpus
from intone.corpora.audio_stats import read_audio_stats
from intone.evaluation.overlap import record_training_hashes
from intone.jobs import compare_models
from intone.models import find_model
from intone.reports import comparison as comparison_report
from intone.reports import evaluation as evaluation_report

pytestmark = pytest.mark.slow

VERDICT_PATTERN = re.compile(r"better|worse|within noise|[+-]\d+\.\d+ to [+-]\d")


@pytest.fixture(scope="module")
def table(toy_table, tmp_path_factory):
    """One take of the toy corpus, with two classes that the bundled models have and one other."""
    header, *lines = toy_table.read_text().splitlines()
    text = "\n".join([header, *(f"{toy_table.parent}/{line}" for line in lines[::3])])
    path = tmp_path_factory.mktemp("saved") / "labels.csv"
    path.write_text(text.replace(",slow,", ",sad,").replace(",fast,", ",anger,"))
    return path


@pytest.fixture(scope="module")
def models(table):
    """Two copies of `fast`, of which `seen` records speaker 00 as training data."""
    directories = [
        shutil.copytree(find_model("fast"), table.parent / n) for n in ("unseen", "seen")
    ]
    clips = [clip for clip in load_corpus(table).clips if clip.speaker == "00"]
    record_training_hashes(clips, read_audio_stats(clips), directories[1])
    return directories


@pytest.fixture
def no_figures(monkeypatch):
    """Skips plotting, which takes most of a report's time."""

    class EmptyChart:
        data_url = ""
        images = {}  # noqa: RUF012

    for module in (comparison_report.charts, evaluation_report.threshold_charts):
        for name in dir(module):
            if name.startswith("plot_"):
                monkeypatch.setattr(module, name, lambda *_: EmptyChart())


def read_csv_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize(
    ("where", "expected_caveat"),
    [
        ("speaker=01", "fewer than 5 test speakers"),
        ("label!=plain", "test speakers are in the training data of seen"),
    ],
)
def test_evaluate_withholds_the_verdict_in_every_format(
    where, expected_caveat, table, models, tmp_path, run_cli, no_figures
):
    arguments = ["evaluate", table, "-m", models[0], "-m", models[1], "--where", where]
    text = run_cli(*arguments, "-o", tmp_path).out
    record = json.loads(run_cli(*arguments, "-f", "json").out)
    evaluations = {name: intone.Evaluation(**fields) for name, fields in record["models"].items()}
    notebook_html = intone.Comparison(evaluations, record["differences"])._repr_html_()
    for output in (text, (tmp_path / "tables.tex").read_text(), notebook_html):
        assert expected_caveat in output
        assert not VERDICT_PATTERN.search(output)
    for paired in record["differences"]["seen"].values():
        assert (paired["interval"], paired["verdict"]) == (None, None)
        assert paired["caveat"] == expected_caveat


def test_evaluate_threshold_reproduces_its_table_row(table, tmp_path, run_cli):
    result = run_cli("evaluate", table, "-m", "fast", "--threshold", "angry=0.1", "-o", tmp_path)
    assert "with thresholds anger=0.1" in result.out
    assert "Precision/recall (%) by threshold" in result.out
    assert (tmp_path / "figures/precision-recall.pdf").is_file()
    rows = read_csv_rows(tmp_path / "thresholds.csv")
    (row,) = (row for row in rows if (row["class"], float(row["threshold"])) == ("anger", 0.1))
    for prediction in read_csv_rows(tmp_path / "predictions.csv"):
        assert (prediction["predicted"] == "anger") == (float(prediction["score_anger"]) >= 0.1)

    evaluation = intone.evaluate(table, "fast", threshold={"anger": 0.1})
    for metric in ("precision", "recall"):
        expected = pytest.approx(float(row[metric] or 0), abs=1e-4)
        assert evaluation.per_class["anger"][metric] == expected
    assert evaluation.model == {"name": "fast", "digest": intone.load("fast").model_info.digest}
    with pytest.raises(intone.UsageError, match="shared_labels"):
        intone.evaluate(table, "fast", threshold={"anger": 0.1}, shared_labels=True)


def test_compare_scores_saved_models_on_the_folds_of_the_recipes(
    table, models, tmp_path, run_cli, monkeypatch, no_figures
):
    arguments = ["compare", table, "--recipe=gmm:baseline.components=2:name=unseen", "--folds=2"]
    arguments += ["--seeds=2", "-m", models[0], "-m", models[1], "-o", tmp_path]
    result = run_cli(*arguments)
    assert result.status == 0, result.err
    recipe_row, unseen_row, seen_row = read_csv_rows(tmp_path / "results.csv")
    assert unseen_row["system"] == "unseen (saved)"
    assert unseen_row["ua_gain_low"]
    assert not seen_row["ua_gain_low"]
    assert "speaker-independent" in recipe_row["protocol"]
    assert "speaker-independent" not in unseen_row["protocol"] + seen_row["protocol"]
    assert float(unseen_row["recall_plain"]) == 0
    reports = [(tmp_path / name).read_text() for name in ("report.html", "report.md", "tables.tex")]
    for output in (result.out, *reports):
        assert "No verdict for seen: test speakers are in the training data of seen" in output
        assert "clips of plain, which the model lacks, are errors" in output

    runs = [
        (row["split"], row["seed"], row["clips"]) for row in read_csv_rows(tmp_path / "runs.csv")
    ]
    assert runs == runs[:4] * 3
    evaluation = intone.evaluate(table, models[0], shared_labels=True)
    assert float(unseen_row["wa"]) == pytest.approx(evaluation.wa * 2 / 3, abs=1e-4)

    monkeypatch.setattr(compare_models, "predict_clips", None)  # The stored scores are reused.
    assert run_cli(*arguments).out == result.out


def test_compare_gives_no_verdict_against_a_speaker_dependent_recipe(
    toy_table, tmp_path, no_figures
):
    comparison = intone.compare(
        toy_table,
        tmp_path,
        recipes=["gmm:baseline.components=2:name=gmm"],
        models="fast",
        baseline="fast",
        protocol="random",
        label_map={"slow": "sadness", "fast": "anger"},
    )
    assert comparison.baseline == "fast"
    assert "training data of gmm" in comparison.differences["gmm"]["ua"]["caveat"]


def test_compare_rejects_a_model_without_the_classes_before_training(toy_table, tmp_path):
    with pytest.raises(intone.CorpusError, match="--label-map"):
        intone.compare(toy_table, tmp_path / "out", recipes="gmm", models="fast")
    assert not (tmp_path / "out").exists()
