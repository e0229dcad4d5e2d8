"""The optimization loop, with a checkpoint after every epoch."""

import io
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor
from torch.utils.data import DataLoader

from intone.errors import RecipeError
from intone.nn.heads import compute_classification_loss, compute_rating_loss
from intone.nn.network import Network
from intone.training import distributed
from intone.training.data.sampling import BatchDataset
from intone.training.device import get_loader_worker_count
from intone.training.learner import History
from intone.training.recipe import Recipe, TrainingSettings
from intone.training.tasks import AuxiliaryTask
from intone.utils.filesystem import write_atomically
from intone.utils.progress import show_progress

# Reading a loss synchronizes with the GPU, which then idles until the next step is queued.
_FINITE_CHECK_INTERVAL_STEPS = 20
_PEAK_RATE_KEY = "peak_rate"  # of an optimizer parameter group; stored in checkpoints


@dataclass
class TrainingState:
    """The progress of a fit, including its best epoch so far."""

    step: int = 0
    best_step: int = 0
    best_score: float = -math.inf
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    history: History = field(default_factory=list)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> TrainingState:
        """Restore the state from the result of `to_dict`."""
        return cls(
            step=stored["step"],
            best_step=stored["best_step"],
            best_score=stored["best_score"],
            best_weights=stored["best_weights"],
            history=stored["history"],
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the state with the keys that a checkpoint stores."""
        return {
            "step": self.step,
            "best_step": self.best_step,
            "best_score": self.best_score,
            "best_weights": self.best_weights,
            "history": self.history,
        }

    def count_plateau_epochs(self, metric: str, last_step: int) -> int:
        """Count the epochs up to `last_step` that did not improve on the best `metric` so far."""
        plateau_count = 0
        best_score = -math.inf
        for entry in self.history:
            if metric not in entry or entry["step"] > last_step:
                continue
            if entry[metric] > best_score:
                best_score = entry[metric]
            else:
                plateau_count += 1
        return plateau_count


@dataclass(frozen=True)
class EpochRequest:
    """Tells the follower processes to run `steps`, starting from `checkpoint`."""

    steps: range
    seed: int
    plateau_count: int
    checkpoint: bytes


def compute_task_losses(
    network: Network,
    outputs: dict[str, Tensor],
    targets: dict[str, Tensor],
    auxiliary_tasks: Sequence[AuxiliaryTask] = (),
    label_smoothing: float = 0,
) -> dict[str, Tensor]:
    """Return the loss of each head of `network`, by output name.

    If `targets` has a "log_prior" entry, it is added to the class logits (logit adjustment).
    The loss of "second_logits" is the weighted sum of the losses of `auxiliary_tasks`, each of
    which has its own softmax.
    """
    losses = {}
    for name, head in network.heads.items():
        if name == "ratings":
            losses[name] = compute_rating_loss(outputs[name], targets[name], network.rating_spread)
        elif name == "logits":
            logits = outputs[name] + targets.get("log_prior", 0)
            losses[name] = compute_classification_loss(head, logits, targets[name], label_smoothing)
        else:
            sizes = [len(task.classes) for task in auxiliary_tasks]
            task_losses = [
                task.weight * compute_classification_loss(head, logits, labels, label_smoothing)
                for task, logits, labels in zip(
                    auxiliary_tasks,
                    outputs[name].split(sizes, dim=1),
                    targets[name].split(sizes, dim=1),
                    strict=True,
                )
            ]
            losses[name] = torch.stack(task_losses).sum()
    return losses


def select_saved_weights(network: Network, recipe: Recipe) -> dict[str, Tensor]:
    """Return the state dict of `network`, without a frozen encoder, which the recipe restores."""
    return {
        name: values
        for name, values in network.state_dict().items()
        if not (recipe.encoder.frozen and name.startswith("encoder."))
    }


class Trainer:
    """Trains `network` in place.

    Args:
        network: The network; it is moved to the accelerator's device.
        dataset: Provides the batch of each step.
        recipe: Provides the optimization settings.
        accelerator: Handles the device, mixed precision and gradient averaging.
        is_encoded: Whether batches hold encoder outputs rather than features.

    Attributes:
        total_steps: The length of the full learning-rate schedule.
    """

    def __init__(
        self,
        network: Network,
        dataset: BatchDataset,
        recipe: Recipe,
        accelerator: Accelerator,
        *,
        is_encoded: bool,
    ) -> None:
        settings = recipe.training
        self.network = network
        self.dataset = dataset
        self._recipe = recipe
        self._accelerator = accelerator
        self._is_encoded = is_encoded
        self._steps_per_epoch = max(dataset.steps_per_pass, settings.min_epoch_steps)
        self.total_steps = self._steps_per_epoch * settings.max_epochs
        if settings.max_steps:
            self.total_steps = min(self.total_steps, settings.max_steps)
        accelerator.free_memory()  # releases the network and optimizer of the previous fit
        network.to(accelerator.device)
        # With several processes, the wrapper averages their gradients.
        self._wrapped_network, self._optimizer = accelerator.prepare(
            network, _build_optimizer(network, settings)
        )

    def run_epochs(
        self,
        checkpoint_path: Path,
        seed: int,
        title: str,
        validate: Callable[[], dict[str, float]] | None,
        last_step: int | None = None,
        final_plateau_count: int = 0,
    ) -> TrainingState:
        """Train until `last_step` or early stopping, and load the best weights into the network.

        Args:
            checkpoint_path: Written after every epoch. Training resumes from it if it exists.
            seed: The random seed.
            title: Shown in progress messages.
            validate: Returns the validation metrics of the current weights.
            last_step: The step at which to stop; by default `total_steps`.
            final_plateau_count: For the plateau schedule without validation: the learning rate
                is halved before each of this many final epochs.

        Raises:
            RecipeError: If the loss becomes NaN or infinite.
        """
        state = TrainingState()
        if checkpoint_path.exists():
            state = self._load_checkpoint(checkpoint_path.read_bytes())
        last_step = min(last_step or self.total_steps, self.total_steps)
        while state.step < last_step and not self._should_stop_early(state):
            steps = range(state.step, min(state.step + self._steps_per_epoch, last_step))
            remaining_epochs = math.ceil((last_step - steps.stop) / self._steps_per_epoch)
            plateau_count = max(
                state.count_plateau_epochs(self._recipe.training.keep, state.step),
                final_plateau_count - remaining_epochs,
            )
            if self._accelerator.num_processes > 1:
                checkpoint = self._serialize_checkpoint(TrainingState())
                distributed.broadcast_message(EpochRequest(steps, seed, plateau_count, checkpoint))
            epoch_title = f"{title}, epoch {len(state.history) + 1}"
            metrics = self._run_epoch(steps, seed, plateau_count, epoch_title)
            if validate:
                metrics |= validate()
            self._record_epoch(state, steps.stop, metrics)
            with write_atomically(checkpoint_path) as temporary_path:
                temporary_path.write_bytes(self._serialize_checkpoint(state))
        self.network.load_state_dict(state.best_weights, strict=False)
        return state

    def run_requested_epoch(self, request: EpochRequest) -> None:
        """Run one epoch in a follower process."""
        self._load_checkpoint(request.checkpoint)
        self._run_epoch(request.steps, request.seed, request.plateau_count, None)

    def _should_stop_early(self, state: TrainingState) -> bool:
        patience = self._recipe.training.patience
        if patience is None:
            return False
        return state.step - state.best_step >= patience * self._steps_per_epoch

    def _record_epoch(self, state: TrainingState, step: int, metrics: dict[str, float]) -> None:
        state.step = step
        state.history.append({"step": step, **metrics})
        score = metrics.get(self._recipe.training.keep)
        if score is None:  # without a selection metric, the latest weights are kept
            state.best_step = step
        elif score > state.best_score:
            state.best_step = step
            state.best_score = score
            state.best_weights = self._copy_weights()

    def _run_epoch(
        self, steps: range, seed: int, plateau_count: int, title: str | None
    ) -> dict[str, float]:
        """Run `steps`, and return the mean training loss of each head."""
        device = self._accelerator.device
        self.network.train()
        self.network.encoder.train(not self._recipe.encoder.frozen)
        # Dropout is seeded per run, epoch and process, so that a resumed run is identical.
        torch.manual_seed(seed * 1_000_003 + steps.start + (self._accelerator.process_index << 40))
        batches: Iterable[tuple[int, dict[str, Tensor]]]
        batches = zip(steps, self._create_loader(steps), strict=True)
        if title:
            batches = show_progress(batches, title, len(steps))

        loss_sums: dict[str, Tensor] = defaultdict(lambda: torch.zeros((), device=device))
        for step, batch in batches:
            rate_factor = self._compute_rate_factor(step, plateau_count)
            for name, loss in self._run_step(batch, rate_factor).items():
                loss_sums[name] += loss.detach()
            is_check_step = (steps[-1] - step) % _FINITE_CHECK_INTERVAL_STEPS == 0
            if is_check_step and not all(loss_sum.isfinite() for loss_sum in loss_sums.values()):
                raise RecipeError(
                    f"the training loss became NaN or infinite by step {step}; "
                    f"lower training.rate (currently {self._recipe.training.rate:g})"
                )
        if self._accelerator.num_processes > 1:
            distributed.check_weights_synchronized(self.network)
        return {
            f"train_{name}": loss_sum.item() / len(steps) for name, loss_sum in loss_sums.items()
        }

    def _create_loader(self, steps: range) -> DataLoader[dict[str, Tensor]]:
        # A cache miss must run the frozen encoder, which a forked worker cannot do.
        worker_count = 0 if self._is_encoded else get_loader_worker_count()
        return DataLoader(
            self.dataset,
            batch_size=None,
            sampler=steps,
            num_workers=worker_count,
            multiprocessing_context="fork" if worker_count else None,
            pin_memory=self._accelerator.device.type == "cuda",
        )

    def _run_step(self, batch: dict[str, Tensor], rate_factor: float) -> dict[str, Tensor]:
        """Apply one optimizer step, and return the loss of each head."""
        recipe = self._recipe
        device = self._accelerator.device
        batch = {
            name: values.to(device, non_blocking=device.type == "cuda")
            for name, values in batch.items()
        }
        for group in self._optimizer.param_groups:
            group["lr"] = group[_PEAK_RATE_KEY] * rate_factor
        outputs = self._wrapped_network(
            batch["inputs"],
            batch.get("lengths"),
            encoded=self._is_encoded,
            references=batch.get("references"),
            reference_lengths=batch.get("reference_lengths"),
        )
        losses = compute_task_losses(
            self.network,
            outputs,
            batch,
            self.dataset.tasks.auxiliary_tasks,
            recipe.classifier.label_smoothing,
        )
        self._optimizer.zero_grad()
        self._accelerator.backward(_combine_losses(losses, recipe.tasks.main_weight))
        if max_norm := recipe.training.max_gradient_norm:
            self._accelerator.clip_grad_norm_(self.network.parameters(), max_norm)
        self._optimizer.step()
        return losses

    def _compute_rate_factor(self, step: int, plateau_count: int) -> float:
        """Return the learning rate at `step`, as a fraction of the peak rate."""
        settings = self._recipe.training
        warmup_steps = min(settings.warmup_steps, self.total_steps // 5)
        factor = min(1.0, (step + 1) / (warmup_steps + 1))
        if settings.schedule == "cosine":
            factor *= (1 + math.cos(math.pi * step / self.total_steps)) / 2
        elif settings.schedule == "plateau":
            factor /= 2**plateau_count
        return factor

    def _copy_weights(self) -> dict[str, Tensor]:
        weights = select_saved_weights(self.network, self._recipe)
        return {name: values.detach().cpu().clone() for name, values in weights.items()}

    def _serialize_checkpoint(self, state: TrainingState) -> bytes:
        checkpoint = {
            "progress": state.to_dict(),
            "weights": self._copy_weights(),
            "optimiser": self._optimizer.state_dict(),
        }
        buffer = io.BytesIO()
        torch.save(checkpoint, buffer)
        return buffer.getvalue()

    def _load_checkpoint(self, content: bytes) -> TrainingState:
        checkpoint = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
        self.network.load_state_dict(checkpoint["weights"], strict=False)
        self._optimizer.load_state_dict(checkpoint["optimiser"])
        return TrainingState.from_dict(checkpoint["progress"])


def _combine_losses(losses: dict[str, Tensor], main_weight: float) -> Tensor:
    main_losses = [loss for name, loss in losses.items() if name != "second_logits"]
    main_loss = torch.stack(main_losses).sum()
    if "second_logits" not in losses:
        return main_loss
    return main_weight * main_loss + (1 - main_weight) * losses["second_logits"]


def _build_optimizer(network: Network, settings: TrainingSettings) -> torch.optim.Optimizer:
    encoder_rate = settings.encoder_rate or settings.rate
    parameters_by_rate = defaultdict(list)
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            rate = encoder_rate if name.startswith("encoder.") else settings.rate
            parameters_by_rate[rate].append(parameter)
    parameter_groups = [
        {"params": parameters, "lr": rate, _PEAK_RATE_KEY: rate}
        for rate, parameters in parameters_by_rate.items()
    ]
    # Adam applies weight decay as an L2 penalty, as in Aromí 2021; AdamW decouples it.
    optimizer_class = torch.optim.Adam if settings.optimiser == "adam" else torch.optim.AdamW
    return optimizer_class(parameter_groups, weight_decay=settings.weight_decay, fused=True)
