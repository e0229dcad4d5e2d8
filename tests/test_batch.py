"""The batch path that `predict_all` and `intone predict` share."""

import csv
import io
from itertools import count

import numpy as np
import pytest

import intone
from helpers.audio import RATE, load_sentence, write_audio
from intone.audio import AudioArray


@pytest.fixture(scope="module")
def fast_recognizer():
    return intone.load("fast", threads=2)


@pytest.fixture
def table_path(speech_file):
    path = speech_file.with_name("t.csv")
    path.write_text(
        "agent,path,emotion,start,end\n"
        "a,speech.wav,joy,0,1\nb,,sad,,\nc,missing.wav,,,\nd,speech.wav,,1,2\n"
    )
    return path


@pytest.mark.slow
@pytest.mark.parametrize("row_kind", ["files", "segments", "triage"])
def test_to_frame_has_same_columns_as_cli_csv(row_kind, table_path, fast_recognizer, run_cli):
    run = run_cli("predict", table_path, "-m", "fast", "-f", "csv", "--rows", row_kind)
    rows = list(csv.DictReader(io.StringIO(run.out)))
    frame = intone.to_frame(fast_recognizer.predict_all(table_path), row_kind)
    assert list(frame) == list(rows[0])
    assert list(frame["agent"]) == ["a", "b", "c", "d"]
    assert [row["agent"] for row in rows] == ["a", "b", "c", "d"]


def test_predict_all_matches_cli_jsonl(table_path, fast_recognizer, run_cli):
    records = run_cli("predict", table_path, "-m", "fast", "-f", "jsonl").records
    assert [result.to_dict() for result in fast_recognizer.predict_all(table_path)] == records
    assert ["error" in record for record in records] == [False, True, True, False]


@pytest.mark.parametrize("command", ["embed -m fast", "features"])
def test_failed_row_keeps_columns(command, table_path, run_cli):
    records = run_cli(*command.split(), table_path, "-f", "jsonl").records
    assert [record["agent"] for record in records] == ["a", "b", "c", "d"]


@pytest.mark.slow
def test_predict_all_yields_one_outcome_per_frame_row(speech_file, fast_recognizer):
    import pandas as pd

    frame = pd.DataFrame({"path": [None, speech_file, None], "agent": ["a", "b", None]})
    results = list(fast_recognizer.predict_all(frame))
    assert [type(result) for result in results] == [intone.Failure, intone.Result, intone.Failure]
    assert [result.columns["agent"] for result in results] == ["a", "b", ""]


@pytest.mark.slow
def test_predict_all_accepts_series_of_paths(speech_file, fast_recognizer):
    import pandas as pd
    import polars as pl

    paths = [str(speech_file)]
    for series in (pd.Series(paths), pl.Series(paths), np.array(paths)):
        assert [result.file for result in fast_recognizer.predict_all(series)] == paths


def test_predict_all_preserves_order_of_mixed_inputs(table_path, tmp_path, fast_recognizer):
    (tmp_path / "empty").mkdir()
    clip = load_sentence()[:RATE]
    clip_path = write_audio(tmp_path / "clip.wav", clip)
    inputs = [tmp_path / "empty", (clip, RATE), table_path, clip_path]
    assert [result.file for result in fast_recognizer.predict_all(inputs)] == [
        str(tmp_path / "empty"),
        None,
        "speech.wav",
        str(table_path),
        "missing.wav",
        "speech.wav",
        str(clip_path),
    ]


def test_predict_all_consumes_generator_lazily(fast_recognizer):
    counter = count()
    results = fast_recognizer.predict_all((np.zeros(100), RATE) for _ in counter)
    assert next(results).emotion is None
    results.close()
    assert next(counter) < 20


def test_predict_all_stops_workers_mid_recording_when_closed(fast_recognizer):
    class EndlessRecording(AudioArray):
        def iter_blocks(self):
            while True:
                yield from super().iter_blocks()

    recordings = [AudioArray(load_sentence()), EndlessRecording(load_sentence())]
    results = fast_recognizer.predict_all(recordings)
    assert next(results).emotion
    results.close()  # blocks forever unless the second worker is cancelled


def test_predict_all_rejects_segments_with_table(table_path, fast_recognizer):
    with pytest.raises(intone.UsageError, match="segments cannot be combined"):
        list(fast_recognizer.predict_all(table_path, segments=[(0, 1)]))
