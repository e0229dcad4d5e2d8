import csv
import json

import numpy as np
import pytest

import intone
from helpers.audio import RATE, load_sentence, make_silence, write_audio
from helpers.stored import STORED_DIRECTORY

SMALL_MODEL = STORED_DIRECTORY / "v4/default"


@pytest.fixture
def calls_directory(tmp_path):
    samples = np.concatenate([make_silence(1), load_sentence(), make_silence(1), load_sentence(1)])
    write_audio(tmp_path / "calls/a.wav", samples)
    write_audio(tmp_path / "calls/b.wav", make_silence(1))
    (tmp_path / "calls/c.wav").write_text("not audio")
    return tmp_path / "calls"


@pytest.mark.parametrize(
    ("name", "step_seconds"), [("v4/default", 0.02), ("v1/aromi", 0.08), ("v1/nediyanchath", 0.023)]
)
def test_embed_frames_cover_the_speech_with_one_row_per_step(name, step_seconds, calls_directory):
    recognizer = intone.load(STORED_DIRECTORY / name)
    frames = recognizer.embed(calls_directory / "a.wav", frames=True)
    result = recognizer.predict(calls_directory / "a.wav")
    assert np.asarray(frames).shape == (len(frames.starts), recognizer.embedding_size)
    assert frames.ends - frames.starts == pytest.approx(step_seconds, rel=0.05)
    assert (frames.ends - frames.starts).sum() == pytest.approx(result.speech_seconds, abs=0.2)
    assert frames.starts[0] == pytest.approx(result.segments[0].start, abs=step_seconds)
    assert frames.ends[-1] == pytest.approx(result.segments[-1].end, abs=step_seconds)
    assert len(np.unique(frames.embeddings, axis=0)) == len(frames)


def test_embed_frames_name_their_channel():
    silence = np.zeros_like(load_sentence())
    samples = np.block([[load_sentence(), silence], [silence, load_sentence()]])
    frames = intone.load(SMALL_MODEL).embed(samples, RATE, channel="each", frames=True)
    assert frames.channels == sorted(frames.channels)
    assert set(frames.channels) == {0, 1}


def test_embed_frames_rejects_a_baseline(speech_file):
    with pytest.raises(intone.UsageError, match="frames requires a network"):
        intone.load(STORED_DIRECTORY / "v1/gmm").embed(speech_file, frames=True)


def read_rows(path):
    """Return each row's model name, start time and embedding; a missing embedding is empty."""
    match path.suffix:
        case ".npz":
            with np.load(path) as arrays:
                starts = arrays.get("starts", [None] * len(arrays["files"]))
                rows = zip(starts, arrays["embeddings"], strict=True)
                return [(arrays["model"].item(), start, row[~np.isnan(row)]) for start, row in rows]
        case ".csv":
            rows = list(csv.DictReader(path.read_text().splitlines()))
            for row in rows:
                cells = [cell for name, cell in row.items() if name.startswith("embedding_")]
                row["embedding"] = [float(cell) for cell in cells if cell]
        case ".parquet":
            from pyarrow import parquet

            rows = parquet.read_table(path).to_pylist()
        case ".json":
            rows = json.loads(path.read_text())
        case _:
            rows = [json.loads(line) for line in path.read_text().splitlines()]
    return [(row["model"], row.get("start"), row["embedding"] or []) for row in rows]


@pytest.mark.parametrize("frames", [False, True])
@pytest.mark.parametrize("suffix", ["npz", "csv", "json", "jsonl", "parquet"])
def test_embed_command_writes_what_python_returns(suffix, frames, calls_directory, run_cli):
    output_path = calls_directory.with_name(f"embeddings.{suffix}")
    options = ["--frames"] * frames
    run = run_cli("embed", calls_directory, "-m", SMALL_MODEL, "-o", output_path, *options)
    assert run.status == 1
    assert "c.wav" in run.err

    expected = intone.load(SMALL_MODEL).embed(calls_directory / "a.wav", frames=frames)
    model_names, starts, embeddings = zip(*read_rows(output_path), strict=True)
    assert set(model_names) == {"default"}
    assert [len(embedding) for embedding in embeddings[-2:]] == [0, 0]
    np.testing.assert_allclose(embeddings[:-2], np.atleast_2d(expected), atol=1e-4)
    if frames:
        assert [*map(float, starts[:-2])] == pytest.approx(expected.starts, abs=1e-3)
