"""Building and training the student of a recipe with `teacher`."""

from collections.abc import Mapping
from pathlib import Path

import torch

from intone.corpora import Clip
from intone.errors import RecipeError
from intone.nn.network import Network
from intone.training.data.features import ClipInputs, sample_clips
from intone.training.device import get_accelerator
from intone.training.distillation.batches import CropDataset
from intone.training.distillation.loop import LoopSettings, run_distillation
from intone.training.distillation.objective import DistillationObjective
from intone.training.network_builder import build_network
from intone.training.neural import CALIBRATION_CLIP_COUNT, save_network
from intone.training.recipe import Recipe

_VALIDATION_BATCH_COUNT = 8


def build_student(teacher: Network, recipe: Recipe, seed: int) -> Network:
    """Return the untrained network of `recipe`, with the teacher's classes and ratings.

    Raises:
        RecipeError: If the network cannot be built, or its features are not the teacher's.
    """
    torch.manual_seed(seed)
    output_sizes = {
        name: len(head.get_parameter("weight"))
        for name, head in teacher.heads.items()
        if name in ("logits", "ratings")
    }
    student = build_network(recipe, output_sizes)
    if student.encoder.features != teacher.encoder.features:
        raise RecipeError(
            f"the teacher reads the features {teacher.encoder.features!r}, but this recipe's "
            f"encoder reads {student.encoder.features!r}; choose an encoder of the teacher's family"
        )
    for name in ("feature_mean", "feature_spread", "rating_mean", "rating_spread"):
        student.get_buffer(name).copy_(teacher.get_buffer(name))
    return student


def train_student(
    student: Network,
    teacher: Network,
    recipe: Recipe,
    training_durations: Mapping[Clip, float],
    validation_durations: Mapping[Clip, float],
    seed: int,
    checkpoint_path: Path,
    output_directory: Path,
) -> None:
    """Train `student`, or resume from `checkpoint_path`, and write its weight files."""
    accelerator = get_accelerator()
    inputs = ClipInputs(student.encoder.features, recipe, trim=False)
    validation = CropDataset(validation_durations, inputs, recipe, seed)
    settings = recipe.training
    assert settings.max_steps is not None
    run_distillation(
        DistillationObjective(student, teacher.encoder.width, recipe.tasks.teacher_output_weight),
        teacher.to(accelerator.device),
        CropDataset(training_durations, inputs, recipe, seed).iterate_batches,
        [validation[index] for index in range(min(_VALIDATION_BATCH_COUNT, settings.max_steps))],
        LoopSettings(
            step_count=settings.max_steps,
            learning_rate=settings.rate,
            encoder_learning_rate=settings.encoder_rate or settings.rate,
            weight_decay=settings.weight_decay,
            warmup_steps=settings.warmup_steps,
            batch_reuse=settings.batch_reuse,
        ),
        accelerator.autocast,
        checkpoint_path,
    )
    calibration_clips = sample_clips(list(training_durations), CALIBRATION_CLIP_COUNT)
    save_network(student.cpu(), recipe, inputs, calibration_clips, output_directory)
