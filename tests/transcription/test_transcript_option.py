"""Prediction with a user's transcript, from the input file to the output formats."""

import csv
import json
import shutil

import pytest

import intone
from helpers.audio import EXAMPLE_PATH, load_sentence, write_audio
from intone.io.transcripts import read_transcript

# The texts contain characters that need escaping in CSV, XML and WebVTT.
FIRST_TEXT = "=one <b & two"
SECOND_TEXT = 'three "four" fünf'
NO_TRANSCRIPT_WARNING = "no transcript found for this recording"


def format_timestamp(seconds, decimal_mark):
    return f"00:00:{seconds:06.3f}".replace(".", decimal_mark)


def quote_cell(text):
    return '"' + text.replace('"', '""') + '"'


@pytest.fixture(scope="module")
def transcripts(recognizer):
    """The example's transcript in every supported format, by file name."""
    segments = recognizer.predict(EXAMPLE_PATH).segments
    cues = [
        {"start": segment.start, "end": segment.end, "text": f" {text}"}
        for segment, text in zip(segments, (FIRST_TEXT, SECOND_TEXT), strict=True)
    ]
    srt = ""
    vtt = "WEBVTT\n\nNOTE a comment\n\n"
    words = []
    chunks = []
    for number, cue in enumerate(cues, 1):
        start = cue["start"]
        end = cue["end"]
        text = cue["text"].strip()
        srt += f"{number}\n{format_timestamp(start, ',')} --> {format_timestamp(end, ',')}\n"
        srt += f"<i>{text}</i>\n\n"
        # These WebVTT timestamps omit the hours.
        vtt += f"cue\n{format_timestamp(start, '.')[3:]} --> {format_timestamp(end, '.')[3:]}"
        vtt += f" align:start\n<v Ann>{text.replace('&', '&amp;').replace('<', '&lt;')}\n\n"
        chunks.append({"timestamp": [start, end], "text": text})
        for index, word in enumerate(text.split()):
            word_start = start + 0.4 * index
            duration = 0.3 if index else 0  # ASR output includes zero-length words
            words.append({"start": word_start, "end": word_start + duration, "word": word})
    csv_text = "Call 7\n\nStart;End;Word\n"
    tsv_text = "start\tend\ttext\n"
    for word in words:
        cell = quote_cell(word["word"])
        csv_text += f"{word['start']};{word['end']};{cell}\n"
        tsv_text += f"{1000 * word['start']:.0f}\t{1000 * word['end']:.0f}\t{cell}\n"
    cues_with_untimed_words = [cue | {"words": [{"word": "2"}]} for cue in cues]
    return {
        "plain.srt": srt,
        "windows.SRT": "\ufeff" + srt.replace("\n", "\r\n"),
        "no-blank-lines.srt": srt.replace("\n\n", "\n"),
        "plain.vtt": vtt,
        "whisper.json": json.dumps({"segments": cues}),
        "api.json": json.dumps({"words": words, "segments": cues}),
        "untimed-words.json": json.dumps({"segments": cues_with_untimed_words}),
        "chunks.json": json.dumps({"chunks": chunks}),
        "words.csv": csv_text,
        "whisper.tsv": tsv_text,
    }


@pytest.mark.slow
def test_transcript_formats_give_the_same_text_and_scores(transcripts, tmp_path, recognizer):
    expected_scores = recognizer.predict(EXAMPLE_PATH).scores
    for name, content in transcripts.items():
        (tmp_path / name).write_text(content, newline="")
        result = recognizer.predict(EXAMPLE_PATH, transcript=tmp_path / name)
        assert [segment.text for segment in result.segments] == [FIRST_TEXT, SECOND_TEXT], name
        assert result.scores == expected_scores, name
        assert result.warnings == [], name


@pytest.mark.slow
@pytest.mark.parametrize("rows", ["files", "segments", "triage"])
@pytest.mark.parametrize(
    "output_format", ["table", "jsonl", "csv", "textgrid", "elan", "audacity", "vtt"]
)
def test_transcript_text_is_escaped_in_every_output_format(
    output_format, rows, transcripts, tmp_path, run_cli
):
    transcript_path = tmp_path / "words.srt"
    transcript_path.write_text(transcripts["plain.srt"])
    options = ["-m", "fast", "--transcript", transcript_path, "-f", output_format, "--rows", rows]
    output = run_cli("predict", EXAMPLE_PATH, *options).out
    expected_text = "=one &lt;b &amp; two" if output_format in ("elan", "vtt") else FIRST_TEXT
    # A triage row quotes only one of the two segments.
    assert expected_text in output or (rows == "triage" and "four" in output)
    if output_format == "csv":
        cells = [cell for row in csv.reader(output.splitlines()) for cell in row]
        assert not any(cell.startswith("=") for cell in cells)


@pytest.mark.slow
def test_transcript_directory_matches_files_to_recordings(transcripts, tmp_path, run_cli):
    (tmp_path / "b").mkdir()
    for name in ("call", "b/call", "other"):
        shutil.copy(EXAMPLE_PATH, tmp_path / f"{name}.flac")
    (tmp_path / "call.json").write_text('{"agent": 7}')
    (tmp_path / "Call.en.vtt").write_text(transcripts["plain.vtt"])
    (tmp_path / "other.srt").write_text("no cues")
    completed = run_cli("predict", tmp_path, "--transcript", tmp_path, "-f", "jsonl")
    nested_record, call_record, other_record = completed.records
    assert call_record["segments"][0]["text"] == FIRST_TEXT
    assert nested_record["warnings"] == [NO_TRANSCRIPT_WARNING]
    assert "other.srt has no cue" in other_record["error"]
    assert completed.status == 1


def test_transcript_file_is_rejected_for_two_recordings(transcripts, tmp_path, run_cli):
    transcript_path = tmp_path / "t.vtt"
    transcript_path.write_text(transcripts["plain.vtt"])
    other_path = shutil.copy(EXAMPLE_PATH, tmp_path / "other.flac")
    completed = run_cli("predict", EXAMPLE_PATH, other_path, "--transcript", transcript_path)
    assert "match both" in completed.err


def test_transcript_file_is_never_overwritten(transcripts, tmp_path, run_cli):
    transcript_path = tmp_path / "t.vtt"
    transcript_path.write_text(transcripts["plain.vtt"])
    options = ["--transcript", transcript_path, "-o", transcript_path, "--overwrite"]
    assert "inputs" in run_cli("predict", EXAMPLE_PATH, *options).err


def test_transcript_with_a_same_stem_sibling_is_never_overwritten(transcripts, tmp_path, run_cli):
    audio_path = shutil.copy(EXAMPLE_PATH, tmp_path / "call.flac")
    (tmp_path / "call.json").write_text('{"agent": 7}')
    transcript_path = tmp_path / "call.vtt"
    transcript_path.write_text(transcripts["plain.vtt"])
    options = ["--transcript", tmp_path, "-o", transcript_path, "--overwrite"]
    assert "inputs" in run_cli("predict", audio_path, *options).err


@pytest.mark.slow
def test_transcript_directory_ignores_intone_output(tmp_path, run_cli):
    audio_path = shutil.copy(EXAMPLE_PATH, tmp_path / "call.flac")
    assert run_cli("predict", audio_path, "-o", tmp_path / "call.vtt").status == 0
    (record,) = run_cli("predict", audio_path, "--transcript", tmp_path, "-f", "jsonl").records
    assert record["warnings"] == [NO_TRANSCRIPT_WARNING]


def test_transcript_cannot_be_combined_with_transcribe(tmp_path, recognizer):
    with pytest.raises(intone.UsageError, match="cannot be combined"):
        recognizer.predict(EXAMPLE_PATH, transcribe=True, transcript=tmp_path)


def test_transcript_without_timestamps_is_rejected(tmp_path, recognizer):
    audio_path = write_audio(tmp_path / "a.wav", load_sentence())
    (tmp_path / "t.txt").write_text("words with no times")
    with pytest.raises(intone.CorpusError, match="requires timestamps"):
        recognizer.predict(audio_path, transcript=tmp_path / "t.txt")


@pytest.mark.parametrize("separator", ["\n", "\n2\n", "2\n"])
def test_read_transcript_keeps_a_numeric_cue(separator, tmp_path):
    cues = ["00:01.000 --> 00:02.000\n4711\n", "00:03.000 --> 00:04.000\nthanks\n"]
    path = tmp_path / "t.vtt"
    path.write_text("WEBVTT\n\n" + separator.join(cues))
    assert [span.text.strip() for _, span in read_transcript(path)] == ["4711", "thanks"]
