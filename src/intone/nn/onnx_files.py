"""Saving ONNX models of any size."""

from pathlib import Path

import onnx_ir

from intone.models.config import MAX_ONNX_WEIGHT_BYTES


def save_model(model: onnx_ir.Model, path: Path) -> None:
    """Write `model` to `path`. Weights that exceed the format's limit go to `path` + ".data"."""
    tensors = (value.const_value for value in model.graph.initializers.values())
    weight_bytes = sum(tensor.nbytes for tensor in tensors if tensor is not None)
    is_large = weight_bytes > MAX_ONNX_WEIGHT_BYTES
    onnx_ir.save(model, path, external_data=f"{path.name}.data" if is_large else None)
