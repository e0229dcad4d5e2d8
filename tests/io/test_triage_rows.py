"""Per-track triage statistics."""

import pytest

from intone import Result, Segment
from intone.io.triage import build_triage_rows, compute_triage_row, list_triage_columns


def make_segment(start, end, anger_score):
    scores = {"anger": anger_score, "neutral": 1 - anger_score}
    return Segment(start, end, max(scores, key=scores.get), None, scores)


def test_triage_row_reports_short_peak():
    segments = [make_segment(0, 280, 0.1), make_segment(300, 320, 0.9), make_segment(330, 630, 0.2)]
    assert compute_triage_row(segments, ["anger"]) == {
        "speech_seconds": 600,
        "share_anger": 0.0333,
        "peak_anger": 0.9,
        "peak_time_anger": 300,
    }


@pytest.mark.parametrize("offset", [0, 100])
def test_triage_rows_measure_talk_overlap_silence_and_thirds(offset):
    turns = [(0, 0, 5, 0.0), (0, 5, 15, 0.6), (0, 24, 27, -0.5), (1, 12, 18, 0.2), (1, 13, 14, 0.2)]
    segments = [
        Segment(offset + start, offset + end, None, None, {}, {"arousal": arousal}, channel=channel)
        for channel, start, end, arousal in turns
    ]
    result = Result("call", 30, None, None, {}, segments, ratings={"arousal": 0}, start=offset)
    rows = build_triage_rows(result)
    assert list(rows[0]) == list_triage_columns([], ["arousal"], has_words=False)
    assert {name: [row[name] for row in rows] for name in list(rows[0])[4:]} == {
        "talk_seconds": [18, 6],
        "talk_share": [0.75, 0.25],
        "overlap_seconds": [3, 3],
        "silence_seconds": [9, 9],
        "first_third_arousal": [0.3, None],
        "last_third_arousal": [-0.5, None],
    }


def test_triage_row_of_silent_recording_is_all_silence():
    (row,) = build_triage_rows(Result("call", 30, None, None, {}, []))
    assert (row["talk_seconds"], row["talk_share"], row["silence_seconds"]) == (0, 0, 30)
