"""PyTorch networks (encoder → pooling → heads), their ONNX export and int8 quantization.

The attribute names of submodules, parameters and buffers are the keys of `weights.safetensors`
in saved models, so they must not be renamed.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from intone.utils.validation import require_extra

__all__ = ["extract_features", "load_network"]

if TYPE_CHECKING:
    from intone.training.network_loading import extract_features, load_network
else:
    # These functions build a network from its recipe, which belongs to a higher layer.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'intone.nn' has no attribute {name!r}")
        with require_extra("train"):
            return getattr(import_module("intone.training.network_loading"), name)
