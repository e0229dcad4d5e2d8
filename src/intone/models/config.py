"""The schema of model.json, which describes everything about a model except its weights."""

import hashlib
import json
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from intone.errors import ModelError
from intone.features import FEATURE_SETS
from intone.utils.filesystem import compute_file_digest, write_text

# Earlier versions lack some keys; the field defaults give their original behavior.
FORMAT_VERSION = 5
CONFIG_FILE = "model.json"
NETWORK_FILE = "network.onnx"
BASELINE_FILE = "baseline.npz"
ADAPTER_FILE = "readout.npz"
# The weights of an encoder that exceeds the size limit of an ONNX file.
ENCODER_DATA_FILE = "encoder.onnx.data"
MAX_ONNX_WEIGHT_BYTES = 2 * 10**9  # a protobuf message is limited to 2 GiB

# Maps each model.json key, in file order, to its ModelConfig field. The keys are in users' files:
# a field may be renamed, a key may not.
_FIELDS_BY_KEY = {
    "scorer": "scorer",
    "features": "features",
    "labels": "labels",
    "window_seconds": "window_seconds",
    "ratings": "ratings",
    "second_task": "second_task",
    "temperature": "temperature",
    "half_confidence_seconds": "half_confidence_seconds",
    "prior_logits": "prior_logits",
    "rating_range": "rating_range",
    "encoder_file": "encoder_file",
    "stem_file": "stem_file",
    "readouts": "adapter_count",
    "margin_seconds": "margin_seconds",
    "neutral_logits": "neutral_logits",
    "description": "description",
    "terms": "terms",
    "training_data": "training_data",
    "scores": "scores",
    "recipe": "recipe",
    "seed": "seed",
    "digests": "digests",
    "max_baseline_shift": "max_baseline_shift",
    "baseline_logits": "baseline_logits",
    "source": "source",
}
# The scores do not depend on these keys, or depend only on the content of the files they name.
_KEYS_OUTSIDE_DIGEST = {
    "description",
    "terms",
    "training_data",
    "scores",
    "recipe",
    "seed",
    "source",
    "encoder_file",
    "stem_file",
    "digests",
}


@dataclass(frozen=True)
class ModelConfig:
    """The contents of model.json.

    Attributes:
        scorer: "onnx", "gmm", "ivector-cosine" or "ivector-plda".
        features: Name of the input feature set; a key of FEATURE_SETS.
        labels: Class names, in the order of the logits.
        window_seconds: Maximum input duration; longer audio is scored in windows.
        ratings: Names of the regression outputs.
        second_task: Column name and classes of the auxiliary classification task, if any.
        temperature: Divisor of the logits.
        half_confidence_seconds: Speech duration at which the temperature doubles; 0 if the
            temperature does not depend on duration.
        prior_logits: Class-prior component of the logits; empty for a uniform prior.
        rating_range: Minimum and maximum rating; empty if unbounded.
        encoder_file: Path of a shared encoder that computes the input of network.onnx, if any.
        stem_file: Path of the encoder's first blocks, if they are a separate file.
        adapter_count: Number of linear adapters; one for each time the model was adapted.
        margin_seconds: Non-speech context that is included on both sides of a segment.
        neutral_logits: Expected zero-mean logits of neutral speech. A speaker profile shifts
            the speaker's logits toward them.
        max_baseline_shift: Largest change that a speaker's running baseline makes to a logit, in
            units of `temperature`; 0 disables the baseline.
        baseline_logits: Zero-mean logits toward which the baseline shifts a speaker's median;
            `neutral_logits` if empty.
        description: One-line summary for model cards and reports.
        terms: License terms.
        training_data: One record per training corpus.
        scores: Evaluation summaries, each with its protocol.
        recipe: The training recipe.
        seed: The training seed.
        digests: SHA-256 digest of every file that prediction loads, by relative path.
        source: For a converted model and its adaptations, the transformers checkpoint, whose
            training data is unknown: "checkpoint", "revision", "license", "model_type", its own
            "labels", and the "precision" and "agreement" of the conversion. Otherwise empty.
    """

    scorer: str
    features: str
    labels: list[str]
    window_seconds: float
    ratings: list[str] = field(default_factory=list)
    second_task: dict[str, list[str]] = field(default_factory=dict)
    temperature: float = 1.0
    half_confidence_seconds: float = 0.0
    prior_logits: list[float] = field(default_factory=list)
    rating_range: list[float] = field(default_factory=list)
    encoder_file: str = ""
    stem_file: str = ""
    adapter_count: int = 0
    margin_seconds: float = 0.0
    neutral_logits: list[float] = field(default_factory=list)
    max_baseline_shift: float = 0.0
    baseline_logits: list[float] = field(default_factory=list)
    description: str = ""
    terms: str = ""
    training_data: list[dict[str, Any]] = field(default_factory=list)
    scores: list[dict[str, Any]] = field(default_factory=list)
    recipe: dict[str, Any] = field(default_factory=dict)
    seed: int | None = None
    digests: dict[str, str] = field(default_factory=dict)
    source: dict[str, Any] = field(default_factory=dict)

    @property
    def non_commercial(self) -> bool:
        """Whether the license of a training corpus or source checkpoint forbids commercial use."""
        if "nc" in str(self.source.get("license")).split("-"):
            return True
        return any(source.get("commercial_use") is False for source in self.training_data)

    def to_dict(self) -> dict[str, Any]:
        """Return a copy of the configuration under its model.json keys."""
        values = {key: deepcopy(getattr(self, name)) for key, name in _FIELDS_BY_KEY.items()}
        return {"format_version": FORMAT_VERSION, **values}

    def write(self, directory: Path) -> None:
        """Write model.json in `directory`, with the digests of the weight files now there."""
        values = self.to_dict() | {"digests": self._compute_file_digests(directory)}
        text = json.dumps(values, indent=2, ensure_ascii=False, allow_nan=False)
        write_text(directory / CONFIG_FILE, text + "\n")

    @classmethod
    def read(cls, directory: Path) -> ModelConfig:
        """Read and validate model.json in `directory`.

        Raises:
            ModelError: If the file is missing, is invalid or has an unsupported format version.
        """
        path = directory / CONFIG_FILE
        try:
            values = dict(json.loads(path.read_bytes()))
            version = values.pop("format_version")
            if version not in range(1, FORMAT_VERSION + 1):
                raise ModelError(
                    f"{path} has format version {version}, but this release supports versions 1 "
                    f"to {FORMAT_VERSION}; upgrade Intone"
                )
            config = cls(**{_FIELDS_BY_KEY[key]: value for key, value in values.items()})
            config._validate_fields()
        except (OSError, ValueError, TypeError, KeyError) as error:
            reason = f"missing or unknown key {error}" if isinstance(error, KeyError) else error
            raise ModelError(f"{path} is not a valid model configuration: {reason}") from error
        return config

    def verify_digests(self, directory: Path) -> None:
        """Verify the weight files, since corrupt weights would silently change the scores.

        Raises:
            ModelError: If a file in `digests` is missing from `directory` or has another digest.
        """
        for name, expected_digest in self.digests.items():
            path = directory / name
            if not path.is_file() or compute_file_digest(path) != expected_digest:
                raise ModelError(
                    f"{path} is missing or does not match its SHA-256 digest in {CONFIG_FILE}; "
                    "copy the model again"
                )

    def compute_digest(self, directory: Path) -> str:
        """Return a SHA-256 digest of the weights and of every setting that affects the scores.

        Empty values are omitted, so a format version that adds a key changes no digest. The weight
        files in `directory` are read only if model.json lacks their digests.
        """
        settings = {
            key: value
            for key, name in _FIELDS_BY_KEY.items()
            if key not in _KEYS_OUTSIDE_DIGEST and (value := getattr(self, name))
        }
        file_digests = self.digests or self._compute_file_digests(directory)
        text = json.dumps([settings, sorted(file_digests.values())])
        return hashlib.sha256(text.encode()).hexdigest()

    def list_weight_files(self, directory: Path) -> list[str]:
        """Return the relative paths of the files in `directory` that prediction loads."""
        names = (NETWORK_FILE, BASELINE_FILE, ADAPTER_FILE, self.stem_file, self.encoder_file)
        return [name for name in (*names, ENCODER_DATA_FILE) if (directory / name).is_file()]

    def _compute_file_digests(self, directory: Path) -> dict[str, str]:
        names = self.list_weight_files(directory)
        return {name: compute_file_digest(directory / name) for name in names}

    def _validate_fields(self) -> None:
        if self.features not in FEATURE_SETS:
            raise ValueError(f"unknown features {self.features!r}")
        # The comparisons are negated so that NaN fails them.
        for name in ("temperature", "window_seconds"):
            if not getattr(self, name) > 0:
                raise ValueError(f"{name} must be positive, got {getattr(self, name)}")
        for name in ("margin_seconds", "half_confidence_seconds", "max_baseline_shift"):
            if not getattr(self, name) >= 0:
                raise ValueError(f"{name} must be non-negative, got {getattr(self, name)}")
        if len(self.rating_range) not in (0, 2):
            raise ValueError(f"rating_range must have 0 or 2 values, got {self.rating_range}")
        for name in ("neutral_logits", "prior_logits", "baseline_logits"):
            value_count = len(getattr(self, name))
            if value_count not in (0, len(self.labels)):
                raise ValueError(f"{name} has {value_count} values for {len(self.labels)} labels")
