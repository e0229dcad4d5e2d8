"""Knowledge distillation of a teacher's frame-level and clip-level outputs into a small network."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from intone.audio import SAMPLE_RATE, Samples
from intone.features import FEATURE_SETS
from intone.nn.encoders.pretrained import load_pretrained_encoder
from intone.nn.layer_weighting import WeightedLayerSum
from intone.nn.masks import make_frame_mask
from intone.nn.network import Network
from intone.training.data.frozen_encoder import round_up_to_multiple
from intone.training.device import get_mixed_precision
from intone.utils.arrays import Matrix
from intone.utils.filesystem import write_atomically

ENCODER_NAME = "openai/whisper-base"
ENCODER_BLOCKS = (2, 3)
COMPONENT_COUNT = 256  # principal components of the teacher's hidden states
_MAX_CLIP_SAMPLES = 10 * SAMPLE_RATE
_MAX_BATCH_FRAMES = 4800  # 48 s, including padding
_MIN_BATCH_SIZE = 4
_MAX_BATCH_SIZE = 48
_SORT_BUFFER_SIZE = 512
_PAD_MULTIPLE_FRAMES = 16
_ENCODER_LEARNING_RATE = 2e-4
_HEAD_LEARNING_RATE = 1e-3
_MAX_GRADIENT_NORM = 2.0
_WARMUP_STEPS = 100
_CHECKPOINT_INTERVAL_STEPS = 200
# A clip's few logits carry little information, so the hidden states get most of the weight.
_LOSS_WEIGHTS = {"hidden": 2.0, "mean": 1.0, "embedding": 0.5, "logits": 1.0, "ratings": 0.2}


@dataclass(frozen=True)
class Example:
    """A clip and the teacher's outputs for it.

    Attributes:
        samples: The clean audio.
        hidden_targets: The projected hidden states: float16, shape (steps, COMPONENT_COUNT).
        clip_targets: One vector each for "mean", "embedding", "logits" and "ratings".
    """

    samples: Samples
    hidden_targets: Tensor
    clip_targets: dict[str, Tensor]


class _Batch(NamedTuple):
    examples: list[Example]
    features: Tensor
    lengths: Tensor


class Student(nn.Module):
    """A small encoder under a copy of the teacher's pooling, embedding layers and heads."""

    def __init__(self, teacher: Network) -> None:
        super().__init__()
        assert teacher.mix is not None
        encoder = load_pretrained_encoder(ENCODER_NAME, ENCODER_BLOCKS)
        self.network = Network(
            encoder,
            WeightedLayerSum(encoder.width, layer_count=1, projection_width=teacher.mix.width),
            deepcopy(teacher.pooling),
            deepcopy(teacher.embedding),
            deepcopy(dict(teacher.heads)),
            rating_count=len(teacher.rating_mean),
        )
        self.network.rating_mean = teacher.rating_mean
        self.network.rating_spread = teacher.rating_spread
        self.network.embedding.eval()
        # Used only in training, to predict the teacher's hidden states and their mean over time.
        self.hidden_head = nn.Linear(encoder.width, COMPONENT_COUNT)
        self.mean_head = nn.Linear(encoder.width, COMPONENT_COUNT)

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """Return the network's outputs plus "hidden" and "mean", and the mask of valid steps."""
        hidden, step_counts = self.network.encode(features, lengths)
        assert step_counts is not None
        mask = make_frame_mask(step_counts, hidden.shape[1])
        standardized = standardize_hidden_states(self.network, hidden)
        mean = (standardized * mask[:, :, None]).sum(dim=1) / step_counts[:, None]
        outputs = self.network.classify(hidden, mask[:, None])
        outputs["hidden"] = self.hidden_head(standardized).float()
        outputs["mean"] = self.mean_head(mean).float()
        return outputs, mask


def standardize_hidden_states(network: Network, hidden: Tensor) -> Tensor:
    """Standardize encoder outputs with the training statistics that `network` stores."""
    assert network.mix is not None
    return (hidden - network.mix.mean) / network.mix.spread


def train_student(
    student: Student,
    examples: Iterable[Example],
    probabilities: np.ndarray,
    augment: Callable[[Samples, Generator], Samples],
    step_count: int,
    checkpoint_path: Path,
) -> None:
    """Train `student` on augmented audio to match the teacher's outputs on the clean audio.

    Args:
        student: The network to train, in place.
        examples: Not consumed if the checkpoint has already reached `step_count`.
        probabilities: The sampling probability of each example.
        augment: Returns a randomly augmented copy of a waveform.
        step_count: The total number of optimizer steps.
        checkpoint_path: Training resumes from this file if it exists.
    """
    optimizer = _create_optimizer(student)
    first_step = 0
    if checkpoint_path.exists():
        checkpoint = torch.load(checkpoint_path)
        student.load_state_dict(checkpoint["weights"])
        optimizer.load_state_dict(checkpoint["optimizer"])
        first_step = checkpoint["step"]
    if first_step >= step_count:
        return

    examples = list(examples)
    target_variances = {
        name: _stack_clip_targets(examples, name).var(dim=0).mean()
        for name in examples[0].clip_targets
    }
    feature_extractor = FEATURE_SETS[student.network.encoder.features]
    rng = np.random.default_rng(first_step)

    def extract_features(samples: Samples) -> Matrix:
        return feature_extractor(augment(samples, rng)[:_MAX_CLIP_SAMPLES])

    batches = _generate_batches(examples, probabilities, extract_features, rng)
    loss_history: list[dict[str, float]] = []
    for step, batch in zip(range(first_step, step_count), batches, strict=False):
        warmup_factor = min(1, (step + 1) / _WARMUP_STEPS)
        cosine_factor = (1 + math.cos(math.pi * step / step_count)) / 2
        for group in optimizer.param_groups:
            group["lr"] = group["peak_lr"] * (warmup_factor * cosine_factor)
        losses = _compute_losses(student, batch, target_variances)
        total_loss = sum(_LOSS_WEIGHTS[name] * loss for name, loss in losses.items())
        assert isinstance(total_loss, Tensor)
        optimizer.zero_grad()
        total_loss.backward()
        nn.utils.clip_grad_norm_(student.parameters(), _MAX_GRADIENT_NORM)
        optimizer.step()
        loss_history.append({name: loss.item() for name, loss in losses.items()})

        completed_steps = step + 1
        if completed_steps % _CHECKPOINT_INTERVAL_STEPS == 0 or completed_steps == step_count:
            print(f"Step {completed_steps}: {_format_mean_losses(loss_history)}")
            loss_history.clear()
            checkpoint = {
                "weights": student.state_dict(),
                "optimizer": optimizer.state_dict(),
                "step": completed_steps,
            }
            with write_atomically(checkpoint_path) as temporary_path:
                torch.save(checkpoint, temporary_path)


def _create_optimizer(student: Student) -> torch.optim.Optimizer:
    encoder_parameters = list(student.network.encoder.parameters())
    excluded = set(encoder_parameters)
    head_parameters = [parameter for parameter in student.parameters() if parameter not in excluded]
    groups = [
        {"params": encoder_parameters, "peak_lr": _ENCODER_LEARNING_RATE},
        {"params": head_parameters, "peak_lr": _HEAD_LEARNING_RATE},
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0.02, fused=True)


def _compute_losses(
    student: Student, batch: _Batch, target_variances: dict[str, Tensor]
) -> dict[str, Tensor]:
    """Return the mean squared error of each output, relative to the variance of its target."""
    with torch.autocast("cpu", torch.bfloat16, enabled=get_mixed_precision() == "bf16"):
        outputs, mask = student(batch.features, batch.lengths)
    # Speed perturbation changes a clip's length, so its targets are resampled to match.
    hidden_targets = []
    for example, step_count in zip(batch.examples, mask.sum(dim=1).tolist(), strict=True):
        indices = torch.linspace(0, len(example.hidden_targets) - 1, step_count).round().long()
        hidden_targets.append(example.hidden_targets[indices])
    losses = {
        "hidden": functional.mse_loss(outputs["hidden"][mask], torch.cat(hidden_targets).float())
    }
    for name, variance in target_variances.items():
        targets = _stack_clip_targets(batch.examples, name)
        losses[name] = functional.mse_loss(outputs[name], targets) / variance
    return losses


def _stack_clip_targets(examples: Sequence[Example], name: str) -> Tensor:
    return torch.stack([example.clip_targets[name] for example in examples])


def _format_mean_losses(loss_history: Sequence[dict[str, float]]) -> str:
    means = {name: np.mean([losses[name] for losses in loss_history]) for name in _LOSS_WEIGHTS}
    return ", ".join(f"{name} {mean:.3f}" for name, mean in means.items())


def _generate_batches(
    examples: Sequence[Example],
    probabilities: np.ndarray,
    extract_features: Callable[[Samples], Matrix],
    rng: Generator,
) -> Iterator[_Batch]:
    """Yield an infinite sequence of random batches, each of clips of similar length."""
    while True:
        indices = rng.choice(len(examples), _SORT_BUFFER_SIZE, p=probabilities)
        pending = [
            (examples[index], extract_features(examples[index].samples)) for index in indices
        ]
        pending.sort(key=lambda item: len(item[1]), reverse=True)
        batches = []
        while pending:
            padded_length = round_up_to_multiple(len(pending[0][1]), _PAD_MULTIPLE_FRAMES)
            batch_size = min(_MAX_BATCH_SIZE, _MAX_BATCH_FRAMES // padded_length)
            batches.append(_collate_batch(pending[:batch_size], padded_length))
            pending = pending[batch_size:]
        for index in rng.permutation(len(batches)):
            if len(batches[index].examples) >= _MIN_BATCH_SIZE:
                yield batches[index]


def _collate_batch(items: Sequence[tuple[Example, Matrix]], padded_length: int) -> _Batch:
    padded_features = [
        np.pad(features, ((0, padded_length - len(features)), (0, 0))) for _, features in items
    ]
    return _Batch(
        examples=[example for example, _ in items],
        features=torch.from_numpy(np.stack(padded_features)),
        lengths=torch.tensor([len(features) for _, features in items]),
    )
