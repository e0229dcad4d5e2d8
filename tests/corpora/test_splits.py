from dataclasses import replace
from itertools import combinations
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from intone import CorpusError, UsageError
from intone.corpora import Clip
from intone.corpora.protocols import SplitStrategy
from intone.corpora.speaker_overlap import SpeakerOverlap


def make_clips(speaker_count=10, clips_per_speaker=12):
    """Build clips with two corpora, three classes and a `take` column that crosses speakers."""
    return [
        Clip(
            id=f"{speaker}-{index}",
            path=Path(f"{speaker}-{index}"),
            corpus="ab"[speaker % 2],
            label="xyz"[index % 3],
            speaker=f"s{speaker}",
            columns={"take": str(index // 3)},
        )
        for speaker in range(speaker_count)
        for index in range(clips_per_speaker)
    ]


def collect_values(clips, column="speaker"):
    return {clip.get_value(column) for clip in clips}


@pytest.mark.slow
@given(speaker_count=st.integers(2, 20), fold_count=st.integers(2, 8))
def test_folds_are_speaker_independent_and_test_each_clip_once(speaker_count, fold_count):
    clips = make_clips(speaker_count)
    plan = SplitStrategy(folds=fold_count)(clips, {})
    assert plan.protocol.speaker_overlap is SpeakerOverlap.INDEPENDENT
    assert len(plan.splits) == min(speaker_count, fold_count)
    test_ids = [clip.id for split in plan.splits for clip in split.test]
    assert sorted(test_ids) == sorted(clip.id for clip in clips)
    for split in plan.splits:
        assert len({*split.train, *split.validation, *split.test}) == len(clips)
        development_speakers = collect_values([*split.train, *split.validation])
        assert development_speakers.isdisjoint(collect_values(split.test))
        if len(development_speakers) > 2:
            assert collect_values(split.train).isdisjoint(collect_values(split.validation))


def test_default_protocol_text_names_corpora_method_and_overlap():
    plan = SplitStrategy()(make_clips(), {})
    assert plan.format_protocol() == "a + b; 5-fold cross-validation; speaker-independent"


def test_keep_apart_groups_by_column_and_reports_shared_speakers():
    plan = SplitStrategy(keep_apart="Take")(make_clips(), {})
    for split in plan.splits:
        assert collect_values(split.test, "take").isdisjoint(collect_values(split.train, "take"))
    assert plan.protocol.speaker_overlap is SpeakerOverlap.SHARED
    assert "grouped by take; speakers shared" in plan.protocol.to_text()


def test_keep_apart_rejects_missing_column():
    with pytest.raises(CorpusError, match="has no value in the column 'room'"):
        SplitStrategy(keep_apart="room")(make_clips(), {})


def test_keep_apart_groups_by_two_columns():
    plan = SplitStrategy(keep_apart="speaker,take", folds=2)(make_clips(), {})
    assert plan.protocol.speaker_overlap is SpeakerOverlap.INDEPENDENT
    for split in plan.splits:
        development_takes = collect_values([*split.train, *split.validation], "take")
        assert development_takes.isdisjoint(collect_values(split.test, "take"))


def test_random_split_is_70_10_20_and_reports_shared_speakers():
    plan = SplitStrategy("random")(make_clips(10, 10), {})
    (split,) = plan.splits
    assert len(split.train) == 70
    assert len(split.validation) == 10
    assert len(split.test) == 20
    assert plan.protocol.speaker_overlap is SpeakerOverlap.SHARED


def test_random_split_is_determined_by_seed():
    def get_test_ids(seed):
        (split,) = SplitStrategy("random", seed=seed)(make_clips(10, 10), {}).splits
        return [clip.id for clip in split.test]

    assert get_test_ids(0) == get_test_ids(0)
    assert get_test_ids(0) != get_test_ids(1)


def test_protocol_reports_unknown_speakers():
    clips = [replace(clip, speaker=None) for clip in make_clips()]
    protocol = SplitStrategy()(clips, {}).protocol
    assert protocol.speaker_overlap is SpeakerOverlap.UNKNOWN
    assert protocol.to_text().endswith("; speakers unknown, so they may be shared")


def test_corpora_protocol_holds_out_each_corpus():
    splits = SplitStrategy("corpora")(make_clips(), {}).splits
    assert [collect_values(split.test, "corpus") for split in splits] == [{"a"}, {"b"}]
    assert [collect_values(split.train, "corpus") for split in splits] == [{"b"}, {"a"}]


@pytest.mark.parametrize("kind", ["speakers", "random", "corpora"])
@pytest.mark.parametrize("has_speakers", [True, False])
def test_splits_keep_duplicates_in_one_subset(kind, has_speakers):
    clips = [clip if has_speakers else replace(clip, speaker=None) for clip in make_clips()]
    duplicate_ids = {clip: index % 17 for index, clip in enumerate(clips[:34])}
    for split in SplitStrategy(kind)(clips, duplicate_ids).splits:
        id_sets = [
            {duplicate_ids[clip] for clip in subset if clip in duplicate_ids}
            for subset in (split.train, split.validation, split.test)
        ]
        for first_ids, second_ids in combinations(id_sets, 2):
            assert first_ids.isdisjoint(second_ids)


@pytest.fixture
def clips_with_split_column():
    split_by_speaker = {"s0": "Test", "s1": "dev"}
    return [
        replace(clip, columns={"split": split_by_speaker.get(clip.speaker, "train")})
        for clip in make_clips()
    ]


def test_split_column_is_used_and_training_duplicate_is_dropped(clips_with_split_column):
    clips = clips_with_split_column
    plan = SplitStrategy()(clips, {clips[0]: 0, clips[-1]: 0})
    (split,) = plan.splits
    assert split.test == clips[:12]
    assert split.validation == clips[12:24]
    assert split.train == clips[24:-1]
    assert clips[-1].id in plan.notes[0]


def test_speakers_protocol_overrides_split_column(clips_with_split_column):
    assert len(SplitStrategy("speakers")(clips_with_split_column, {}).splits) == 5


def test_folds_file_supports_training_only_rows(tmp_path):
    clips = make_clips(4)
    fold_by_speaker = {"s0": "1", "s1": "2"}
    rows = [f"{clip.id},{fold_by_speaker.get(clip.speaker, '')}" for clip in clips]
    path = tmp_path / "folds.csv"
    path.write_text("\n".join(["utterance,test_fold", *rows]))
    splits = SplitStrategy(folds=path)(clips, {}).splits
    assert [collect_values(split.test) for split in splits] == [{"s0"}, {"s1"}]
    assert collect_values([*splits[0].train, *splits[0].validation]) == {"s1", "s2", "s3"}


def test_folds_file_must_exist():
    with pytest.raises(UsageError, match=r"an existing file, not 'missing\.csv'"):
        SplitStrategy(folds="missing.csv")
