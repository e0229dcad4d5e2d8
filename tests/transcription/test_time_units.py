"""Segments and transcripts whose times do not fit the recording."""

import pytest

import intone
from helpers.audio import EXAMPLE_PATH
from intone.results import Span
from intone.vad.user_segments import describe_time_mismatch

MILLISECOND_TABLE = f"file,start,end,word\n{EXAMPLE_PATH},0,1500,a\n{EXAMPLE_PATH},2500,4000,b\n"


@pytest.mark.parametrize(
    ("times", "expected_advice"),
    [
        ([(0, 1610), (2610, 4480)], "milliseconds"),
        ([(16_000, 64_000)], "samples"),
        ([(7e5, 4e7)], "ticks"),
        ([(60, 62)], "check their unit and their recording"),
        ([(0, 9999)], None),
        ([(0, 2), (60, 62)], None),
    ],
)
def test_time_mismatch_names_the_likely_unit(times, expected_advice):
    message = describe_time_mismatch([Span(*pair) for pair in times], 8.0, "segment")
    assert expected_advice in message if expected_advice else message is None


@pytest.mark.parametrize("keyword", ["segments", "transcript", None])
def test_milliseconds_read_as_seconds_fail_the_recording(keyword, tmp_path, run_cli):
    path = tmp_path / "times.csv"
    path.write_text(MILLISECOND_TABLE)
    inputs = [EXAMPLE_PATH, f"--{keyword}", path] if keyword else [path]
    completed = run_cli("predict", *inputs, "-m", "fast", "-f", "jsonl")
    assert completed.status == 1
    assert "probably in milliseconds" in completed.records[0]["error"]
    if keyword:
        with pytest.raises(intone.AudioError, match="probably in milliseconds"):
            intone.load("fast").predict(EXAMPLE_PATH, **{keyword: path})


def test_segments_argument_accepts_a_file_of_several_recordings(tmp_path):
    path = tmp_path / "a.stm"
    path.write_text(f"{EXAMPLE_PATH.stem} 1 Ann 0 2 hello\nother 1 Bob 0 2 wrong\n")
    recognizer = intone.load("fast")
    result = recognizer.predict(EXAMPLE_PATH, segments=path)
    assert [(s.speaker, s.columns) for s in result.segments] == [("Ann", {"text": "hello"})]
    (batch_result,) = recognizer.predict_all([EXAMPLE_PATH], segments=str(path))
    assert batch_result.segments == result.segments
