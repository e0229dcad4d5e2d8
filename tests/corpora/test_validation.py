import shutil
from dataclasses import replace

import numpy as np
import pytest

from helpers.audio import write_audio
from intone.corpora import Source, load_corpus
from intone.corpora.audio_stats import read_audio_stats
from intone.corpora.decoding import read_clip
from intone.corpora.validation import Finding, find_corpus_problems


@pytest.fixture
def clips(toy_table):
    return list(load_corpus(toy_table).clips)


def find_items_by_kind(clips):
    findings = find_corpus_problems(read_audio_stats(clips))
    return {finding.kind: list(finding.items) for finding in findings}


def test_validation_finds_nothing_in_clean_corpus(clips):
    assert find_items_by_kind(clips) == {}


def test_validation_finds_injected_problems(clips, tmp_path):
    first, second = clips[:2]
    shutil.copy(first.path, tmp_path / "copy.wav")
    write_audio(tmp_path / "quieter.m4a", read_clip(second) / 3, "aac", 44_100)
    write_audio(tmp_path / "silent.wav", np.zeros(9000))
    clips += [
        replace(first, id="copy", path=tmp_path / "copy.wav", label="fast"),
        replace(second, id="quieter", path=tmp_path / "quieter.m4a"),
        replace(first, id="silent", path=tmp_path / "silent.wav"),
        replace(first, id="missing", path=tmp_path / "missing.wav"),
    ]
    clips = [
        replace(clip, columns={"split": "test" if clip is first else "train"}) for clip in clips
    ]
    assert find_items_by_kind(clips) == {
        "unreadable": ["missing (no such file or directory)"],
        "silent": ["silent"],
        "duplicate": [f"{second.id} = quieter"],
        "conflicting-labels": [f"{first.id} (slow) = copy (fast)"],
        "speaker-in-two-splits": ["00 (test, train)"],
    }


def test_validation_finds_label_leakage_through_speaker(clips):
    leaking_clips = [replace(clip, speaker=clip.label) for clip in clips]
    assert "label-by-speaker" in find_items_by_kind(leaking_clips)


def test_validation_finds_label_leakage_through_duration(clips):
    end_by_label = {"slow": 0.9, "plain": 0.7, "fast": 0.5}
    leaking_clips = [replace(clip, end=end_by_label[clip.label]) for clip in clips]
    assert "label-by-length" in find_items_by_kind(leaking_clips)


def test_finding_summary_truncates_items():
    finding = Finding("silent", "Silent clips", ["a", "b", "c", "d", "e"])
    assert finding.format_summary() == "Silent clips: a; b; c; and 2 more"


def test_finding_and_source_serialize_with_stable_keys():
    assert list(Finding("silent", "Silent clips").to_dict()) == ["kind", "message", "items"]
    assert list(Source("emodb").to_dict()) == ["name", "credit", "terms", "commercial_use"]
