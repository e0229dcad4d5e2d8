"""The entry point of each process under `accelerate launch`; see `distributed`."""

import atexit
from collections.abc import Callable
from typing import Any

from intone.training import distributed
from intone.training.neural import FitRequest, NeuralLearner
from intone.training.trainer import EpochRequest


def run_distributed[T](function: Callable[[], T]) -> T:
    """Call `function` in the main process, while any followers serve its training requests.

    Returns:
        The result of `function`, in every process.
    """
    # The process group is destroyed only at exit, because a script may train again, and only
    # after success, because after an error the other processes are still blocked on it.
    atexit.unregister(distributed.destroy_process_group)
    if distributed.is_follower():
        result: T = _serve_requests()
    else:
        result = function()
        distributed.broadcast_message(result)
    atexit.register(distributed.destroy_process_group)
    return result


def _serve_requests() -> Any:
    """Execute fit and epoch requests, and return the first message that is neither."""
    message = distributed.receive_message()
    while isinstance(message, FitRequest):
        learner = NeuralLearner(message.recipe, message.tasks, trim=message.trim)
        learner.prepare_clips(message.clips)
        trainer = learner.build_trainer(message.clips, message.seed)
        message = distributed.receive_message()
        while isinstance(message, EpochRequest):
            trainer.run_requested_epoch(message)
            message = distributed.receive_message()
    return message
