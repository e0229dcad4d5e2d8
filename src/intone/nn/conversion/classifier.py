"""Loading a transformers audio classifier, with its head and its feature extractor."""

import logging
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from intone.audio import SAMPLE_RATE, Samples
from intone.errors import ModelError
from intone.labels import normalize_label
from intone.nn import checkpoints
from intone.nn.encoders.wav2vec2 import PRETRAINING_ONLY_WEIGHTS, WAV2VEC2_MODEL_TYPES
from intone.utils.arrays import Matrix

logger = logging.getLogger(__name__)

_MODEL_TYPES = (*WAV2VEC2_MODEL_TYPES, "whisper")
_EMOTION_DIMENSIONS = {"arousal", "dominance", "valence"}
_STANDARD_HEAD_WEIGHTS = {"projector.weight", "classifier.weight"}
# The layout of audEERING's dimensional model, and of Wav2Vec2ForSpeechClassification.
_TANH_HEAD_WEIGHTS = {"classifier.dense.weight", "classifier.out_proj.weight"}
# Remnants of pretraining or speech recognition, which no classifier reads.
_UNUSED_MODULES = {"decoder", "lm_head", "project_hid", "project_q", "quantizer"}


@dataclass(frozen=True)
class Classifier:
    """A checkpoint that computes head(projector(mean over time of the hidden states)).

    Attributes:
        model: The transformers model: the whole classifier, or for a tanh head the backbone.
        backbone: Maps the feature extractor's output to hidden states.
        layer_weights: Logits of a weighted sum of all hidden states; None to use the last one.
        projector: Maps the pooled vector to the embedding.
        head: Maps the embedding to the outputs.
        feature_extractor: The checkpoint's preprocessing.
    """

    model: Any
    backbone: nn.Module
    layer_weights: Tensor | None
    projector: nn.Module
    head: nn.Module
    feature_extractor: Any

    @property
    def model_type(self) -> str:
        return self.model.config.model_type

    @property
    def output_names(self) -> list[str]:
        """The checkpoint's name for each output, in order."""
        return [str(name) for _, name in sorted(self.model.config.id2label.items())]

    @property
    def is_regression(self) -> bool:
        """Whether the outputs are ratings rather than class logits."""
        names = {normalize_label(name) for name in self.output_names}
        declares_regression = self.model.config.problem_type == "regression"
        return declares_regression or len(self.output_names) == 1 or names <= _EMOTION_DIMENSIONS

    @torch.no_grad()
    def compute_outputs(self, samples: Samples) -> Matrix:
        """Score one clip with transformers alone; return shape (output_count,)."""
        inputs = self.feature_extractor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        outputs = self.model(inputs[self.model.main_input_name])
        if self.model is self.backbone:
            return self.head(outputs.last_hidden_state.mean(dim=1))[0].numpy()
        return outputs.logits[0].numpy()


def load_classifier(directory: Path) -> Classifier:
    """Load the checkpoint in `directory` with transformers' own classes, never with its code.

    Raises:
        ModelError: If the checkpoint is incomplete, or its architecture is unsupported.
    """
    import transformers

    config = checkpoints.read_checkpoint_config(directory)
    if config.get("model_type") not in _MODEL_TYPES:
        raise ModelError(
            f"its model_type is {config.get('model_type')!r}; expected one of "
            f"{', '.join(_MODEL_TYPES)}"
        )
    weights = checkpoints.index_checkpoint_weights(directory)
    if weights.keys() >= _STANDARD_HEAD_WEIGHTS:
        model = _load_model(transformers.AutoModelForAudioClassification, directory)
        backbone = model.encoder if config["model_type"] == "whisper" else model.base_model
        projector, head = model.projector, model.classifier
    elif weights.keys() >= _TANH_HEAD_WEIGHTS and config["model_type"] != "whisper":
        if config.get("pooling_mode", "mean") != "mean":
            raise ModelError(f"its pooling_mode is {config['pooling_mode']!r}; expected 'mean'")
        model = backbone = _load_model(transformers.AutoModel, directory, "classifier")
        projector, head = nn.Identity(), _load_tanh_head(weights, model.config)
    else:
        head_names = [name for name in weights if name.startswith(("classifier.", "head."))]
        found = f"the unknown head {', '.join(head_names)}" if head_names else "no classifier head"
        raise ModelError(
            f"it has {found}; expected the weights {' and '.join(sorted(_STANDARD_HEAD_WEIGHTS))}, "
            f"or {' and '.join(sorted(_TANH_HEAD_WEIGHTS))}"
        )
    if "auto_map" in config:
        logger.warning(
            "The checkpoint names its own code, which is not run; its weights are used in the "
            "standard architecture that they match"
        )
    if model.config.problem_type == "multi_label_classification":
        logger.warning("The checkpoint is multi-label, but Intone's scores are a softmax")
    layer_weights = getattr(model, "layer_weights", None)
    feature_extractor = _load_feature_extractor(directory, config["model_type"])
    return Classifier(model, backbone, layer_weights, projector, head, feature_extractor)


def _load_model(auto_class: Any, directory: Path, *separate_modules: str) -> Any:
    """Load a model whose weights, apart from `separate_modules`, match the checkpoint exactly."""
    try:
        with checkpoints.suppress_transformers_output():
            model, loading_info = auto_class.from_pretrained(
                str(directory),
                dtype=torch.float32,
                trust_remote_code=False,
                output_loading_info=True,
            )
    except Exception as error:  # An invalid config.json can raise any exception type.
        reason = str(error).strip().partition("\n")[0]
        raise ModelError(f"transformers cannot load it: {reason}") from error
    # transformers initializes missing weights randomly, and drops unexpected ones.
    ignored_names = {*PRETRAINING_ONLY_WEIGHTS, *_UNUSED_MODULES}
    for kind in ("missing", "unexpected"):
        names = [
            name
            for name in loading_info[f"{kind}_keys"]
            if ignored_names.isdisjoint(name.split(".")) and not name.startswith(separate_modules)
        ]
        if names:
            raise ModelError(
                f"it does not match {type(model).__name__}: {len(names)} weights are {kind}, "
                f"such as {min(names)}"
            )
    return model.eval().requires_grad_(False)


def _load_tanh_head(weights: Mapping[str, Callable[[], Tensor]], config: Any) -> nn.Module:
    head = nn.Sequential(
        OrderedDict(
            dense=nn.Linear(config.hidden_size, config.hidden_size),
            activation=nn.Tanh(),
            out_proj=nn.Linear(config.hidden_size, config.num_labels),
        )
    )
    state = {
        name.removeprefix("classifier."): read_weight()
        for name, read_weight in weights.items()
        if name.startswith("classifier")
    }
    try:
        head.load_state_dict(state)
    except RuntimeError as error:
        reason = " ".join(str(error).split())
        raise ModelError(f"its head does not match config.json: {reason}") from error
    return head.eval().requires_grad_(False)


def _load_feature_extractor(directory: Path, model_type: str) -> Any:
    import transformers

    expected_name = f"{'Whisper' if model_type == 'whisper' else 'Wav2Vec2'}FeatureExtractor"
    try:
        extractor = transformers.AutoFeatureExtractor.from_pretrained(
            str(directory), trust_remote_code=False
        )
    except (OSError, ValueError, TypeError) as error:
        raise ModelError(
            "it has no usable preprocessor_config.json; add the one that it was trained with, "
            f"using {expected_name}.save_pretrained"
        ) from error
    if type(extractor).__name__ != expected_name:
        raise ModelError(f"it uses {type(extractor).__name__}; expected {expected_name}")
    if extractor.sampling_rate != SAMPLE_RATE:
        raise ModelError(f"its sampling_rate is {extractor.sampling_rate}; expected {SAMPLE_RATE}")
    return extractor
