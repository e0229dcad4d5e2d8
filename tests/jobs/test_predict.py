"""`intone predict`: inputs, output formats and errors."""

import csv
import io
import json
import os
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import intone
from helpers.audio import EXAMPLE_PATH, RATE, load_sentence, make_silence, write_audio
from intone.labels import EMOTIONS
from intone.models.store import compute_model_digest, find_model


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture
def call_path(tmp_path):
    """A stereo call whose channels speak in turn; the second is 20 dB quieter."""
    first = load_sentence(0)
    second = load_sentence(1) / 10
    left = np.concatenate([first, make_silence(1), np.zeros_like(second)])
    right = np.concatenate([np.zeros_like(first), make_silence(1), second])
    return write_audio(tmp_path / "call.wav", [left, right])


def test_jsonl_has_documented_schema(run_cli):
    (record,) = run_cli("predict", EXAMPLE_PATH, "--format", "jsonl").records
    assert list(record) == [
        "file",
        "duration",
        "speech_seconds",
        "emotion",
        "confidence",
        "scores",
        "ratings",
        "segments",
        "warnings",
        "model",
        "intone_version",
    ]
    assert tuple(record["scores"]) == EMOTIONS
    assert record["confidence"] == record["scores"][record["emotion"]]
    assert record["confidence"] == max(record["scores"].values())

    first, second = record["segments"]
    assert list(first) == ["start", "end", "emotion", "confidence", "scores", "ratings"]
    assert list(first["ratings"]) == ["arousal", "valence"]
    assert 0.15 < first["start"] < first["end"] < second["start"]
    assert second["start"] < second["end"] < record["duration"]

    durations = [segment["end"] - segment["start"] for segment in (first, second)]
    for label, score in record["scores"].items():
        segment_scores = [first["scores"][label], second["scores"][label]]
        assert score == pytest.approx(np.average(segment_scores, weights=durations), abs=1e-3)


@pytest.mark.slow
def test_predict_isolates_unreadable_files(speech_file, tmp_path, run_cli, monkeypatch):
    (tmp_path / "bad.wav").write_text("notes")
    shutil.copy(EXAMPLE_PATH, tmp_path / "other.flac")
    monkeypatch.chdir(tmp_path)

    run = run_cli("predict", "./", "missing.wav", "-f", "jsonl")
    corrupt, _, valid, missing = run.records
    assert run.status == 1
    assert corrupt == {"file": "./bad.wav", "error": "not an audio file, or too damaged to open"}
    assert missing == {"file": "missing.wav", "error": "no such file or directory"}
    assert "error: missing.wav: no such file" in run.err
    assert [valid] == run_cli("predict", "./speech.wav", "-f", "jsonl", "--threads=1").records

    rows = parse_csv(run_cli("predict", ".", "-f", "csv").out)
    assert [bool(row["error"]) for row in rows] == [True, False, False]


def test_min_confidence_clears_emotion_and_keeps_scores(speech_file, run_cli):
    (record,) = run_cli("predict", speech_file, "-f", "jsonl", "--min-confidence=1").records
    assert record["emotion"] is None
    assert record["segments"][0]["emotion"] is None
    assert len(record["scores"]) == 7


def test_triage_has_one_row_per_channel(call_path, run_cli):
    command = ["predict", call_path, "-m", "fast", "--rows=triage", "--channel=each"]
    rows = parse_csv(run_cli(*command, "-f", "csv").out)
    assert [row["channel"] for row in rows] == ["0", "1"]
    assert "channel 1" in run_cli(*command).out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        (
            "s.rttm",
            "SPEAKER call 1 0.0 2.5 <NA> <NA> Ann <NA> <NA>\nSPEAKER other 1 0 1 <NA> <NA> X\n",
        ),
        ("s.csv", "Start;End;Speaker\n0;2,5;Ann\n"),
        ("s.tsv", "file\tstart\tduration\tspeaker\ncall.wav\t0\t2.5\tAnn\n"),
    ],
    ids=["rttm", "csv", "tsv"],
)
def test_segments_option_scores_listed_segment(file_name, content, call_path, run_cli, recognizer):
    segments_path = call_path.with_name(file_name)
    segments_path.write_text(content)
    (record,) = run_cli("predict", call_path, "--segments", segments_path, "-f", "jsonl").records
    (segment,) = record["segments"]
    assert segment["start"] == 0
    assert segment["end"] == 2.5
    assert segment["speaker"] == "Ann"
    expected = recognizer.predict(load_sentence()[: int(2.5 * RATE)], RATE)
    assert segment["scores"] == pytest.approx(expected.scores, abs=0.03)


def test_segments_option_passes_columns_through(call_path, run_cli):
    segments_path = call_path.with_name("s.csv")
    segments_path.write_text("start,end,Words\n0,2.5,hello\n")
    command = ["predict", call_path, "-m", "fast", "--segments", segments_path]
    (record,) = run_cli(*command, "-f", "jsonl").records
    assert record["segments"][0]["columns"] == {"Words": "hello"}
    (row,) = parse_csv(run_cli(*command, "-f", "csv", "--rows=segments").out)
    assert row["Words"] == "hello"


def test_segments_option_rejects_ambiguous_recording_name(call_path, run_cli):
    (call_path.parent / "b").mkdir()
    shutil.copy(call_path, call_path.parent / "b/call.wav")
    rttm_path = call_path.with_name("s.rttm")
    rttm_path.write_text("SPEAKER call 1 0 2 <NA> <NA> Ann <NA> <NA>\n")
    run = run_cli("predict", call_path.parent, "-m", "fast", "--segments", rttm_path)
    assert run.status == 2
    assert str(call_path) in run.err
    assert str(call_path.parent / "b/call.wav") in run.err


def test_segments_option_fails_unlisted_recording(call_path, speech_file, run_cli):
    segments_path = call_path.with_name("s.csv")
    segments_path.write_text("file,start,end\ncall.wav,0,2\n")
    run = run_cli(
        "predict", speech_file, call_path, "-mfast", "-fjsonl", "--segments", segments_path
    )
    unlisted, listed = run.records
    assert "no rows for this recording" in unlisted["error"]
    assert len(listed["segments"]) == 1


@pytest.mark.slow
def test_table_input_passes_columns_through(call_path, speech_file, run_cli):
    table_path = call_path.with_name("calls.csv")
    table_path.write_text(
        "Agent;File;Emotion;start;end\n007;call.wav;x;0;2\n2;speech.wav;;;\n3;call.wav;z;4;\n"
    )
    rows = parse_csv(run_cli("predict", table_path, "-f", "csv").out)
    assert [row["file"] for row in rows] == ["call.wav", "speech.wav", "call.wav"]
    assert [row["Agent"] for row in rows] == ["007", "2", "3"]
    assert [row["input_Emotion"] for row in rows] == ["x", "", "z"]
    assert all(row["emotion"] in EMOTIONS for row in rows)

    first, _, last = run_cli("predict", table_path, "-f", "jsonl").records
    assert first["duration"] == 2
    assert first["columns"]["Agent"] == "007"
    assert last["segments"][0]["start"] == pytest.approx(4, abs=0.3)


@pytest.mark.slow
def test_table_input_selects_channel_per_row(call_path, run_cli, recognizer):
    table_path = call_path.with_name("t.csv")
    table_path.write_text("file,channel\ncall.wav,1\ncall.wav,0\n")
    records = run_cli("predict", table_path, "-f", "jsonl").records
    for record, channel in zip(records, (1, 0), strict=True):
        expected = recognizer.predict(call_path, channel=channel).to_dict()
        assert record["scores"] == expected["scores"]


@pytest.mark.slow
def test_timeline_formats_contain_the_segments(call_path, tmp_path, run_cli, recognizer):
    from praatio import textgrid
    from pympi import Eaf

    expected = [
        (round(segment.start, 3), round(segment.end, 3), segment.emotion)
        for segment in recognizer.predict(call_path, channel="each").segments
    ]
    for name in ("a.TextGrid", "a.eaf", "a.vtt"):
        assert run_cli("predict", call_path, "--channel=each", "-o", tmp_path / name).status == 0

    grid = textgrid.openTextgrid(tmp_path / "a.TextGrid", False)
    assert [tuple(entry) for tier in grid.tiers for entry in tier.entries] == expected

    elan = Eaf(tmp_path / "a.eaf")
    elan_intervals = []
    for tier in elan.get_tier_names():
        for start_ms, end_ms, label in elan.get_annotation_data_for_tier(tier):
            elan_intervals.append((start_ms / 1000, end_ms / 1000, label))
    assert elan_intervals == expected

    start, end, label = expected[1]
    cue = f"00:00:{start:06.3f} --> 00:00:{end:06.3f}\nchannel 1: {label}\n"
    assert cue in (tmp_path / "a.vtt").read_text()
    audacity_labels = run_cli("predict", call_path, "--channel=each", "-f", "audacity").out
    assert audacity_labels.splitlines()[1] == f"{start:.3f}\t{end:.3f}\tchannel 1: {label}"


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["=1+cmd|' calc'!A0", "<img src=x onerror=alert(1)>", "$\\x{$\x1b[2J"]
)
def test_writers_escape_file_and_speaker_names(name, tmp_path, run_cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file_name = write_audio(tmp_path / f"{name}.wav", load_sentence()).name
    (tmp_path / "s.csv").write_text(f"start,end,speaker\n0,2,{name}\n1,3,{name}\n")
    command = ["predict", file_name, "-m", "fast", "--segments", "s.csv"]

    row = parse_csv(run_cli(*command, "-f", "csv", "--rows=segments").out)[0]
    assert row["file"].lstrip("'") == file_name
    assert not row["file"].startswith("=")
    assert not row["speaker"].startswith("=")
    assert "\x1b" not in run_cli(*command, "--plot", "p.svg").out
    assert "<img" not in run_cli(*command, "-f", "vtt").out
    assert not run_cli(*command, "-f", "audacity").out.split("\t")[2].startswith("=")
    assert run_cli(*command, "-o", "a.TextGrid").status == 0
    for document in (run_cli(*command, "-f", "elan").out, (tmp_path / "p.svg").read_text()):
        tags = [node.tag for node in ElementTree.fromstring(document).iter()]
        assert not any(tag.endswith("img") for tag in tags)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model=nope"], "no model 'nope'"),
        (["--channel=left"], "mix, each or an index"),
        (["-o", "speech.wav"], "would overwrite"),
        (["-o", "."], "is a directory"),
        (["speech.wav", "-f", "vtt"], "pass a directory to -o"),
        (["--format=xml"], "xml"),
        (["--device=tpu"], "cpu, cuda or cuda:N"),
        (["--device=cuda"], "onnxruntime-gpu"),
    ],
)
def test_predict_usage_error_exits_2(options, message, speech_file, run_cli, monkeypatch):
    monkeypatch.chdir(speech_file.parent)
    original_content = speech_file.read_bytes()
    run = run_cli("predict", "speech.wav", "-m", "fast", *options)
    assert run.status == 2
    assert message in run.err
    assert speech_file.read_bytes() == original_content


def test_table_format_shows_speech_duration(tmp_path, run_cli):
    samples = np.concatenate([load_sentence()[2_000:10_000], make_silence(29.5)])
    path = write_audio(tmp_path / "a.wav", samples)
    header, line = run_cli("predict", path, "-m", "fast").out.splitlines()
    assert header.split()[-4:] == ["speech", "length", "model", "file"]
    assert line.split()[-5:-1] == ["0.5", "s", "0:30.0", "fast"]


@pytest.mark.parametrize("row_kind", ["files", "segments"])
def test_json_format_is_array_of_jsonl_records(row_kind, call_path, run_cli):
    command = ["predict", call_path, "missing.wav", "-m", "fast", f"--rows={row_kind}"]
    jsonl_records = run_cli(*command, "-f", "jsonl").records
    assert json.loads(run_cli(*command, "-f", "json").out) == jsonl_records


@pytest.mark.slow
def test_redirected_output_is_utf8_under_any_code_page(tmp_path):
    path = write_audio(tmp_path / "声 é.wav", load_sentence())
    command = [sys.executable, "-m", "intone", "predict", path, "-f", "csv", "-m", "fast"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    process = subprocess.run(command, capture_output=True, env=environment)
    assert "声 é.wav".encode() in process.stdout


@pytest.mark.parametrize("command", ["predict", "embed", "features"])
def test_json_extension_writes_one_document(command, speech_file, run_cli, monkeypatch):
    monkeypatch.setenv("INTONE_MODEL", "fast")
    output_path = speech_file.with_name("out.json")
    arguments = [command, speech_file, "missing.wav"]
    assert run_cli(*arguments, "-o", output_path).status == 1
    assert json.loads(output_path.read_text()) == run_cli(*arguments, "-f", "jsonl").records


@pytest.mark.parametrize("row_kind", ["files", "segments", "triage"])
def test_rows_name_model_and_version(row_kind, speech_file, run_cli):
    run = run_cli("predict", speech_file, "-m", "fast", "-f", "csv", "--rows", row_kind)
    row = next(csv.DictReader(run.out.splitlines()))
    assert (row["model"], row["intone_version"]) == ("fast", intone.__version__)
    assert row["model_digest"] == compute_model_digest(find_model("fast"))


def test_table_of_several_recordings_has_one_row_each(speech_file, run_cli):
    arguments = ["predict", speech_file, speech_file, "-m", "fast", "--channel=each", "--diarize"]
    assert len(run_cli(*arguments).out.splitlines()) == 3
    assert "speaker_1" in run_cli(*arguments, "--rows=segments").out
