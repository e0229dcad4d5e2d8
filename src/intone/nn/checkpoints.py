"""Locating and reading transformers checkpoints, whole or sharded, without running their code."""

import json
import pickle
from collections.abc import Callable, Generator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from intone.errors import ModelError
from intone.models.hub import HubReference, download_snapshot, find_cached_snapshot
from intone.models.store import CHECKPOINT_CONFIG_FILE

_METADATA_FILES = (
    CHECKPOINT_CONFIG_FILE,
    "preprocessor_config.json",
    "processor_config.json",
    "README.md",
)
# In order of preference. Pickles are loaded with `weights_only`, which runs no code.
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
_INDEX_SUFFIX = ".index.json"


def download_checkpoint(reference: HubReference) -> Path:
    """Download a checkpoint's metadata and one format of its weights; return their directory.

    Raises:
        ModelError: If the download fails.
    """
    for weights_file in _WEIGHT_FILES:
        shard_pattern = weights_file.replace(".", "-*-of-*.")
        patterns = [*_METADATA_FILES, weights_file, weights_file + _INDEX_SUFFIX, shard_pattern]
        directory = download_snapshot(reference, patterns)
        if _list_weight_paths(directory):
            break
    return directory


def find_cached_checkpoint(reference: HubReference) -> Path | None:
    """Return the cached directory of a checkpoint if its weights are complete."""
    directory = find_cached_snapshot(reference, CHECKPOINT_CONFIG_FILE)
    weight_paths = _list_weight_paths(directory) if directory else []
    return directory if weight_paths and all(path.is_file() for path in weight_paths) else None


def read_checkpoint_config(directory: Path) -> dict[str, Any]:
    """Parse config.json in `directory`.

    Raises:
        ModelError: If the file is missing or is not a JSON object.
    """
    try:
        return dict(json.loads((directory / CHECKPOINT_CONFIG_FILE).read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise ModelError(f"{directory} has no readable {CHECKPOINT_CONFIG_FILE}") from error


def index_checkpoint_weights(directory: Path) -> dict[str, Callable[[], Tensor]]:
    """Return, for the name of each weight in any shard, a function that reads it.

    Raises:
        ModelError: If there are no weights, or a shard is missing or corrupt.
    """
    paths = _list_weight_paths(directory)
    if not paths:
        raise ModelError(f"{directory} has no {' or '.join(_WEIGHT_FILES)}, whole or sharded")
    readers: dict[str, Callable[[], Tensor]] = {}
    for path in paths:
        try:
            if path.suffix == ".safetensors":
                shard = safe_open(path, "pt")
                names = shard.keys()
                readers |= {name: partial(shard.get_tensor, name) for name in names}
            else:
                tensors = torch.load(path, "cpu", weights_only=True)
                readers |= {name: partial(tensors.get, name) for name in tensors}
        except (OSError, RuntimeError, EOFError, SafetensorError, pickle.PickleError) as error:
            raise ModelError(f"{path} is missing or is not a valid file of weights") from error
    return readers


def _list_weight_paths(directory: Path) -> list[Path]:
    """Return the file or shards of the preferred format in `directory`. A shard may be missing."""
    for weights_file in _WEIGHT_FILES:
        if (directory / weights_file).is_file():
            return [directory / weights_file]
        index_path = directory / (weights_file + _INDEX_SUFFIX)
        if index_path.is_file():
            try:
                shard_names = set(json.loads(index_path.read_bytes())["weight_map"].values())
                return [directory / name for name in sorted(shard_names)]
            except (ValueError, KeyError, TypeError, AttributeError) as error:
                raise ModelError(f"{index_path} is not a valid index of shards") from error
    return []


@contextmanager
def suppress_transformers_output() -> Generator[None]:
    """Suppress the progress bar and the report on unused and missing weights."""
    from transformers import logging as transformers_logging

    previous_verbosity = transformers_logging.get_verbosity()
    had_progress_bar = transformers_logging.is_progress_bar_enabled()
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers_logging.set_verbosity(previous_verbosity)
        if had_progress_bar:
            transformers_logging.enable_progress_bar()
