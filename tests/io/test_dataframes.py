"""Data frames as inputs. The data frame libraries are imported lazily to keep collection fast."""

import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest

import intone
from helpers.audio import EXAMPLE_PATH, RATE, load_sentence
from intone.corpora import load_corpus
from intone.io.dataframes import to_table_source, write_parquet
from intone.io.transcript_index import TranscriptIndex

FRAME_KINDS = [
    "pandas",
    "pandas with a file index",
    "polars",
    "dataset",
    "reordered dataset",
    "dataset dict",
    "parquet",
]


@pytest.fixture(scope="module")
def fast_recognizer():
    return intone.load("fast")


@pytest.fixture(scope="module")
def pd():
    import pandas

    return pandas


@pytest.fixture(scope="module")
def pl():
    import polars

    return polars


def build_dataset(frame):
    """Build a dataset as the Hugging Face hub stores one: embedded audio and class indices."""
    import datasets

    class_names = sorted(set(frame.label))
    columns = {
        "audio": [{"bytes": Path(path).read_bytes(), "path": path} for path in frame.path],
        "label": [class_names.index(label) for label in frame.label],
        "speaker": list(frame.speaker),
    }
    features = datasets.Features(
        audio=datasets.Audio(decode=False),
        label=datasets.ClassLabel(names=class_names),
        speaker=datasets.Value("string"),
    )
    return datasets.Dataset.from_dict(columns).cast(features)


def convert_frame(frame, kind, output_directory):
    import datasets
    import polars

    match kind:
        case "pandas":
            return frame
        case "pandas with a file index":
            return frame.rename(columns={"path": "file"}).set_index("file")
        case "polars":
            return polars.DataFrame(frame.to_dict("list"))
        case "dataset":
            return build_dataset(frame)
        case "reordered dataset":
            return build_dataset(frame[::-1]).select([2, 1, 0])
        case "dataset dict":
            return datasets.DatasetDict(train=build_dataset(frame))
        case "parquet":
            build_dataset(frame).to_parquet(output_directory / "clips.parquet")
            return output_directory / "clips.parquet"


@pytest.mark.slow
@pytest.mark.parametrize("kind", FRAME_KINDS)
def test_data_frame_is_accepted_as_table(
    kind, toy_table, tmp_path, monkeypatch, fast_recognizer, pd
):
    monkeypatch.chdir(toy_table.parent)
    frame = pd.read_csv(toy_table, dtype=str)[::22]
    source = convert_frame(frame, kind, tmp_path)

    clips = load_corpus(source).clips
    assert [clip.label for clip in clips] == list(frame.label)
    assert [clip.speaker for clip in clips] == list(frame.speaker)
    expected_scores = [fast_recognizer.predict(path).scores for path in frame.path]
    assert [result.scores for result in fast_recognizer.predict_all(source)] == expected_scores
    assert len(intone.review(source, tmp_path / "review", model=fast_recognizer)) == 3


def test_data_frame_timedeltas_and_nulls_define_spans(fast_recognizer, pd):
    frame = pd.DataFrame(
        {
            "file": [EXAMPLE_PATH] * 3,
            "start": pd.to_timedelta([0, 3.5, None], unit="s"),
            "end": pd.to_timedelta([3.5, None, None], unit="s"),
        }
    )
    assert [len(result.segments) for result in fast_recognizer.predict_all(frame)] == [1, 1, 2]


def test_data_frame_is_accepted_as_segments_and_transcript(fast_recognizer, pl):
    # An all-null row is skipped, like a blank line in a file.
    turns = pl.DataFrame({"start": [0.0, None], "end": [3.5, None], "speaker": ["Ann", None]})
    words = pl.DataFrame({"start": [1.0], "end": [1.5], "word": ["parcel"]})
    (segment,) = fast_recognizer.predict(EXAMPLE_PATH, segments=turns, transcript=words).segments
    assert segment.speaker == "Ann"
    assert segment.text == "parcel"


def test_data_frame_null_path_yields_failure_at_its_position(fast_recognizer, pd):
    frame = pd.DataFrame({"path": [None, EXAMPLE_PATH]})
    failure, result = fast_recognizer.predict_all(frame)
    assert failure == intone.Failure("the data frame", "row 0 has no path")
    assert result.file == str(EXAMPLE_PATH)


def test_data_frame_error_cites_row_position(pd):
    frame = pd.DataFrame({"path": ["a.wav", "b.wav"], "label": "joy", "start": ["1", "soon"]})
    with pytest.raises(intone.CorpusError, match=r"^the data frame, row 1: 'soon' is not a time"):
        load_corpus(frame)


def test_data_frame_creates_no_temporary_file(pd, tmp_path, monkeypatch):
    def reject_call(*args, **kwargs):
        pytest.fail("a temporary file or directory was created")

    monkeypatch.chdir(tmp_path)
    for name in ("mkdtemp", "mkstemp", "NamedTemporaryFile"):
        monkeypatch.setattr(tempfile, name, reject_call)
    corpus = load_corpus(pd.DataFrame({"path": ["a.wav"], "label": ["joy"]}))
    assert corpus.input_paths == [Path("a.wav")]


def test_data_frames_are_pooled_as_numbered_corpora(pd):
    frame = pd.DataFrame({"path": [EXAMPLE_PATH], "label": ["joy"]})
    assert [clip.corpus for clip in load_corpus(frame).clips] == ["frame"]
    assert [clip.corpus for clip in load_corpus([frame, frame]).clips] == ["frame-1", "frame-2"]


def test_to_table_source_converts_only_data_frames(pd):
    source = to_table_source(pd.DataFrame({"path": ["a.wav"], "start": [2.0]}))
    assert pickle.loads(pickle.dumps(source)).grid == [["path", "start"], ["a.wav", "2"]]
    for value in (source, "a.csv", np.zeros(3), {"array": [0.0]}):
        assert to_table_source(value) is value


def test_transcript_index_version_depends_on_data_frame_content(pd):
    def get_version(word):
        frame = pd.DataFrame({"start": [1.0], "word": [word]})
        return TranscriptIndex(to_table_source(frame)).get_version("a.wav")

    assert get_version("parcel") == get_version("parcel")
    assert get_version("parcel") != get_version("refund")


def test_predict_all_accepts_arrays_mixed_with_files(fast_recognizer):
    samples = load_sentence()
    expected_scores = fast_recognizer.predict(samples, RATE).scores
    audio_cell = {"array": samples, "sampling_rate": RATE}
    inputs = [samples, (samples, RATE), audio_cell, np.full(99, np.nan), EXAMPLE_PATH]
    *array_results, failure, file_result = fast_recognizer.predict_all(inputs, sample_rate=RATE)
    assert [result.scores for result in array_results] == [expected_scores] * 3
    assert isinstance(failure, intone.Failure)
    assert file_result.file == str(EXAMPLE_PATH)


def test_predict_all_requires_sample_rate_for_array(fast_recognizer):
    with pytest.raises(intone.UsageError, match="sample_rate"):
        list(fast_recognizer.predict_all([load_sentence()]))


def test_embedded_array_scores_like_array_input(fast_recognizer, pd):
    expected_scores = fast_recognizer.predict(load_sentence(), RATE).scores
    frame = pd.DataFrame({"audio": [{"array": load_sentence(), "sampling_rate": RATE}]})
    (result,) = fast_recognizer.predict_all(frame)
    assert result.scores == pytest.approx(expected_scores, abs=0.01)


def test_embedded_arrays_with_different_sample_rates_are_distinct(fast_recognizer, pd):
    cells = [{"array": load_sentence(), "sampling_rate": rate} for rate in (RATE, RATE // 2)]
    full_rate, half_rate = fast_recognizer.predict_all(pd.DataFrame({"audio": cells}))
    assert half_rate.duration == pytest.approx(2 * full_rate.duration)


@pytest.mark.slow
@pytest.mark.parametrize("decode", [False, True])
def test_predict_all_accepts_dataset_audio_column(decode, fast_recognizer, pd):
    import datasets

    frame = pd.DataFrame({"path": [str(EXAMPLE_PATH)], "label": "joy", "speaker": "ann"})
    dataset = build_dataset(frame).cast_column("audio", datasets.Audio(decode=decode))
    (result,) = fast_recognizer.predict_all(dataset["audio"])
    assert result.file == str(EXAMPLE_PATH)
    assert result.scores == fast_recognizer.predict(EXAMPLE_PATH).scores


@pytest.mark.slow
def test_class_label_lists_become_names(tmp_path):
    import datasets

    votes = datasets.List(datasets.ClassLabel(names=["anger", "joy"]))
    features = datasets.Features(path=datasets.Value("string"), votes=votes)
    dataset = datasets.Dataset.from_dict({"path": ["a.wav"], "votes": [[1, 0, 1, 1, -1]]}, features)
    dataset.to_parquet(tmp_path / "t.parquet")
    for source in (dataset, tmp_path / "t.parquet"):
        (clip,) = load_corpus(source).clips
        assert clip.votes == {"joy": 0.75, "anger": 0.25}


@pytest.mark.parametrize("drop", [False, True])
@pytest.mark.parametrize("index_names", [["path"], ["path", "label"]])
def test_data_frame_indexed_by_path_equals_plain_frame(drop, index_names, pd):
    frame = pd.DataFrame({"path": ["a.wav", "a.wav"], "label": ["joy", "anger"], "speaker": "ann"})
    clips = load_corpus(frame.set_index(index_names, drop=drop)).clips
    assert [(clip.id, clip.label) for clip in clips] == [("a.wav", "joy"), ("a.wav", "anger")]


def test_data_frame_rejects_duplicate_column(pd):
    frame = pd.DataFrame([["a.wav", "joy", "anger"]], columns=["path", "label", "label"])
    with pytest.raises(intone.CorpusError, match="two columns named 'label'"):
        load_corpus(frame)


def test_write_parquet_escapes_lone_surrogates(tmp_path, pd):
    write_parquet([{"text\udc80": "a\ud83d"}], tmp_path / "t.parquet")
    assert pd.read_parquet(tmp_path / "t.parquet").to_dict("list") == {"text\\udc80": ["a\\ud83d"]}
