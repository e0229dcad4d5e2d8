"""Selecting the training device and numeric precision."""

import logging
import os
import sys
from collections.abc import Generator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from logging.handlers import BufferingHandler

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs

from intone.utils.parallel import get_cpu_count

logger = logging.getLogger(__name__)

# Followers wait while the main process reads and encodes a corpus, which can take hours.
_PROCESS_GROUP_TIMEOUT = timedelta(days=7)
_MAX_LOADER_WORKERS = 8
# On a CPU, data loading is a small fraction of the work, and the network needs the other cores.
_CORES_PER_LOADER_WORKER_ON_CPU = 4


@cache
def get_mixed_precision() -> str:
    """Return Accelerate's mixed-precision mode: "bf16", "fp16" or "no".

    ACCELERATE_MIXED_PRECISION takes precedence. Otherwise a 16-bit mode is selected only with
    native hardware support, because emulation is slower than float32.
    """
    if requested_mode := os.environ.get("ACCELERATE_MIXED_PRECISION"):
        return requested_mode
    if torch.cuda.is_available():
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return "bf16" if torch.cpu.get_capabilities().get("avx512_bf16") else "no"


def get_frozen_encoder_dtype() -> torch.dtype:
    """Return the dtype of a frozen encoder's weights, and of batches of its outputs."""
    return torch.bfloat16 if get_mixed_precision() == "bf16" else torch.float32


@cache
def get_accelerator() -> Accelerator:
    """Return the process-wide Accelerator, creating it on the first call."""
    process_group_options = InitProcessGroupKwargs(backend=None, timeout=_PROCESS_GROUP_TIMEOUT)
    # wav2vec2 has parameters that only pretraining uses. Buffers need no broadcast, because every
    # process starts each epoch from the same state.
    ddp_options = DistributedDataParallelKwargs(
        find_unused_parameters=True, broadcast_buffers=False
    )
    with _capture_log_records("accelerate") as records:
        accelerator = Accelerator(
            mixed_precision=get_mixed_precision(),
            cpu=not _has_gpu(),
            kwargs_handlers=[process_group_options, ddp_options],
        )
    # Accelerate's start-up warnings, such as an old kernel version, concern multi-process runs.
    for record in records:
        level = record.levelno if accelerator.num_processes > 1 else logging.DEBUG
        logger.log(level, "accelerate: %s", record.getMessage())
    return accelerator


def get_loader_worker_count() -> int:
    """Return the number of DataLoader worker processes for this training process."""
    # Workers are forked. Elsewhere they would be spawned, which reruns the user's script.
    if sys.platform != "linux":
        return 0
    worker_count = get_cpu_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if get_accelerator().device.type == "cpu":
        worker_count //= _CORES_PER_LOADER_WORKER_ON_CPU
    return min(_MAX_LOADER_WORKERS, worker_count)


def describe_device() -> str:
    """Return the device type, precision and process count, as in "cuda, bf16, 4 processes"."""
    accelerator = get_accelerator()
    mode = get_mixed_precision()
    fields = [accelerator.device.type, "fp32" if mode == "no" else mode]
    if accelerator.num_processes > 1:
        fields.append(f"{accelerator.num_processes} processes")
    return ", ".join(fields)


def _has_gpu() -> bool:
    return torch.cuda.is_available() or torch.backends.mps.is_available()


@contextmanager
def _capture_log_records(logger_name: str) -> Generator[list[logging.LogRecord]]:
    """Collect a third-party logger's records, which would otherwise reach standard error."""
    library_logger = logging.getLogger(logger_name)
    handler = BufferingHandler(capacity=sys.maxsize)
    previous_propagate = library_logger.propagate
    library_logger.addHandler(handler)
    library_logger.propagate = False
    try:
        yield handler.buffer
    finally:
        library_logger.propagate = previous_propagate
        library_logger.removeHandler(handler)
