from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from intone import RecipeError
from intone.corpora import Clip
from intone.evaluation import Predictions
from intone.training.fingerprint import RunFingerprint
from intone.training.recipe_loading import load_recipe
from intone.training.runs import build_model_config
from intone.training.tasks import Tasks

CLIPS = [
    Clip("id", Path("a.wav"), "corpus", label, speaker, columns=columns)
    for label, speaker, columns in [
        ("neutral", "ann", {"gender": "f"}),
        ("neutral", "ann", {"gender": "f"}),
        ("anger", "bob", {"gender": "m"}),
        ("anger", "kim", {}),
    ]
]
TWO_TASKS = {"tasks.second": ["Gender", "speaker"], "tasks.second_weights": [2, 0.5]}


def create_tasks(settings, clips=CLIPS):
    return Tasks.from_clips(clips, [], load_recipe("aromi", settings))


@pytest.mark.parametrize("columns", ["gender,speaker", "[gender, speaker]", ["Gender", "speaker"]])
def test_tasks_concatenate_the_targets_of_auxiliary_columns(columns):
    tasks = create_tasks({"tasks.second": columns})
    assert [task.weight for task in tasks.auxiliary_tasks] == [1, 1]
    assert tasks.output_sizes == {"logits": 2, "second_logits": 5}
    expected = [[1, 0, 1, 0, 0], [1, 0, 1, 0, 0], [0, 1, 0, 1, 0], [0, 0, 0, 0, 1]]
    assert tasks.build_targets(CLIPS)["second_logits"].tolist() == expected


def test_predictions_decode_each_auxiliary_task_separately():
    config = build_model_config(load_recipe("aromi"), create_tasks(TWO_TASKS))
    outputs = {"logits": np.zeros((1, 2)), "second_logits": np.array([[0, 9, 1, 2, 3]])}
    predictions = Predictions.from_outputs(CLIPS[:1], outputs, config)
    assert predictions.second_task == {"gender": ["m"], "speaker": ["kim"]}


@pytest.mark.slow
def test_compute_task_losses_weights_one_softmax_per_auxiliary_task():
    import torch
    from torch.nn.functional import cross_entropy

    from intone.training.trainer import compute_task_losses

    tasks = create_tasks(TWO_TASKS)
    network = SimpleNamespace(heads={"second_logits": torch.nn.Identity()})
    logits = torch.randn(4, 5, generator=torch.Generator().manual_seed(0))
    targets = {"second_logits": torch.from_numpy(tasks.build_targets(CLIPS)["second_logits"])}
    losses = compute_task_losses(network, {"second_logits": logits}, targets, tasks.auxiliary_tasks)
    gender_loss = cross_entropy(logits[:3, :2], torch.tensor([0, 0, 1]))  # the last has no gender
    speaker_loss = cross_entropy(logits[:, 2:], torch.tensor([0, 0, 1, 2]))
    torch.testing.assert_close(losses["second_logits"], 2 * gender_loss + 0.5 * speaker_loss)


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"tasks.second": "gender,age"}, "needs a column 'age'"),
        ({"tasks.second": "gender,Gender"}, "'gender' more than once"),
        (TWO_TASKS | {"tasks.second_weights": 1}, r"each column .* \(Gender, speaker\), but has 1"),
        ({"tasks.second_weights": 1}, "needs at least one column"),
        (TWO_TASKS | {"tasks.second_weights": "1,-1"}, "greater than or equal to 0"),
    ],
)
def test_tasks_explain_invalid_auxiliary_settings(settings, expected_message):
    with pytest.raises(RecipeError, match=expected_message):
        create_tasks(settings)


def test_tasks_reject_conditioning_without_two_neutral_clips_of_a_speaker():
    with pytest.raises(RecipeError, match="at least two neutral clips"):
        create_tasks({"encoder.speaker_conditioning": True}, CLIPS[1:])


@pytest.mark.parametrize("is_conditioned", [False, True])
def test_compute_digest_depends_on_speakers_only_with_conditioning(is_conditioned):
    recipe = load_recipe("aromi", {"encoder.speaker_conditioning": is_conditioned})
    digests = set()
    for clips in (CLIPS, [replace(clip, speaker="ann") for clip in CLIPS]):
        audio_stats = SimpleNamespace(digests=dict.fromkeys(clips, 1))
        fingerprint = RunFingerprint(recipe, (0,), [clips], audio_stats, create_tasks({}))
        digests.add(fingerprint.compute_digest(""))
    assert len(digests) == 1 + is_conditioned
