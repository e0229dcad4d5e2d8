"""Audio in Parquet files, zip archives and data frames, which is read in place."""

import gc
import io
import tempfile
import wave
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest

from intone import AudioError, CorpusError, UsageError
from intone.audio import embedded, read_audio
from intone.corpora import load_corpus
from intone.corpora.audio_stats import read_audio_stats
from intone.corpora.decoding import read_clip
from intone.io.dataframes import to_table_source
from intone.io.inputs import list_input_items
from intone.jobs.output_names import build_mirrored_names
from intone.utils.overwrite import OutputGuard


def build_wav(sample_count):
    """Build a file that its length identifies."""
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(np.arange(sample_count, dtype="<i2").tobytes())
    return buffer.getvalue()


def build_cell(name, sample_count):
    return {"bytes": build_wav(sample_count), "path": name}


def build_arrow_table(cells):
    import pyarrow

    return pyarrow.table({"audio": cells, "label": ["joy"] * len(cells)})


def write_parquet(path, cells):
    from pyarrow import parquet

    parquet.write_table(build_arrow_table(cells), path, row_group_size=2)


def read_sample_counts(data):
    clips = load_corpus(data).clips
    gc.collect(0)
    return [len(read_clip(clip)) for clip in clips]


@pytest.fixture(autouse=True)
def _use_temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def archive_path(tmp_path):
    with zipfile.ZipFile(tmp_path / "x.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("day/a.wav", build_wav(700))
    return tmp_path / "x.zip"


@pytest.mark.parametrize("kind", ["parquet", "frame"])
def test_embedded_audio_is_not_copied_to_disk(kind, tmp_path, monkeypatch):
    cells = [build_cell(f"{count}.wav", count) for count in range(500, 505)]
    write_parquet("x.parquet", cells)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    source = "x.parquet" if kind == "parquet" else build_arrow_table(cells)
    assert read_sample_counts(source) == list(range(500, 505))
    assert len(read_audio_stats(load_corpus(source).clips).usable) == 5
    assert [path.name for path in tmp_path.iterdir()] == ["x.parquet"]


def test_stored_parquet_path_follows_its_audio(tmp_path):
    cells = [build_cell("c1.wav", 500), build_cell("c2.wav", 600), build_cell("c3.wav", 700)]
    write_parquet("x.parquet", cells)
    item, *_ = list_input_items(["x.parquet"], {})
    assert item.file == "c1.wav"
    (tmp_path / "labels.csv").write_text(f"path,label\n{item.path},anger\n")

    write_parquet("x.parquet", cells[::-1])
    assert read_sample_counts("labels.csv") == [500]
    with pytest.raises(UsageError, match="one of the inputs"):
        OutputGuard([item.path], overwrite=True).reserve_paths(tmp_path / "x.parquet")

    write_parquet("x.parquet", [build_cell("c1.wav", 800)])
    with pytest.raises(AudioError, match=r"no row of x\.parquet has this audio"):
        read_sample_counts("labels.csv")

    (tmp_path / "x.parquet").unlink()
    (tmp_path / "c1.wav").write_bytes(build_wav(900))
    with pytest.raises(AudioError, match="no such file"):
        read_sample_counts("labels.csv")


def test_cells_with_equal_or_missing_names_are_distinct():
    names = ["a.wav", "a.wav", None, None, "../b.wav"]
    write_parquet("x.parquet", [build_cell(name, 500 + index) for index, name in enumerate(names)])
    assert read_sample_counts("x.parquet") == [500, 501, 502, 503, 504]
    assert len({clip.id for clip in load_corpus("x.parquet").clips}) == 5


def test_output_names_have_digest_only_if_ambiguous():
    names = ["a.wav", "b.wav", "b.wav"]
    write_parquet("x.parquet", [build_cell(name, 500 + index) for index, name in enumerate(names)])
    recordings = [(item.path, None) for item in list_input_items(["x.parquet"], {})]
    output_names = build_mirrored_names(["x.parquet"], recordings)
    assert output_names[0] == "x/a"
    assert len(set(output_names)) == 3


def test_binary_and_path_only_cells_are_audio(tmp_path):
    (tmp_path / "a.wav").write_bytes(build_wav(600))
    write_parquet("binary.parquet", [None, build_wav(500)])
    write_parquet("mixed.parquet", [{"bytes": None, "path": "a.wav"}, build_cell("a.wav", 700)])
    assert read_sample_counts(["binary.parquet", "mixed.parquet"]) == [500, 600, 700]


def test_audio_decoder_cell_is_audio():
    import pandas

    samples = SimpleNamespace(data=np.full((2, 400), 0.1, np.float32), sample_rate=8000)
    decoder = SimpleNamespace(
        get_all_samples=lambda: samples, metadata=SimpleNamespace(path="a.mp3")
    )
    (clip,) = load_corpus(pandas.DataFrame({"audio": [decoder], "label": ["joy"]})).clips
    assert clip.id == "a.mp3"
    assert len(read_clip(clip)) == 800


def test_array_cell_errors_name_cause():
    with pytest.raises(CorpusError, match="no 'sampling_rate'"):
        to_table_source(build_arrow_table([{"array": [0.0]}]))
    with pytest.raises(AudioError, match="NaN"):
        read_sample_counts(build_arrow_table([{"array": [np.nan] * 999, "sampling_rate": 16_000}]))


def test_frame_audio_is_released_with_its_last_item():
    (item,) = list_input_items([to_table_source(build_arrow_table([build_cell("a", 321)]))], {})
    path = item.path
    assert len(read_audio(path)) == 321
    del item
    assert not embedded.is_embedded_path(path)


def test_zip_member_is_read_in_place(archive_path, tmp_path):
    url = f"zip://day/a.wav::{archive_path}"
    (tmp_path / "t.csv").write_text("path,label\nzip://day/a.wav::x.zip,a\nx.zip/day/a.wav,b\n")
    frame = build_arrow_table([{"bytes": None, "path": url}])
    assert read_sample_counts(["t.csv", frame]) == [700] * 3
    assert len(read_audio(url)) == 700


@pytest.mark.parametrize(
    ("path", "expected_message"),
    [
        ("x.zip/b.wav", "no such member in x.zip"),
        ("x.zip/day/a.wav", "larger than the limit"),
        ("text.zip/a.wav", "the zip archive cannot be read"),
        ("text.parquet/0123/a.wav", "cannot be read"),
        ("zip://a.wav::hf://datasets/owner/name/x.zip", "URLs are not supported"),
        ("https://example.com/a.wav", "URLs are not supported"),
    ],
)
@pytest.mark.usefixtures("archive_path")
def test_unreadable_embedded_path_error_names_cause(path, expected_message, tmp_path, monkeypatch):
    monkeypatch.setattr(embedded, "MAX_ZIP_MEMBER_BYTES", 1000)
    for name in ("text.zip", "text.parquet"):
        (tmp_path / name).write_text("not a container")
    (tmp_path / "t.csv").write_text(f"path,label\n{path},joy\n")
    with pytest.raises(AudioError, match=expected_message):
        read_sample_counts("t.csv")
