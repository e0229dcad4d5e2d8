import pytest

from helpers.transcripts import FILES
from intone.io.transcript_index import TranscriptIndex

SUBTITLES = "1\n00:00:00,100 --> 00:00:01,800\nhello\n"


@pytest.mark.parametrize("namesake", ["call.am", "call-words", "call.wav"])
@pytest.mark.parametrize("transcript_directory_name", ["audio", "text"])
def test_directory_leaves_a_namesake_its_transcript(namesake, transcript_directory_name, tmp_path):
    for name in ("audio", "text"):
        (tmp_path / name).mkdir()
    directory = tmp_path / transcript_directory_name
    (directory / f"{namesake}.srt").write_text(SUBTITLES)
    recording = str(tmp_path / "audio/call.wav")
    assert TranscriptIndex(directory).read_words(recording)

    namesake_path = tmp_path / f"audio/{namesake}.flac"
    namesake_path.touch()
    assert TranscriptIndex(directory).read_words(recording) is None
    assert TranscriptIndex(directory).read_words(str(namesake_path))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("call.vtt", "WEBVTT\n\n00:00.0 --> 00:01.0\nchannel 0, speaker_1: anger\n"),
        ("call.txt", "0.0\t1.0\tanger\n1.0\t2.0\tunsure\n"),
        ("call.txt", "good morning, there\n"),
        ("call.csv", "file,start,end,emotion\ncall.wav,0,1,anger\n"),
        ("call.json", '{"segments": [{"start": 0, "end": 1, "emotion": "anger"}]}'),
    ],
)
def test_directory_skips_a_file_without_timed_words(name, content, tmp_path):
    (tmp_path / name).write_text(content)
    recording = str(tmp_path / "call.wav")
    assert TranscriptIndex(tmp_path).read_words(recording) is None
    (tmp_path / "call.eaf").write_text(FILES["elan.eaf"])
    assert TranscriptIndex(tmp_path).read_words(recording)[0].text == " good"


def test_directory_selects_the_rows_of_the_recording(tmp_path):
    (tmp_path / "call.jsonl").write_text(FILES["lhotse.jsonl"])
    assert len(TranscriptIndex(tmp_path).read_words(str(tmp_path / "call.wav"))) == 3
