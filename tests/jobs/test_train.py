"""The `train` command: protocols, saved files, reports and errors."""

import json
import logging
import shutil
from statistics import mean

import pytest

import intone
from helpers.audio import RATE, SPEEDS, make_toy_clip
from helpers.training import (
    SMALL_SYSTEM_SETTINGS,
    format_set_options,
    read_csv_rows,
    read_weights,
    skip_export_and_report,
    skip_onnx_export,
    skip_report,
    write_transformed_table,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("trained") / "model"


@pytest.fixture(scope="module")
def evaluation(toy_table, small_settings, model_directory):
    """Train the default recipe into `model_directory`."""
    return intone.train(
        toy_table, model_directory, settings=small_settings, folds=3, ratings=["tempo"]
    )


def train_gmm(data, output_directory, **options):
    with skip_report():
        settings = SMALL_SYSTEM_SETTINGS["gmm"]
        return intone.train(data, output_directory, recipe="gmm", settings=settings, **options)


def test_train_learns_classes_and_ratings(evaluation, model_directory):
    assert evaluation.protocol == "labels; 3-fold cross-validation; speaker-independent"
    assert evaluation.ua > 0.9
    assert evaluation.ratings["tempo"]["ccc"] > 0.7
    recognizer = intone.load(model_directory)
    assert recognizer.config.scores[0]["ua"] == evaluation.ua
    assert recognizer.config.training_data[0]["clips"] == 54
    for label, speed in SPEEDS.items():
        result = recognizer.predict(make_toy_clip(label, 7, 1), RATE)
        assert result.emotion == label
        assert result.ratings["tempo"] == pytest.approx(speed, abs=0.15)


def test_train_saves_out_of_fold_predictions_that_match_the_score(evaluation, model_directory):
    rows = read_csv_rows(model_directory / "predictions.csv")
    assert mean(row["label"] == row["predicted"] for row in rows) == pytest.approx(evaluation.wa)
    assert len({(row["speaker"], row["fold"]) for row in rows}) == 6
    assert not (model_directory / ".training").exists()


@pytest.mark.usefixtures("evaluation")
def test_train_records_clips_so_evaluate_detects_overlap(
    model_directory, toy_table, tmp_path, run_cli
):
    shutil.copytree(toy_table.parent / "audio", tmp_path / "renamed")
    result = run_cli("evaluate", tmp_path / "renamed", "--model", model_directory, "--format=json")
    assert "trained on 54 of these clips" in json.loads(result.out)["protocol"]


@pytest.mark.usefixtures("evaluation")
def test_train_produces_embeddings_that_separate_classes(model_directory):
    from sklearn.neighbors import NearestCentroid

    recognizer = intone.load(model_directory)
    examples = [(label, speaker) for speaker in (7, 8) for label in SPEEDS]
    embeddings = [
        recognizer.embed(make_toy_clip(label, speaker, 1), RATE) for label, speaker in examples
    ]
    classifier = NearestCentroid().fit(embeddings, [label for label, _ in examples])
    assert classifier.predict([recognizer.embed(make_toy_clip("slow", 9, 1), RATE)]) == ["slow"]


def test_train_overwrites_a_model_only_on_request_and_on_success(
    toy_table, small_settings, tmp_path, run_cli
):
    command = ["train", toy_table, "--out", tmp_path, "--folds=2"]
    command += format_set_options(small_settings)
    with skip_export_and_report():
        assert run_cli(*command).status == 0
        original_weights = read_weights(tmp_path)
        (tmp_path / "notes.txt").write_text("user data")

        rejected = run_cli(*command)
        assert rejected.status == 2
        assert "--overwrite" in rejected.err

        diverged = run_cli(*command, "--overwrite", "--set=training.rate=1e30")
        assert "NaN" in diverged.err
        assert read_weights(tmp_path) == original_weights

        assert run_cli(*command, "--overwrite", "--seed=1").status == 0
    assert read_weights(tmp_path) != original_weights
    assert (tmp_path / "notes.txt").read_text() == "user data"


def test_train_is_independent_of_test_labels(toy_table, small_settings, tmp_path):
    def add_split(row):
        return row | {"split": "test" if row["speaker"] == "00" else "train"}

    def corrupt_test_label(row):
        return add_split(row) | {"label": "slow" if row["speaker"] == "00" else row["label"]}

    for name, transform_row in (("correct", add_split), ("corrupt", corrupt_test_label)):
        table = write_transformed_table(toy_table, tmp_path / f"{name}.csv", transform_row)
        with skip_report():
            assert intone.train(table, tmp_path / name, settings=small_settings).clips == 9
    assert read_weights(tmp_path / "correct") == read_weights(tmp_path / "corrupt")
    expected_temperature = intone.load(tmp_path / "correct").config.temperature
    assert intone.load(tmp_path / "corrupt").config.temperature == expected_temperature
    assert intone.evaluate(tmp_path / "correct.csv", tmp_path / "correct").clips == 9


def test_train_escapes_user_text_in_reports(toy_table, small_settings, tmp_path, run_cli):
    markup_labels = {"slow": "<script>alert(1)</script>", "plain": "=1+1", "fast": r"$\frac$"}

    def add_markup(row):
        is_mislabeled = row["speaker"] == "00" and row["label"] == "slow"
        label = markup_labels["fast" if is_mislabeled else row["label"]]
        return row | {"label": label, "speaker": f"<b>{row['speaker']}"}

    table = write_transformed_table(toy_table, tmp_path / "table.csv", add_markup)
    options = {"settings": small_settings, "folds": 2, "by": ["session"], "embed_audio": True}
    with skip_onnx_export():
        intone.train(table, tmp_path / "model", **options)
    assert run_cli("inspect", table, "--report", tmp_path).status == 0

    report = (tmp_path / "model/report.html").read_text()
    assert "<audio controls" in report
    assert "session (3)" in report
    for html in (report, (tmp_path / "inspection.html").read_text()):
        assert "<script" not in html
        assert "<b>0" not in html.replace("<b>0.", "")
    rows = read_csv_rows(tmp_path / "model/predictions.csv")
    cells = [*rows[0], *(cell for row in rows for cell in row.values())]
    assert "'=1+1" in cells
    assert "=1+1" not in cells


@pytest.mark.parametrize(
    ("options", "expected_status", "expected_message"),
    [
        (["--labels=slow"], 1, "at least two classes"),
        (["--recipe=missing"], 2, "no recipe 'missing'"),
        (["--recipe=aromi-language"], 2, "needs a column 'language'"),
        (["--recipe=aromi", "--set=pooling.heads=7"], 2, "does not divide"),
        (["--rating=gender"], 1, "is not a number"),
        (["--by=room"], 1, "cannot group by column 'room'"),
        (["--speaker-pattern=("], 2, "not a valid regular expression"),
    ],
)
def test_train_rejects_invalid_options_without_output(
    options, expected_status, expected_message, toy_table, small_settings, tmp_path, run_cli
):
    encoder_settings = {key: small_settings[key] for key in ("encoder.name", "encoder.blocks")}
    options = [*options, *format_set_options(encoder_settings)]
    result = run_cli("train", toy_table, "--out", tmp_path / "model", *options)
    assert expected_message in result.err
    assert result.status == expected_status
    assert not (tmp_path / "model").exists()


def test_train_excludes_clips_missing_from_the_folds_file(toy_table, tmp_path):
    rows = read_csv_rows(toy_table)[:36]
    lines = [f"{row['path']},{int(row['speaker']) % 2}\n" for row in rows]
    folds_path = tmp_path / "folds.csv"
    folds_path.write_text("utterance,test_fold\n" + "".join(lines))
    train_gmm(toy_table, tmp_path / "model", folds=folds_path)
    assert intone.load(tmp_path / "model").config.training_data[0]["clips"] == 36
    evaluation = intone.evaluate(toy_table, tmp_path / "model", where={"speaker": ["04", "05"]})
    assert evaluation.protocol.endswith("speaker overlap not verified")


@pytest.mark.usefixtures("evaluation")
def test_train_keeps_a_pooled_corpus_without_a_split_column(toy_table, model_directory, tmp_path):
    def select_with_split(row):
        label = row["label"] if row["speaker"] in ("00", "01", "02") else ""
        return row | {"label": label, "split": "test" if row["speaker"] == "00" else "train"}

    def select_without_split(row):
        return row | {"label": row["label"] if row["speaker"] in ("03", "04") else ""}

    tables = (
        write_transformed_table(toy_table, tmp_path / "a.csv", select_with_split),
        write_transformed_table(toy_table, tmp_path / "b.csv", select_without_split),
    )
    assert intone.evaluate(tables, model_directory).clips == 9 + 18
    assert train_gmm(tables, tmp_path / "model").protocol.startswith("a (b only in training);")


def test_train_accepts_a_duplicate_clip_and_only_logs(toy_table, tmp_path, capfd, caplog):
    lines = toy_table.read_text().replace("audio/", f"{toy_table.parent}/audio/").splitlines()
    duplicate_line = lines[1].replace(",00,", ",zz,")
    (tmp_path / "table.csv").write_text("\n".join([*lines, duplicate_line]))
    with pytest.MonkeyPatch.context() as patch, caplog.at_level(logging.INFO, "intone"):
        # An earlier test may have installed the CLI's handler, which prints.
        patch.setattr(logging.getLogger("intone"), "handlers", [])
        evaluation = train_gmm(tmp_path / "table.csv", tmp_path / "model")
    assert evaluation.clips == 55
    assert capfd.readouterr() == ("", "")
    assert "Fold 1 of 5 done" in caplog.messages
    warnings = [record.message for record in caplog.records if record.levelno == logging.WARNING]
    assert warnings
    assert set(warnings) <= set(evaluation.notes)
