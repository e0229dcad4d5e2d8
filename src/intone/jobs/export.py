"""`intone export`: write a model as one standalone ONNX file."""

from pathlib import Path

import intone
from intone.errors import UsageError
from intone.recognizer import Recognizer
from intone.utils.overwrite import OutputGuard
from intone.utils.validation import require_extra


def export_model(
    recognizer: Recognizer, output_path: Path, *, detect_speech: bool, overwrite: bool
) -> None:
    """Export `recognizer`, with its profile and priors. See `intone.export`."""
    if output_path.suffix.lower() != ".onnx":
        raise UsageError(f"the output must be a file name that ends in .onnx, got {output_path}")
    directory = recognizer.directory
    weight_paths = [directory / name for name in recognizer.config.list_weight_files(directory)]
    guard = OutputGuard(weight_paths, overwrite=overwrite)
    guard.reserve_paths(output_path)
    with require_extra("export"):
        from intone.inference.export.model import build_standalone_model

    model = build_standalone_model(
        directory,
        recognizer.config,
        recognizer.logit_adjustment,
        recognizer.embedding_size,
        detect_speech=detect_speech,
    )
    model.producer_name = "intone"
    model.producer_version = intone.__version__
    for key, value in recognizer.model_info.to_cells().items():
        model.metadata_props.add(key=key, value=value)
    with guard.write_atomically(output_path) as temporary_path:
        temporary_path.write_bytes(model.SerializeToString())
