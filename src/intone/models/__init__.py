"""The saved-model format (versioned JSON plus weights, no pickle) and its torch-free runtimes."""

from intone.models.config import ModelConfig
from intone.models.store import BUNDLED_DIRECTORY, BUNDLED_MODELS, StagedModel, find_model

__all__ = ["BUNDLED_DIRECTORY", "BUNDLED_MODELS", "ModelConfig", "StagedModel", "find_model"]
