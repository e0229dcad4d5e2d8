"""`intone models`: describe the bundled models, or one model directory."""

import json
from pathlib import Path

from intone.models import BUNDLED_MODELS, ModelConfig, find_model
from intone.models.store import list_model_files
from intone.reports.text import format_model_card
from intone.utils.overwrite import OutputGuard


def describe_models(
    model: str | None, *, output: Path | None, output_format: str | None, overwrite: bool
) -> str:
    """Format the labels, training data, license terms and scores of models.

    Args:
        model: A bundled model's name or a model directory, or None for every bundled model.
        output: A file to write the description to, if any.
        output_format: "table" or "json"; by default "json" only if `output` ends in .json. The
            JSON for every bundled model is keyed by name.
        overwrite: Whether to replace an `output` that is not an unmodified Intone output.

    Returns:
        The description.

    Raises:
        ModelError: If `model` does not exist or is invalid.
        UsageError: If `output` must not be overwritten.
    """
    directories = {name: find_model(name) for name in ([model] if model else BUNDLED_MODELS)}
    configs = {name: ModelConfig.read(path).to_dict() for name, path in directories.items()}
    if output_format is None and output and output.suffix.lower() == ".json":
        output_format = "json"
    if output_format == "json":
        description = json.dumps(configs[model] if model else configs, indent=2)
    else:
        cards = [format_model_card(name, config) for name, config in configs.items()]
        description = "\n\n".join(cards)
    if output:
        model_files = [file for path in directories.values() for file in list_model_files(path)]
        guard = OutputGuard(model_files, overwrite=overwrite)
        guard.reserve_paths(output)
        guard.write_text(output, f"{description}\n")
    return description
