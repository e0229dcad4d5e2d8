"""Time a step of the full-width `aromi` recipe in Intone's trainer and in a plain fp32 loop."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from benchmarks.common.data import DataDirectory, create_argument_parser
from benchmarks.common.timing import save_timing_results, time_call
from intone.nn.network import Network
from intone.training.device import describe_device
from intone.training.neural import NeuralLearner
from intone.training.recipe_loading import load_recipe
from intone.training.tasks import Tasks
from intone.training.trainer import Trainer, compute_task_losses

TIMED_STEP_COUNT = 6  # after one warm-up step


def time_trainer_step(trainer: Trainer) -> float:
    """Return the seconds per step, as the difference between a long run and a one-step run.

    The difference excludes the checkpoint, which real training writes once per 265 steps.
    """

    def time_run(name: str, step_count: int) -> float:
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "checkpoint")
            return time_call(lambda: trainer.run_epochs(path, 0, name, None, step_count))

    time_run("warm-up", 1)
    short_seconds = time_run("short", 1)
    long_seconds = time_run("long", 1 + TIMED_STEP_COUNT)
    return (long_seconds - short_seconds) / TIMED_STEP_COUNT


def time_plain_step(
    network: Network, batches: Sequence[dict[str, Tensor]], learning_rate: float
) -> float:
    """Return the seconds per fp32 step without channels-last. The first batch is a warm-up."""
    network.to(memory_format=torch.contiguous_format)
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d):  # the encoder converts its input to channels-last
            layer.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
    optimizer = torch.optim.Adam(network.parameters(), learning_rate)

    def run_step(batch: dict[str, Tensor]) -> None:
        optimizer.zero_grad()
        losses = compute_task_losses(network, network(batch["inputs"]), batch)
        losses["logits"].backward()
        optimizer.step()

    warmup_batch, *timed_batches = batches
    run_step(warmup_batch)
    start_time = time.perf_counter()
    for batch in timed_batches:
        run_step(batch)
    return (time.perf_counter() - start_time) / len(timed_batches)


def main() -> None:
    data: DataDirectory = create_argument_parser(__doc__).parse_args().data
    clips = data.load_corpora("emodb").clips
    recipe = load_recipe("aromi")
    learner = NeuralLearner(recipe, Tasks.from_clips(clips, [], recipe), trim=False)
    learner.prepare_clips(clips)
    step_seconds = time_trainer_step(learner.build_trainer(clips, seed=0))

    trainer = learner.build_trainer(clips, seed=0)
    start_time = time.perf_counter()
    batches = [trainer.dataset[step] for step in range(1 + TIMED_STEP_COUNT)]
    loading_seconds = (time.perf_counter() - start_time) / len(batches)
    results = {
        "step_seconds": step_seconds,
        "plain_step_seconds": time_plain_step(trainer.network, batches, recipe.training.rate),
        "loading_seconds": loading_seconds,
        "precision": describe_device(),
    }
    save_timing_results("training-speed", results)


if __name__ == "__main__":
    main()
