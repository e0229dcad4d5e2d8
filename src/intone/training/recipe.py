"""The recipe schema. docs/recipes.md documents each setting.

Run fingerprints hash only the settings that differ from the defaults here, so a default must never
change. To rename a field, keep its recipe key as a pydantic alias.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, TypeAdapter

from intone.augmentation.augmenter import AugmentationSettings
from intone.errors import RecipeError
from intone.utils.setting_types import (
    NonNegativeFloat,
    NonNegativeInt,
    Nullable,
    PathString,
    PositiveFloat,
    PositiveInt,
    SettingsSection,
    TupleOf,
    UnitFloat,
)
from intone.vad.segmenter import MAX_MARGIN_SECONDS

DropoutProbability = Annotated[float, Field(ge=0, lt=1)]

_HUB_NAME_PATTERN = re.compile(r"[\w-][\w.-]*/[\w.-]+")
_COLUMN_LIST_ADAPTER: TypeAdapter[tuple[str, ...]] = TypeAdapter(TupleOf[str])


def _join_column_names(value: Any) -> Any:
    """Convert a list of column names to the comma-separated string that fingerprints hash."""
    if isinstance(value, list | tuple) and all(isinstance(name, str) for name in value):
        return ",".join(value)
    return value


@dataclass(frozen=True)
class EncoderSettings(SettingsSection):
    """The [encoder] section: the network that maps features to hidden states."""

    kind: Literal["pretrained", "vgg", "transformer"] = "pretrained"
    name: PathString = "openai/whisper-small"
    blocks: TupleOf[PositiveInt] = (5, 6, 7, 8)
    tuned_in: PathString = ""
    frozen: bool = False
    projection: NonNegativeInt = 0
    channels: PositiveInt = 128
    layers: PositiveInt = 6
    position_embedding: bool = True
    tuned_share: UnitFloat = 1.0
    prosody: bool = False
    padding_keys: bool = False
    speaker_conditioning: bool = False
    attention_dropout: DropoutProbability = 0.0
    attention_output_dropout: DropoutProbability = 0.1
    strides: TupleOf[PositiveInt] = ()


@dataclass(frozen=True)
class PoolingSettings(SettingsSection):
    """The [pooling] section: how hidden states are pooled over time."""

    kind: Literal["mean", "statistics", "self-attention", "multi-head", "double-multi-head"] = (
        "multi-head"
    )
    heads: PositiveInt = 8
    scaled: bool = False
    head_drop: Nullable[UnitFloat] = None
    attention_dropout: DropoutProbability = 0.0


@dataclass(frozen=True)
class ClassifierSettings(SettingsSection):
    """The [classifier] section: embedding layers, loss and linear probe."""

    layers: TupleOf[PositiveInt] = ()
    dropout: UnitFloat = 0.0
    loss: Literal["softmax", "margin"] = "softmax"
    scale: PositiveFloat = 30.0
    margin: NonNegativeFloat = 0.4
    label_smoothing: UnitFloat = 0.0
    probe: bool = False
    probe_strength: Nullable[PositiveFloat] = None


@dataclass(frozen=True)
class TaskSettings(SettingsSection):
    """The [tasks] section: which targets are learned."""

    soft_labels: bool = False
    ratings: bool = True
    second: Annotated[str, BeforeValidator(_join_column_names)] = ""
    second_weights: TupleOf[NonNegativeFloat] = ()
    main_weight: UnitFloat = 0.5
    teacher_output_weight: UnitFloat = 1.0

    @property
    def auxiliary_columns(self) -> tuple[str, ...]:
        """The column names in `second`."""
        return _COLUMN_LIST_ADAPTER.validate_python(self.second)


@dataclass(frozen=True)
class TrainingSettings(SettingsSection):
    """The [training] section: optimizer, schedule, batching and early stopping."""

    optimiser: Literal["adam", "adamw"] = "adamw"
    rate: PositiveFloat = 1e-3
    encoder_rate: Nullable[PositiveFloat] = None
    weight_decay: NonNegativeFloat = 0.0
    schedule: Literal["constant", "cosine", "plateau"] = "cosine"
    warmup_steps: NonNegativeInt = 0
    max_gradient_norm: NonNegativeFloat = 0.0
    batch_size: Annotated[int, Field(ge=2)] = 32
    crop_seconds: TupleOf[PositiveFloat] = ()
    repeat_short: bool = False
    step_stride: PositiveInt = 1
    standardise: bool = False
    balance: Literal["none", "classes", "classes-and-corpora", "corpora"] = "classes"
    min_epoch_steps: PositiveInt = 1
    max_epochs: PositiveInt = 10
    max_steps: Nullable[PositiveInt] = None
    patience: Nullable[PositiveInt] = None
    keep: Literal["last", "accuracy", "ua"] = "last"
    reference_dropout: DropoutProbability = 0.2
    batch_reuse: PositiveInt = 4


@dataclass(frozen=True)
class UnlabeledSpeechSettings(SettingsSection):
    """The [ordinary] section: unlabeled speech that is pseudo-labeled as one class."""

    speech: TupleOf[PathString] = ()
    weight: PositiveFloat = 0.05
    label: str = "neutral"
    max_clips: PositiveInt = 1000
    covariance_weight: Nullable[PositiveFloat] = None
    offset_scale: NonNegativeFloat = 0.0


@dataclass(frozen=True)
class BaselineSettings(SettingsSection):
    """The [baseline] section: GMM and i-vector hyperparameters."""

    components: PositiveInt = 128
    rank: PositiveInt = 100
    iterations: PositiveInt = 10
    max_frames: PositiveInt = 200_000


@dataclass(frozen=True)
class Recipe(SettingsSection):
    """The complete configuration of a model and its training.

    Raises:
        RecipeError: If two settings are incompatible.
    """

    name: str = ""
    description: str = ""
    system: Literal["network", "gmm", "ivector-cosine", "ivector-plda"] = "network"
    window_seconds: Annotated[float, Field(ge=1, le=30)] = 10.0
    margin_seconds: Annotated[float, Field(ge=0, le=MAX_MARGIN_SECONDS)] = 0.0
    quantise: bool = False
    teacher: PathString = ""
    encoder: EncoderSettings = field(default_factory=EncoderSettings)
    pooling: PoolingSettings = field(default_factory=PoolingSettings)
    classifier: ClassifierSettings = field(default_factory=ClassifierSettings)
    tasks: TaskSettings = field(default_factory=TaskSettings)
    training: TrainingSettings = field(default_factory=TrainingSettings)
    augmentation: AugmentationSettings = field(default_factory=AugmentationSettings)
    baseline: BaselineSettings = field(default_factory=BaselineSettings)
    ordinary: UnlabeledSpeechSettings = field(default_factory=UnlabeledSpeechSettings)

    def __post_init__(self) -> None:
        self._validate_encoder_settings()
        self._validate_attention_dropout()
        self._validate_task_settings()
        self._validate_training_settings()
        self._validate_distillation_settings()

    @classmethod
    def from_dict(cls, table: Mapping[str, Any]) -> Recipe:
        """Validate a nested table of settings, converting strings to each setting's type.

        Raises:
            pydantic.ValidationError: If a key is unknown or a value is invalid.
            RecipeError: If two settings are incompatible.
        """
        return _RECIPE_ADAPTER.validate_python(table)

    def to_dict(self) -> dict[str, Any]:
        """Return every setting as a nested table, with the keys that recipe files use."""
        return _RECIPE_ADAPTER.dump_python(self, by_alias=True)

    def _validate_encoder_settings(self) -> None:
        encoder = self.encoder
        blocks = list(encoder.blocks)
        if not blocks or blocks != sorted(set(blocks)):
            raise RecipeError(
                "encoder.blocks must be a strictly increasing list of 1-based indices, "
                f"not {blocks}"
            )
        if self.ordinary.offset_scale and not encoder.frozen:
            raise RecipeError("ordinary.offset_scale needs encoder.frozen=true")
        if encoder.speaker_conditioning and (
            encoder.kind == "pretrained" or self.system != "network"
        ):
            raise RecipeError(
                "encoder.speaker_conditioning needs a network whose encoder.kind is 'vgg' or "
                "'transformer', as in the recipes aromi and nediyanchath"
            )
        if encoder.strides and (encoder.frozen or encoder.prosody):
            raise RecipeError("encoder.strides cannot be combined with encoder.frozen or prosody")
        if encoder.kind == "pretrained":
            if self.training.standardise:
                raise RecipeError("training.standardise must be false for a pretrained encoder")
            return
        pretrained_only_settings = {
            "encoder.frozen": encoder.frozen,
            "encoder.tuned_in": encoder.tuned_in,
            "encoder.strides": encoder.strides,
            "classifier.probe": self.classifier.probe,
        }
        for key, value in pretrained_only_settings.items():
            if value:
                raise RecipeError(
                    f"{key} needs a pretrained encoder, but encoder.kind is {encoder.kind!r}"
                )

    def _validate_attention_dropout(self) -> None:
        encoder = self.encoder
        for name in ("attention_dropout", "attention_output_dropout"):
            is_default = getattr(encoder, name) == getattr(EncoderSettings, name)
            if encoder.kind != "transformer" and not is_default:
                raise RecipeError(
                    f"encoder.{name} needs encoder.kind='transformer', not {encoder.kind!r}; "
                    "for attention pooling, set pooling.attention_dropout"
                )
        if self.pooling.attention_dropout and self.pooling.kind in ("mean", "statistics"):
            raise RecipeError(
                "pooling.attention_dropout needs attention pooling, but pooling.kind is "
                f"{self.pooling.kind!r}"
            )

    def _validate_task_settings(self) -> None:
        columns = self.tasks.auxiliary_columns
        weights = self.tasks.second_weights
        if columns and weights and len(weights) != len(columns):
            raise RecipeError(
                f"tasks.second_weights must have one value for each column of tasks.second "
                f"({', '.join(columns)}), but has {len(weights)}"
            )
        if weights and not columns:
            raise RecipeError("tasks.second_weights needs at least one column in tasks.second")

    def _validate_training_settings(self) -> None:
        training = self.training
        if any(seconds > self.window_seconds for seconds in training.crop_seconds):
            raise RecipeError(
                f"training.crop_seconds ({max(training.crop_seconds):g}) must not exceed "
                f"window_seconds ({self.window_seconds:g})"
            )
        if training.schedule == "plateau" and training.keep == "last":
            raise RecipeError(
                "training.schedule='plateau' needs training.keep to be 'accuracy' or 'ua', "
                "not 'last'"
            )
        if not self.augmentation.noise_snr_db:
            raise RecipeError("augmentation.noise_snr_db must have at least one value")
        if self.system != "network" and (self.tasks.second or self.ordinary.speech):
            raise RecipeError(
                f"system {self.system!r} supports neither tasks.second nor ordinary.speech"
            )

    def _validate_distillation_settings(self) -> None:
        if not self.teacher:
            return
        if self.system != "network" or not self.training.max_steps:
            raise RecipeError(
                "teacher needs system='network' and training.max_steps, as in the recipe distill"
            )
        unsupported_settings = {
            "encoder.frozen": self.encoder.frozen,
            "encoder.speaker_conditioning": self.encoder.speaker_conditioning,
            "classifier.probe": self.classifier.probe,
            "tasks.second": self.tasks.second,
            "ordinary.speech": self.ordinary.speech,
        }
        for key, value in unsupported_settings.items():
            if value:
                raise RecipeError(f"teacher cannot be combined with {key}; use the recipe distill")


_RECIPE_ADAPTER = TypeAdapter(Recipe)


def flatten_settings(table: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten a nested recipe table to dotted keys such as "training.rate"; lists become tuples."""
    settings = {}
    for name, entry in table.items():
        if isinstance(entry, dict):
            settings.update({f"{name}.{key}": value for key, value in entry.items()})
        else:
            settings[name] = entry
    return {
        key: tuple(value) if isinstance(value, list) else value for key, value in settings.items()
    }


def redact_recipe_paths(recipe: Recipe) -> Recipe:
    """Return `recipe` with each local path reduced to its last component.

    A saved model stores its recipe and may be shared, so it must not reveal directory names.
    """
    encoder = recipe.encoder
    is_hub_name = _HUB_NAME_PATTERN.fullmatch(encoder.name)
    encoder_name = encoder.name if is_hub_name else Path(encoder.name).name
    noise_directory_name = Path(recipe.augmentation.noise_folder).name
    speech_names = tuple(Path(path).name for path in recipe.ordinary.speech)
    return replace(
        recipe,
        teacher=Path(recipe.teacher).name,
        encoder=replace(encoder, name=encoder_name, tuned_in=Path(encoder.tuned_in).name),
        augmentation=replace(recipe.augmentation, noise_folder=noise_directory_name),
        ordinary=replace(recipe.ordinary, speech=speech_names),
    )


DEFAULT_SETTINGS = flatten_settings(Recipe().to_dict())
