"""A recording with many table rows is not decoded once per row."""

import numpy as np
import pytest

import intone
from helpers.audio import RATE, load_sentence, write_audio
from intone.audio import AudioFile
from intone.corpora import load_corpus
from intone.corpora.audio_stats import load_cached_audio, read_audio_stats
from intone.corpora.cache import ClipCache

ROW_COUNT = 8
CLIP_SECONDS = 2


@pytest.fixture
def table_path(tmp_path):
    """A table whose rows are one sentence at several gains, so all are duplicate candidates."""
    samples = load_sentence()[: CLIP_SECONDS * RATE]
    copies = [samples / (index + 1) for index in range(ROW_COUNT)]
    write_audio(tmp_path / "long.wav", np.concatenate(copies))
    lines = ["path,start,end,label"]
    for index in range(ROW_COUNT):
        label = "joy" if index % 2 else "anger"
        lines.append(f"long.wav,{CLIP_SECONDS * index},{CLIP_SECONDS * (index + 1)},{label}")
    path = tmp_path / "rows.csv"
    path.write_text("\n".join(lines))
    return path


@pytest.fixture
def decoded_files(monkeypatch):
    """A list that receives one entry for each decoding pass."""
    files = []
    iter_blocks = AudioFile.iter_blocks

    def record_call(file):
        files.append(file)
        return iter_blocks(file)

    monkeypatch.setattr(AudioFile, "iter_blocks", record_call)
    return files


@pytest.mark.slow
def test_evaluate_decodes_file_once(table_path, decoded_files, recognizer):
    assert intone.evaluate(table_path, recognizer).clips == ROW_COUNT
    assert len(decoded_files) == 1


def test_duplicate_detection_decodes_file_twice(table_path, decoded_files):
    stats = read_audio_stats(load_corpus(table_path).clips)
    assert [len(group) for group in stats.duplicates] == [ROW_COUNT]
    assert len(decoded_files) == 2


def test_keep_audio_after_cached_stats_decodes_file_once(table_path, decoded_files):
    noise = np.random.default_rng(0).normal(0, 0.1, CLIP_SECONDS * ROW_COUNT * RATE)
    write_audio(table_path.with_name("long.wav"), noise)
    clips = load_corpus(table_path).clips
    read_audio_stats(clips)
    decoded_files.clear()

    read_audio_stats(clips, keep_audio=True)
    for clip in clips:
        assert len(load_cached_audio(clip, ClipCache())) == CLIP_SECONDS * RATE
    assert len(decoded_files) == 1
