"""The optimization loop of distillation."""

import logging
import random
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import torch
from torch import Tensor, nn

from intone.errors import RecipeError
from intone.nn.network import Network
from intone.training.distillation.objective import DistillationObjective, Targets, compute_targets
from intone.utils.filesystem import write_atomically
from intone.utils.progress import show_progress

logger = logging.getLogger(__name__)

_BUFFER_BATCH_COUNT = 32
_DECAY_FRACTION = 0.6  # of the steps, over which the learning rate falls linearly to zero
_MAX_GRADIENT_NORM = 2.0
_VALIDATION_COUNT = 20  # per run; each one also writes a checkpoint


@dataclass(frozen=True)
class LoopSettings:
    """The schedule of a distillation run.

    Attributes:
        batch_reuse: The mean number of steps on each batch. The teacher costs several times as
            much as the student, so its outputs are kept in a buffer and sampled repeatedly.
    """

    step_count: int
    learning_rate: float
    encoder_learning_rate: float
    weight_decay: float
    warmup_steps: int
    batch_reuse: int


def run_distillation(
    objective: DistillationObjective,
    teacher: Network,
    generate_batches: Callable[[int], Iterator[Tensor]],
    validation_batches: Sequence[Tensor],
    settings: LoopSettings,
    autocast: Callable[[], AbstractContextManager],
    checkpoint_path: Path,
) -> list[dict[str, float]]:
    """Train `objective.student` in place, on the device of `teacher`.

    Args:
        objective: The student and its loss.
        teacher: The network to imitate, in evaluation mode.
        generate_batches: Maps a seed to an infinite sequence of (batch, frames, bands) features.
        validation_batches: Features on which the losses are reported.
        settings: The schedule.
        autocast: Returns the mixed-precision context.
        checkpoint_path: Training resumes from this file if it exists.

    Returns:
        The step and the validation losses at each checkpoint.

    Raises:
        RecipeError: If the loss becomes NaN or infinite.
    """
    device = teacher.feature_mean.device

    def run_teacher(features: Tensor) -> Targets:
        with autocast():
            return compute_targets(teacher, features.to(device))

    optimizer = _create_optimizer(objective.to(device).eval(), settings)
    history = []
    if checkpoint_path.exists():
        checkpoint = torch.load(checkpoint_path, device)
        objective.load_state_dict(checkpoint["weights"])
        optimizer.load_state_dict(checkpoint["optimizer"])
        history = checkpoint["history"]
    first_step = history[-1]["step"] if history else 0
    if first_step >= settings.step_count:
        return history

    torch.manual_seed(0)
    validation_targets = [run_teacher(features) for features in validation_batches]
    new_targets = map(run_teacher, generate_batches(first_step))
    initial_count = min(_BUFFER_BATCH_COUNT, settings.step_count)
    buffer = deque(islice(new_targets, initial_count), maxlen=_BUFFER_BATCH_COUNT)
    if not history:
        objective.initialize_statistics(buffer)
    rng = random.Random(first_step)
    validation_interval = max(1, settings.step_count // _VALIDATION_COUNT)
    for step in show_progress(range(first_step + 1, settings.step_count + 1), "Distilling"):
        warmup = step / max(1, settings.warmup_steps)
        decay = (1 - (step - 1) / settings.step_count) / _DECAY_FRACTION
        for group in optimizer.param_groups:
            group["lr"] = group["peak_lr"] * min(1, warmup, decay)
        is_new = step % settings.batch_reuse == 0
        if is_new:
            buffer.append(next(new_targets))
        with autocast():
            loss = objective(buffer[-1] if is_new else rng.choice(buffer))["total"]
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(objective.parameters(), _MAX_GRADIENT_NORM)
        optimizer.step()

        if step % validation_interval == 0 or step == settings.step_count:
            if not loss.isfinite():
                raise RecipeError(f"the loss is {loss.item()} at step {step}; lower training.rate")
            with autocast():
                losses = _compute_mean_losses(objective, validation_targets)
            history.append({"step": step, **losses})
            summary = ", ".join(f"{name} {value:.3f}" for name, value in losses.items())
            logger.info("Step %d, validation loss: %s", step, summary)
            state = {"weights": objective.state_dict(), "optimizer": optimizer.state_dict()}
            with write_atomically(checkpoint_path) as temporary_path:
                torch.save({**state, "history": history}, temporary_path)
    return history


def _create_optimizer(
    objective: DistillationObjective, settings: LoopSettings
) -> torch.optim.Optimizer:
    encoder_parameters = list(objective.student.encoder.parameters())
    excluded = set(encoder_parameters)
    other_parameters = [value for value in objective.parameters() if value not in excluded]
    groups = [
        {"params": encoder_parameters, "peak_lr": settings.encoder_learning_rate},
        {"params": other_parameters, "peak_lr": settings.learning_rate},
    ]
    return torch.optim.AdamW(
        groups, betas=(0.9, 0.98), weight_decay=settings.weight_decay, fused=True
    )


@torch.no_grad()
def _compute_mean_losses(
    objective: DistillationObjective, batches: Sequence[Targets]
) -> dict[str, float]:
    losses = [objective(batch) for batch in batches]
    return {name: sum(row[name].item() for row in losses) / len(losses) for name in losses[0]}
