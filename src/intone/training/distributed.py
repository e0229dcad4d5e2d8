"""Communication between the processes that `accelerate launch` starts.

The main process alone runs the command, validates and writes files. The other processes, the
followers, execute its requests: each computes the gradient of its own shard of every batch.
"""

import gc
from typing import Any

import torch

# This module binds the default process group in default arguments. Imported after the group is
# created, it would keep the group alive past `destroy_process_group`.
import torch.distributed.nn
from accelerate.utils import broadcast_object_list
from torch import Tensor, nn

from intone.errors import IntoneError
from intone.training.device import get_accelerator

_WEIGHT_RELATIVE_TOLERANCE = 1e-4


def is_follower() -> bool:
    """Return whether this is a training process other than the main one."""
    return not get_accelerator().is_main_process


def broadcast_message(message: object) -> None:
    """Send a picklable `message` from the main process to every follower, if there are any."""
    if get_accelerator().num_processes > 1:
        broadcast_object_list([message])


def receive_message() -> Any:
    """Block until the main process broadcasts a message, and return it.

    Raises:
        IntoneError: If the connection to the main process is lost.
    """
    try:
        return broadcast_object_list([None])[0]
    except RuntimeError as error:
        raise IntoneError("lost the connection to the main training process") from error


def destroy_process_group() -> None:
    """Stop Gloo's threads; one that frees a tensor during interpreter shutdown causes an abort."""
    accelerator = get_accelerator()
    if accelerator.num_processes > 1:
        accelerator.free_memory()
        gc.collect()  # the threads run for as long as a DDP wrapper references their group
        accelerator.state.destroy_process_group()


def check_weights_synchronized(network: nn.Module) -> None:
    """Verify that `network` has the same parameter magnitudes in every process.

    Raises:
        IntoneError: If they differ, although every process applied the same gradients.
    """
    local_magnitudes = torch.stack(
        [parameter.detach().abs().mean() for parameter in network.parameters()]
    )
    all_magnitudes: Tensor = get_accelerator().gather(local_magnitudes[None])
    if not torch.allclose(all_magnitudes, local_magnitudes, rtol=_WEIGHT_RELATIVE_TOLERANCE):
        raise IntoneError(
            "network weights differ between training processes; "
            "check that every machine has the same package versions"
        )
