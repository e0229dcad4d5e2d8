"""Training on unlabeled speech (the [ordinary] recipe section)."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import intone
from helpers.audio import RATE, load_sentence, make_silence, write_audio
from helpers.training import read_csv_rows, skip_report
from intone.corpora import Clip, Split, SplitPlan, load_corpus
from intone.corpora.speaker_overlap import EvaluationProtocol, SpeakerOverlap
from intone.training.data.unlabeled import (
    add_unlabeled_clips,
    read_unlabeled_recordings,
    segment_unlabeled_speech,
)
from intone.training.recipe_loading import load_recipe

PROTOCOL = EvaluationProtocol(("one held-out set",), SpeakerOverlap.INDEPENDENT)


@pytest.fixture(scope="module")
def unlabeled_directory(tmp_path_factory):
    """Four recordings of a sentence that the toy corpus lacks, and one corrupt file."""
    directory = tmp_path_factory.mktemp("unlabeled")
    for file_index in range(4):
        parts = []
        for repetition in range(3):
            parts += [load_sentence(1)[700 * (file_index + repetition) :], make_silence(1)]
        write_audio(directory / f"{file_index}.wav", np.concatenate(parts))
    (directory / "corrupt.wav").write_text("not audio")
    return directory


def test_segment_unlabeled_speech_limits_clip_count_and_duration(unlabeled_directory):
    recipe = load_recipe(settings={"ordinary.max_clips": 8})
    recordings = read_unlabeled_recordings([unlabeled_directory])
    corpus = segment_unlabeled_speech(recordings, recipe, ["Angry", "neu"])
    assert 6 <= len(corpus.clips) <= 8
    assert len({clip.path for clip in corpus.clips}) == 4
    for clip in corpus.clips:
        assert 0.4 <= clip.end - clip.start <= 6.5
        assert clip.label == "neu"
    assert "corrupt.wav" in corpus.notes[0]


@pytest.mark.slow
def test_compute_clip_weights_applies_the_weight_to_all_unlabeled_clips_together():
    from intone.training.data.sampling import compute_clip_weights

    labeled_clips = [Clip("", Path(), "acted")] * 10
    unlabeled_clips = [Clip("", Path(), "calls", is_pseudo_labeled=True)] * 70
    recipe = load_recipe(settings={"ordinary.weight": 0.3})
    weights = compute_clip_weights([*labeled_clips, *unlabeled_clips], recipe)
    assert weights[:10].tolist() == [1] * 10
    assert weights[10:].sum() == pytest.approx(3)


def test_add_unlabeled_clips_excludes_test_speakers_and_files(toy_table, tmp_path):
    train_clip, validation_clip, test_clip = load_corpus(toy_table).clips[::18]
    plan = SplitPlan(PROTOCOL, [Split("", [train_clip], [validation_clip], [test_clip])])
    copy_path = tmp_path / "copy.wav"
    copy_path.write_bytes(test_clip.path.read_bytes())
    disjoint_clip = replace(train_clip, speaker="new", is_pseudo_labeled=True)
    same_speaker_clip = replace(disjoint_clip, speaker=test_clip.speaker)
    same_file_clip = replace(disjoint_clip, path=copy_path)
    plan = add_unlabeled_clips(plan, [disjoint_clip, same_speaker_clip, same_file_clip])
    assert plan.splits[0].train == [train_clip, disjoint_clip]
    assert plan.protocol == PROTOCOL


def test_add_unlabeled_clips_qualifies_the_protocol_for_unknown_speakers(toy_table):
    clip = Clip("", toy_table, "calls", is_pseudo_labeled=True)
    protocol = add_unlabeled_clips(SplitPlan(PROTOCOL, []), [clip]).protocol
    assert protocol.speaker_overlap is SpeakerOverlap.INDEPENDENT
    (qualifier,) = protocol.qualifiers
    assert "unknown speakers" in qualifier


@pytest.mark.slow
def test_train_learns_the_pseudo_label(toy_table, unlabeled_directory, small_settings, tmp_path):
    overrides = {
        "ordinary.speech": unlabeled_directory,
        "ordinary.label": "slow",
        "ordinary.weight": 0.3,
        "ordinary.covariance_weight": 1,
    }
    settings = small_settings | overrides
    evaluation = intone.train(toy_table, tmp_path / "model", settings=settings, folds=2)
    with skip_report():
        intone.train(toy_table, tmp_path / "control", settings=small_settings, folds=2)
    assert evaluation.clips == 54
    assert evaluation.ua > 0.8
    assert len(read_csv_rows(tmp_path / "model/predictions.csv")) == 54

    recognizer = intone.load(tmp_path / "model")
    labeled_source, unlabeled_source = recognizer.config.training_data
    assert labeled_source["clips"] > 10
    assert unlabeled_source["clips"] > 10
    assert len(recognizer.config.prior_logits) == 3
    unseen_audio = load_sentence(1)[300:]
    control_scores = intone.load(tmp_path / "control").predict(unseen_audio, RATE).scores
    assert recognizer.predict(unseen_audio, RATE).scores["slow"] > control_scores["slow"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "expected_message"),
    [
        ("ordinary.label=neutral", "--set ordinary.label"),
        ("ordinary.speech=missing", "not a directory"),
    ],
)
def test_train_rejects_invalid_unlabeled_settings(
    setting, expected_message, toy_table, unlabeled_directory, tmp_path, run_cli
):
    valid_options = [f"--set=ordinary.speech={unlabeled_directory}", "--set=ordinary.label=slow"]
    result = run_cli("train", toy_table, "--out", tmp_path, *valid_options, f"--set={setting}")
    assert expected_message in result.err
    assert result.status == 2


@pytest.mark.slow
def test_offset_scale_adds_one_constant_vector_to_each_example(toy_table, small_settings):
    from intone.training.data.sampling import BatchDataset
    from intone.training.neural import NeuralLearner
    from intone.training.tasks import Tasks

    corpus_clips = load_corpus(toy_table).clips
    clips = [*corpus_clips[::7], *(replace(c, is_pseudo_labeled=True) for c in corpus_clips[1::7])]
    recipe = load_recipe("default", small_settings | {"augmentation.voices_below": 0})
    tasks = Tasks.from_clips(clips, (), recipe)
    learner = NeuralLearner(recipe, tasks, trim=False)
    learner.prepare_clips(clips)

    def get_first_batch(offset_scale):
        scaled_recipe = replace(
            recipe, ordinary=replace(recipe.ordinary, offset_scale=offset_scale)
        )
        dataset = BatchDataset(clips, learner.collator, tasks, scaled_recipe, seed=0)
        return dataset[0]["inputs"].float().numpy()

    offsets = get_first_batch(10) - get_first_batch(0)
    assert np.abs(offsets).max() > 0.5
    assert np.ptp(offsets, axis=1).max() < 0.05 * np.abs(offsets).max()


def test_offset_scale_requires_a_frozen_encoder():
    with pytest.raises(intone.RecipeError, match=r"offset_scale needs encoder\.frozen"):
        load_recipe("aromi", {"ordinary.offset_scale": 1})
