"""The tabular output formats of one command contain the same values."""

import csv

import numpy as np
import pytest

import intone
from helpers.audio import EXAMPLE_PATH, make_silence, write_audio

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def fast_recognizer():
    return intone.load("fast")


@pytest.fixture
def silent_file(tmp_path):
    return write_audio(tmp_path / "silent.wav", make_silence(1))


@pytest.mark.parametrize("rows", ["files", "segments", "triage"])
def test_to_frame_and_parquet_match_csv(rows, tmp_path, run_cli, fast_recognizer, silent_file):
    import pandas as pd

    files = [EXAMPLE_PATH, tmp_path / "missing.wav", silent_file]
    for name in ("a.csv", "a.parquet"):
        run_cli("predict", *files, "-mfast", "--rows", rows, "-o", tmp_path / name)
    csv_frame = pd.read_csv(tmp_path / "a.csv")
    expected_numbers = csv_frame.select_dtypes("number").dropna(axis=1, how="all")

    results = list(fast_recognizer.predict_all(files))
    frames = [
        intone.to_frame(results, rows),
        pd.DataFrame(intone.to_frame(results, rows, "polars").to_dict(as_series=False)),
        pd.read_parquet(tmp_path / "a.parquet"),
    ]
    for frame in frames:
        assert list(frame.columns) == list(csv_frame.columns)
        np.testing.assert_allclose(frame[expected_numbers.columns].astype(float), expected_numbers)


def test_embed_writes_same_vector_in_every_format(tmp_path, run_cli, fast_recognizer, silent_file):
    from pyarrow import parquet

    files = [EXAMPLE_PATH, silent_file]
    for suffix in ("npz", "parquet", "csv"):
        assert run_cli("embed", *files, "-mfast", "-o", tmp_path / f"e.{suffix}").status == 0
    archive = np.load(tmp_path / "e.npz")
    assert list(archive["files"]) == [str(path) for path in files]
    assert np.isnan(archive["embeddings"][1]).all()

    csv_rows = list(csv.reader((tmp_path / "e.csv").read_text().splitlines()))
    vectors = [
        archive["embeddings"][0],
        parquet.read_table(tmp_path / "e.parquet")["embedding"][0].as_py(),
        np.array(csv_rows[1][csv_rows[0].index("embedding_0") :], float),
        run_cli("embed", EXAMPLE_PATH, "-mfast").records[0]["embedding"],
    ]
    expected_vector = fast_recognizer.embed(EXAMPLE_PATH)
    for vector in vectors:
        np.testing.assert_allclose(vector, expected_vector, atol=1e-4)


def test_embed_rejects_unknown_output_suffix(tmp_path, run_cli):
    assert run_cli("embed", EXAMPLE_PATH, "-o", tmp_path / "e.wav").status == 2
