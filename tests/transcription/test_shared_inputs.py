"""Other tools' exports and edge cases from the data directory, through the command."""

import shutil

import pytest

EXPORT_TEXTS = ["good morning there", "where is my parcel", "let me check"]
NO_TRANSCRIPT_WARNING = "no transcript found for this recording"


@pytest.fixture
def predict(data_directory, run_cli, monkeypatch):
    monkeypatch.chdir(data_directory / "inputs")

    def predict_record(*arguments, model="fast"):
        completed = run_cli("predict", *arguments, "-m", model, "-f", "jsonl")
        assert completed.status == 0, completed.err
        return completed.records[0]

    return predict_record


def get_values(record, key):
    return [segment.get(key) for segment in record["segments"]]


@pytest.mark.parametrize(
    "name",
    [
        *("youtube.vtt", "assemblyai.json", "whispercpp.csv", "supervisions.jsonl", "zoom.vtt"),
        *("deepgram.json", "aws.json", "praat-table.txt", "elan-export.txt", "whisper.tsv"),
    ],
)
def test_exported_transcript_gives_three_lines(name, predict):
    record = predict("exports/call.opus", "--transcript", f"exports/{name}")
    assert get_values(record, "text") == EXPORT_TEXTS
    assert not record.get("warnings")
    if name == "zoom.vtt":
        assert get_values(record, "speaker") == ["Agent One", "Caller Two", "Agent One"]


@pytest.mark.parametrize(
    "name", ["supervisions.jsonl", "whisper.tsv", "call.TextGrid", "elan-export.txt"]
)
def test_exported_segments_give_three_turns(name, predict):
    record = predict("exports/call.opus", "--segments", f"exports/{name}", model="default")
    _, second_emotion, _ = get_values(record, "emotion")
    assert second_emotion == "anger"


@pytest.mark.parametrize(
    ("path", "expected_texts"),
    [
        ("exports/words-api.json", ["a speech-to-text test", "", ""]),
        ("edge-cases/empty-cue.vtt", ["", "Let me check", "so sad"]),
        (
            "edge-cases/whisper-quote.tsv",
            ['"Give me my money back', "Let me check that", "It is so sad"],
        ),
        (
            "edge-cases/whisper-quote2.tsv",
            ['"Give me my money back,', 'or I will leave," he said.', "It is so sad"],
        ),
    ],
)
def test_edge_case_transcript_gives_each_segment_its_words(path, expected_texts, predict, tmp_path):
    segments_path = tmp_path / "utterances.csv"
    segments_path.write_text("start,end\n0.1,1.8\n1.9,3.4\n3.5,5.1\n")
    record = predict("edge-cases/call.wav", "--transcript", path, "--segments", segments_path)
    assert get_values(record, "text") == expected_texts


def test_namesake_and_moved_timeline_are_not_transcripts(predict, tmp_path):
    record = predict("edge-cases/namesake/call.wav", "--transcript", "edge-cases/namesake")
    assert record["warnings"] == [NO_TRANSCRIPT_WARNING]
    shutil.copy("edge-cases/own-output.vtt", tmp_path / "call.vtt")
    record = predict(shutil.copy("edge-cases/call.wav", tmp_path), "--transcript", tmp_path)
    assert record["warnings"] == [NO_TRANSCRIPT_WARNING]


def test_rttm_gives_turns_and_channels(predict):
    record = predict("tables/call.wav", "--segments", "tables/unnamed.rttm")
    assert get_values(record, "start") == [0, 1.9]
    record = predict("tables/st.wav", "--segments", "tables/st0.rttm", model="default")
    assert get_values(record, "speaker") == ["angry", "calm"]
    assert get_values(record, "emotion") == ["anger", "neutral"]


@pytest.mark.parametrize(
    ("option", "name", "cause"),
    [
        ("--transcript", "deep.jsonl", "nested too deeply"),
        ("--transcript", "huge-number.json", "too large"),
        ("--segments", "open-quote-segments.csv", "quote"),
    ],
)
def test_invalid_file_gives_one_error_line(option, name, cause, data_directory, run_cli):
    directory = data_directory / "inputs/edge-cases"
    completed = run_cli("predict", directory / "call.wav", "-m", "fast", option, directory / name)
    (line,) = completed.err.splitlines()
    assert completed.status != 0
    assert name in line
    assert cause in line


def test_lone_surrogate_is_written_to_parquet(data_directory, tmp_path, run_cli):
    from pyarrow import parquet

    directory = data_directory / "inputs/edge-cases"
    options = ["--transcript", directory / "surrogate.json", "--rows=segments", "-m", "fast"]
    run_cli("predict", directory / "call.wav", *options, "-o", tmp_path / "x.parquet")
    assert parquet.read_table(tmp_path / "x.parquet")["text"][0].as_py() == "a \ufffd b"
