"""`intone convert`: turn a transformers audio classifier into a model directory."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from intone.errors import ModelError, UsageError
from intone.labels import normalize_label, standardize_label
from intone.models import ModelConfig, StagedModel
from intone.models.card import CARD_FILE
from intone.models.hub import HubReference, has_hub_scheme
from intone.models.provenance import write_training_hashes
from intone.models.store import ENCODER_FILE
from intone.nn.conversion.agreement import Agreement
from intone.utils.validation import require_extra
from intone.vad.segmenter import MAX_MARGIN_SECONDS

if TYPE_CHECKING:
    from intone.nn.conversion.classifier import Classifier

logger = logging.getLogger(__name__)

_REPOSITORY_PATTERN = re.compile(r"\w[\w.-]*/\w[\w.-]*(@\S+)?")
_PLACEHOLDER_LABEL_PATTERN = re.compile(r"label_\d+")


@dataclass(frozen=True)
class Conversion:
    """The outcome of converting a checkpoint.

    Attributes:
        names: The model's class or rating name for each output of the checkpoint.
        license: The identifier in the checkpoint's model card, or None if it states none.
        precision: "int8" or "float32".
        agreement: The model's agreement with transformers: `clips`, `same_label` (a fraction),
            `max_difference` (in a score or rating) and `relative_error`.
    """

    names: dict[str, str]
    license: str | None
    precision: str
    agreement: Agreement

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form that `intone convert --format json` prints."""
        return asdict(self)

    def format_lines(self) -> list[str]:
        """Return the lines that `intone convert` prints."""
        names = [new if old == new else f"{new} ({old})" for old, new in self.names.items()]
        return [
            f"Outputs: {', '.join(names)}",
            f"License: {self.license or 'not stated'}",
            f"Weights: {self.precision}",
            f"Agreement with transformers: {self.agreement.to_text()}",
        ]


def convert_checkpoint(
    checkpoint: str | os.PathLike[str],
    output_directory: Path,
    *,
    label_map: Mapping[str, str],
    audio_paths: Sequence[str | os.PathLike[str]],
    quantize: bool,
    overwrite: bool,
) -> Conversion:
    """Convert a checkpoint. The arguments and exceptions are those of `intone.convert`."""
    staged_model = StagedModel(output_directory, overwrite=overwrite)
    reference = _parse_hub_reference(checkpoint)
    with require_extra("train"):
        from intone.jobs.conversion_audio import load_conversion_clips

        clips = load_conversion_clips(audio_paths)  # fails before the slow imports

        from intone.nn.checkpoints import download_checkpoint
        from intone.nn.conversion.classifier import load_classifier
        from intone.nn.conversion.converter import convert_classifier

    directory = download_checkpoint(reference) if reference else Path(checkpoint)
    try:
        classifier = load_classifier(directory)
        config = _build_config(classifier, directory, label_map)
        with staged_model.stage_files():
            staging_directory = staged_model.staging_directory
            precision, agreement = convert_classifier(
                classifier, config, staging_directory, clips, quantize=quantize
            )
            source = config.source | {"precision": precision, "agreement": asdict(agreement)}
            replace(config, source=source).write(staging_directory)
            write_training_hashes([], staging_directory)
    except ModelError as error:
        raise ModelError(f"cannot convert {os.fspath(checkpoint)}: {error}") from error
    names = dict(zip(classifier.output_names, config.labels or config.ratings, strict=True))
    return Conversion(names, config.source["license"], precision, agreement)


def _parse_hub_reference(checkpoint: str | os.PathLike[str]) -> HubReference | None:
    """Return the repository that `checkpoint` names, or None if it is a local directory."""
    if Path(checkpoint).is_dir():
        return None
    is_repository_id = isinstance(checkpoint, str) and _REPOSITORY_PATTERN.fullmatch(checkpoint)
    if has_hub_scheme(checkpoint) or is_repository_id:
        return HubReference.parse(os.fspath(checkpoint))
    raise ModelError(
        f"no checkpoint {os.fspath(checkpoint)!r}: expected a directory that contains "
        "config.json, or hf://OWNER/NAME[@REVISION]"
    )


def _build_config(
    classifier: Classifier, directory: Path, label_map: Mapping[str, str]
) -> ModelConfig:
    from intone.nn.conversion.graphs import get_window_seconds

    names = _map_output_names(classifier.output_names, label_map)
    reference = HubReference.from_snapshot_directory(directory.absolute())
    # A model may be shared, so it must not reveal directory names.
    checkpoint_name = reference.repository if reference else directory.resolve().name
    license_id = _read_license_id(directory / CARD_FILE)
    config = ModelConfig(
        scorer="onnx",
        features="raw-waveform",
        labels=[] if classifier.is_regression else names,
        ratings=names if classifier.is_regression else [],
        window_seconds=get_window_seconds(classifier),
        encoder_file=ENCODER_FILE,
        # Checkpoints are trained on clips that start and end with silence.
        margin_seconds=MAX_MARGIN_SECONDS,
        description=f"Converted from the {classifier.model_type} checkpoint {checkpoint_name}.",
        source={
            "checkpoint": checkpoint_name,
            "revision": reference and reference.revision,
            "license": license_id,
            "model_type": classifier.model_type,
            "labels": classifier.output_names,
        },
    )
    if license_id is None:
        return replace(config, terms=f"Unknown: {checkpoint_name} states no license.")
    if license_id == "other":
        return replace(config, terms=f"The terms in the model card of {checkpoint_name} apply.")
    restriction = "Non-commercial use only. " if config.non_commercial else ""
    return replace(config, terms=f"{restriction}{checkpoint_name} has the license {license_id}.")


def _map_output_names(checkpoint_names: Sequence[str], label_map: Mapping[str, str]) -> list[str]:
    """Apply `label_map`; give the other outputs their standard names, where those are unique."""
    old_names = [normalize_label(name) for name in checkpoint_names]
    renames = {normalize_label(old): normalize_label(new) for old, new in label_map.items()}
    standard_names = [standardize_label(name) for name in old_names]
    if unknown_names := renames.keys() - {*old_names, *standard_names}:
        raise UsageError(
            f"label_map names {min(unknown_names)!r}, but the checkpoint's outputs are "
            f"{', '.join(checkpoint_names)}"
        )
    names = []
    for old_name, standard_name in zip(old_names, standard_names, strict=True):
        default_name = standard_name if standard_names.count(standard_name) == 1 else old_name
        names.append(renames.get(old_name, renames.get(default_name, default_name)))
    if "" in names or len(set(names)) < len(names):
        raise UsageError(
            f"the outputs need distinct, non-empty names, got {names}; "
            "label_map cannot merge or drop a checkpoint's classes"
        )
    if any(_PLACEHOLDER_LABEL_PATTERN.fullmatch(name) for name in names):
        logger.warning("The checkpoint does not name its outputs; use --label-map LABEL_0=NAME,...")
    return names


def _read_license_id(card_path: Path) -> str | None:
    from huggingface_hub import metadata_load
    from yaml import YAMLError

    try:
        license_id = (metadata_load(card_path) or {}).get("license")
    except OSError, ValueError, YAMLError:
        return None
    if isinstance(license_id, list):
        license_id = license_id[0] if len(license_id) == 1 else "other"
    return str(license_id).lower() if license_id else None
