"""The prosody table that `intone features` writes."""

import csv

import numpy as np
import pytest

from helpers.audio import load_sentence, make_silence, write_audio


def test_features_writes_one_row_per_file_invariant_to_padding_and_level(tmp_path, run_cli):
    padded = np.concatenate([make_silence(2), load_sentence() / 4, make_silence(1)])
    write_audio(tmp_path / "a.wav", load_sentence())
    write_audio(tmp_path / "b.wav", padded)
    write_audio(tmp_path / "c.wav", make_silence(1))
    (tmp_path / "d.wav").write_text("not audio")
    output_path = tmp_path / "out.csv"
    assert run_cli("features", tmp_path, "-o", output_path).status == 1

    original, quiet, silent, invalid = csv.DictReader(output_path.read_text().splitlines())
    attenuation_db = float(original["loudness_db"]) - float(quiet["loudness_db"])
    assert attenuation_db == pytest.approx(12, abs=0.2)
    for name in ("pitch_hz", "hnr_db", "speech_seconds", "teager_db"):
        assert float(quiet[name]) == pytest.approx(float(original[name]), rel=0.03)
    assert silent["pitch_hz"] == ""
    assert silent["error"] == ""
    assert "not an audio file" in invalid["error"]


def test_features_refuses_to_overwrite_input(speech_file, run_cli):
    assert run_cli("features", speech_file, "-o", speech_file).status == 2


def test_features_measures_table_spans_and_keeps_extra_columns(tmp_path, run_cli):
    first_clip = load_sentence(0)[:24_000]
    second_clip = load_sentence(1)[:24_000]
    write_audio(tmp_path / "a.wav", np.concatenate([first_clip, second_clip]))
    write_audio(tmp_path / "b.wav", second_clip)
    table_path = tmp_path / "t.csv"
    table_path.write_text("path,start,end,error\na.wav,1.5,3,x\nb.wav,,,y\na.wav,0,1.5,z")

    rows = run_cli("features", table_path, "--format=jsonl").records
    assert [row["input_error"] for row in rows] == ["x", "y", "z"]
    second_span, whole_file, first_span = rows
    assert second_span["pitch_hz"] == whole_file["pitch_hz"]
    assert first_span["pitch_hz"] != whole_file["pitch_hz"]
