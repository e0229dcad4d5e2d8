"""Training-data hashes, and the provenance that a model inherits from its parent."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from intone.errors import ModelError
from intone.models.config import ModelConfig
from intone.models.store import TRAINED_ON_FILE, get_model_name


def read_training_hashes(directory: Path) -> set[int]:
    """Return the hashes of the clips and speakers that the model in `directory` was trained on.

    Raises:
        ModelError: If trained-on.npy is missing or corrupt.
    """
    path = directory / TRAINED_ON_FILE
    try:
        return set(np.load(path).tolist())
    except (OSError, ValueError, EOFError) as error:
        raise ModelError(f"training-data hash file {path} is missing or corrupt") from error


def write_training_hashes(hashes: Iterable[int], directory: Path) -> None:
    """Write unsigned 64-bit `hashes` to trained-on.npy in `directory`."""
    np.save(directory / TRAINED_ON_FILE, np.array(sorted(hashes), np.uint64))


def inherit_provenance(directory: Path, parent_directory: Path) -> None:
    """Merge a parent's license terms, corpora and training hashes into a derived model.

    Args:
        directory: The fine-tuned, distilled or adapted model; updated in place.
        parent_directory: The model that it was derived from.
    """
    child = ModelConfig.read(directory)
    parent = ModelConfig.read(parent_directory)
    parent_name = get_model_name(parent_directory)
    # Many user tables are named "labels", so equal names identify one corpus only with a credit.
    child_corpora = {
        (source["name"], source["credit"]) for source in child.training_data if source["credit"]
    }
    inherited_sources = [
        source | {"inherited_from": parent_name}
        for source in parent.training_data
        if (source["name"], source["credit"]) not in child_corpora
    ]
    terms = child.terms
    if parent.terms not in terms:
        terms += f" It comes from {parent_name}, whose terms also apply: {parent.terms}"
        terms = terms.strip()
    hashes = read_training_hashes(directory) | read_training_hashes(parent_directory)
    write_training_hashes(hashes, directory)
    training_data = [*child.training_data, *inherited_sources]
    replace(child, terms=terms, training_data=training_data).write(directory)
