"""The distillation loss: a student matches its teacher's hidden states and outputs."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from intone.nn.network import Network

# A clip's few logits carry little information, so the hidden states get most of the weight.
# Emotion is mostly in their mean over time, which is a small part of their variance.
_STATE_WEIGHTS = {"steps": 2.0, "mean": 2.0}
_OUTPUT_WEIGHTS = {"embedding": 0.5, "logits": 1.0, "ratings": 0.2}
# Besides each whole crop, spans of it are scored, as change-point detection and diarization do.
_SPAN_FRACTION = 0.4
_WHITENING_EXPONENT = 0.25  # 0.5 would amplify the directions that are only noise
_MIN_VARIANCE = 1e-6
_RIDGE_STRENGTH = 0.01


class Targets(NamedTuple):
    """A batch of unpadded crops, and what the teacher computes from it."""

    features: Tensor  # (batch, frames, bands)
    hidden: Tensor  # (batch, steps, width)
    spans: Tensor  # (batch, spans, 2): start and end, as fractions of the crop
    outputs: dict[str, Tensor]  # each (batch * spans, size)


@torch.no_grad()
def compute_targets(teacher: Network, features: Tensor) -> Targets:
    """Run `teacher` on `features`, shape (batch, frames, bands)."""
    starts = torch.rand(len(features), 1, device=features.device) * (1 - _SPAN_FRACTION)
    whole = torch.cat([torch.zeros_like(starts), torch.ones_like(starts)], dim=1)
    spans = torch.stack([whole, torch.cat([starts, starts + _SPAN_FRACTION], dim=1)], dim=1)
    hidden, _ = teacher.encode(features, None)
    return Targets(features, hidden.half(), spans, _score_spans(teacher, hidden, spans))


class DistillationObjective(nn.Module):
    """A student network, and the layer that maps its hidden states to the teacher's.

    Args:
        student: Has the teacher's heads.
        teacher_width: Width of the teacher's hidden states.
        output_weight: Scales the gradient that the encoder receives from the heads. With 0, the
            encoder learns nothing from the teacher's labels.
    """

    def __init__(self, student: Network, teacher_width: int, output_weight: float) -> None:
        super().__init__()
        self.student = student
        self.output_weight = output_weight
        self.projection = nn.Linear(student.encoder.width, teacher_width)
        self.student_mean: Tensor = nn.Buffer(torch.zeros(student.encoder.width))
        self.student_std: Tensor = nn.Buffer(torch.ones(student.encoder.width))
        self.teacher_mean: Tensor = nn.Buffer(torch.zeros(teacher_width))
        self.teacher_std: Tensor = nn.Buffer(torch.ones(teacher_width))
        self.whitening: Tensor = nn.Buffer(torch.eye(teacher_width))
        self.output_variances = nn.Buffer(torch.ones(len(_OUTPUT_WEIGHTS)))

    @torch.no_grad()
    def initialize_statistics(self, batches: Sequence[Targets]) -> None:
        """Set the scale of every loss from `batches`, and fit the projection by least squares."""
        states = [self.student.encode(batch.features, None)[0].float() for batch in batches]
        inputs = _concatenate_steps(states)
        self.student_std, self.student_mean = _compute_std_and_mean(inputs)
        if self.student.mix:
            self.student.mix.mean.copy_(self.student_mean)
            self.student.mix.spread.copy_(self.student_std)
        targets = [
            _resample_steps(batch.hidden, hidden.shape[1])
            for batch, hidden in zip(batches, states, strict=True)
        ]
        self.teacher_std, self.teacher_mean = _compute_std_and_mean(_concatenate_steps(targets))
        targets = [(target - self.teacher_mean) / self.teacher_std for target in targets]

        inputs = (inputs - self.student_mean) / self.student_std
        gram = inputs.T @ inputs
        gram.diagonal().add_(_RIDGE_STRENGTH * len(inputs))
        self.projection.weight.copy_(
            torch.linalg.solve(gram, inputs.T @ _concatenate_steps(targets)).T
        )
        self.projection.bias.zero_()

        means = torch.cat([target.mean(dim=1) for target in targets])
        variances, axes = torch.linalg.eigh(means.T @ means / len(means))
        whitening = (
            axes * (variances + variances.mean()).clamp(_MIN_VARIANCE) ** -_WHITENING_EXPONENT
        )
        self.whitening = whitening / (means @ whitening).square().mean().sqrt()
        for index, name in enumerate(_OUTPUT_WEIGHTS):
            if name in batches[0].outputs:
                std, _ = _compute_std_and_mean(torch.cat([b.outputs[name] for b in batches]))
                self.output_variances[index] = std.square().mean()

    def forward(self, targets: Targets) -> dict[str, Tensor]:
        """Return each mean squared error relative to its target's variance, and their "total"."""
        hidden, _ = self.student.encode(targets.features, None)
        predicted = self.projection((hidden - self.student_mean) / self.student_std).float()
        expected = _resample_steps(targets.hidden, hidden.shape[1])
        errors = predicted - (expected - self.teacher_mean) / self.teacher_std
        losses = {
            "steps": errors.square().mean(),
            "mean": (errors.mean(dim=1) @ self.whitening).float().square().mean(),
        }
        total = sum(weight * losses[name] for name, weight in _STATE_WEIGHTS.items())
        # The heads are always trained, so that the student is a usable model.
        fraction = self.output_weight
        head_input = fraction * hidden + (1 - fraction) * hidden.detach()
        outputs = _score_spans(self.student, head_input, targets.spans)
        for (name, weight), variance in zip(
            _OUTPUT_WEIGHTS.items(), self.output_variances, strict=True
        ):
            # A student can have another embedding width than its teacher.
            if name in outputs and outputs[name].shape == targets.outputs[name].shape:
                losses[name] = functional.mse_loss(outputs[name], targets.outputs[name]) / variance
                total = total + weight * losses[name]
        return {"total": torch.as_tensor(total), **losses}


def _score_spans(network: Network, hidden: Tensor, spans: Tensor) -> dict[str, Tensor]:
    step_count = hidden.shape[1]
    steps = torch.arange(step_count, device=hidden.device)
    starts, ends = (spans * step_count).split(1, dim=2)
    outputs = network.classify(hidden, (steps + 1 > starts) & (steps < ends))
    return {name: outputs[name].float() for name in _OUTPUT_WEIGHTS if name in outputs}


def _resample_steps(hidden: Tensor, step_count: int) -> Tensor:
    """Average the teacher's steps over each of the student's `step_count` steps."""
    source_count = hidden.shape[1]
    stride = max(1, round(source_count / step_count))
    indices = torch.arange(step_count * stride, device=hidden.device).clamp(max=source_count - 1)
    return hidden[:, indices].unflatten(1, (step_count, stride)).mean(dim=2, dtype=torch.float32)


def _concatenate_steps(batches: Sequence[Tensor]) -> Tensor:
    return torch.cat([batch.flatten(0, 1) for batch in batches])


def _compute_std_and_mean(rows: Tensor) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(rows, dim=0, correction=0)
    return variance.clamp(min=_MIN_VARIANCE).sqrt(), mean
