"""Locating model directories, and publishing a new model without corrupting an existing one."""

import logging
import os
import shlex
import shutil
from collections.abc import Generator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from intone.errors import ModelError, UsageError
from intone.models.card import write_model_card
from intone.models.config import (
    ADAPTER_FILE,
    BASELINE_FILE,
    CONFIG_FILE,
    ENCODER_DATA_FILE,
    NETWORK_FILE,
    ModelConfig,
)
from intone.models.hub import HUB_SCHEME, HubReference, download_snapshot, has_hub_scheme
from intone.utils.filesystem import replace_file
from intone.utils.overwrite import (
    is_nonempty_file,
    is_unmodified_output,
    lock_directory,
    mark_output,
)

logger = logging.getLogger(__name__)

BUNDLED_DIRECTORY = Path(__file__).parents[1] / "bundled"
BUNDLED_MODELS = ("default", "commercial", "fast")  # subdirectories of BUNDLED_DIRECTORY

WEIGHTS_FILE = "weights.safetensors"
TRAINED_ON_FILE = "trained-on.npy"
PREDICTIONS_FILE = "predictions.csv"
REPORT_FILE = "report.html"
TABLES_FILE = "tables.tex"
# A converted model's encoder, or an adapted model's copies of its parent's encoder files.
STEM_FILE = "stem.onnx"
ENCODER_FILE = "encoder.onnx"
EXPORTED_FILES = (
    TABLES_FILE,
    *(
        f"figures/{figure}.{extension}"
        for figure in ("confusion", "reliability", "ratings")
        for extension in ("svg", "pdf")
    ),
)
CHECKPOINT_CONFIG_FILE = "config.json"  # marks a transformers checkpoint
_WEIGHT_FILES = (
    NETWORK_FILE,
    BASELINE_FILE,
    ADAPTER_FILE,
    STEM_FILE,
    ENCODER_FILE,
    ENCODER_DATA_FILE,
)
# A user's own files can have these names, and no model needs them to load.
_REPORT_FILES = (PREDICTIONS_FILE, REPORT_FILE, *EXPORTED_FILES)
# CONFIG_FILE must come first: StagedModel publishes these in reverse order.
MODEL_FILES = (CONFIG_FILE, *_WEIGHT_FILES, WEIGHTS_FILE, TRAINED_ON_FILE, *_REPORT_FILES)
_WORK_DIRECTORY_NAME = ".training"


def find_model(model: str | os.PathLike[str], extra_files: Sequence[str] = ()) -> Path:
    """Return the directory of a model. Only an hf:// location contacts the Hugging Face hub.

    Args:
        model: A bundled model's name, a path, or hf://OWNER/NAME[@REVISION]. "./default" is a
            path, "default" is not.
        extra_files: Files to download from the hub in addition to those that prediction loads.

    Raises:
        ModelError: If there is no such model, or its training has not finished.
    """
    if isinstance(model, str) and model in BUNDLED_MODELS:
        return BUNDLED_DIRECTORY / model
    if has_hub_scheme(model):
        return _download_model(HubReference.parse(os.fspath(model)), extra_files)
    directory = Path(model)
    if (directory / CONFIG_FILE).is_file():
        return directory
    if (directory / _WORK_DIRECTORY_NAME).is_dir():
        raise ModelError(
            f"training in {directory} has not finished; run the same command to resume"
        )
    _reject_checkpoint(directory, os.fspath(model))
    raise ModelError(
        f"no model {os.fspath(model)!r}: expected {', '.join(BUNDLED_MODELS)}, "
        f"a directory that contains {CONFIG_FILE}, or {HUB_SCHEME}OWNER/NAME"
    )


def _download_model(reference: HubReference, extra_files: Sequence[str]) -> Path:
    file_names = [CONFIG_FILE, CHECKPOINT_CONFIG_FILE, *_WEIGHT_FILES, *extra_files]
    directory = download_snapshot(reference, [*file_names, TRAINED_ON_FILE])
    if not (directory / CONFIG_FILE).is_file():
        _reject_checkpoint(directory, str(reference))
        raise ModelError(f"{reference} is not an Intone model: it has no {CONFIG_FILE}")
    config = ModelConfig.read(directory)
    # This also stops a downloaded model.json from naming a file outside its directory.
    for name in (config.stem_file, config.encoder_file, *config.digests):
        if name and name not in _WEIGHT_FILES:
            raise ModelError(f"{reference} is not self-contained: {CONFIG_FILE} names {name!r}")
    return directory


def _reject_checkpoint(directory: Path, location: str) -> None:
    if (directory / CHECKPOINT_CONFIG_FILE).is_file():
        raise ModelError(
            f"{location} is a transformers checkpoint, not an Intone model; first run: "
            f"intone convert {shlex.quote(location)} --out DIR"
        )


def get_model_name(directory: Path) -> str:
    """Return hf://OWNER/NAME for a downloaded model, and otherwise the base name of `directory`."""
    reference = HubReference.from_snapshot_directory(directory)
    return str(replace(reference, revision=None)) if reference else directory.resolve().name


def get_model_location(directory: Path) -> str:
    """Return the argument with which `find_model` finds the same model in another process."""
    if directory.parent == BUNDLED_DIRECTORY:
        return directory.name
    return str(HubReference.from_snapshot_directory(directory) or directory.absolute())


def compute_model_digest(directory: Path) -> str:
    """Return a SHA-256 digest that changes with anything that the model's scores depend on."""
    return ModelConfig.read(directory).compute_digest(directory)


def copy_weight_files(
    config: ModelConfig, source_directory: Path, target_directory: Path
) -> ModelConfig:
    """Copy a model's weight files, including any shared encoder, into `target_directory`.

    Returns:
        `config`, with the paths of the copies.
    """
    renames = {config.stem_file: STEM_FILE, config.encoder_file: ENCODER_FILE}
    for name in config.list_weight_files(source_directory):
        shutil.copyfile(source_directory / name, target_directory / renames.get(name, name))
    return replace(
        config,
        stem_file=config.stem_file and STEM_FILE,
        encoder_file=config.encoder_file and ENCODER_FILE,
    )


def list_model_files(directory: Path) -> list[Path]:
    """Return every path that a model in `directory` may use, whether or not it exists."""
    return [directory / name for name in MODEL_FILES]


class StagedModel:
    """A model under construction, kept in a hidden subdirectory until it is published.

    Args:
        directory: The final model directory.
        overwrite: Whether to replace a model that is already in `directory`.

    Attributes:
        work_directory: Holds intermediate state, such as checkpoints, until publication.
        staging_directory: Receives the new model's files inside `stage_files`.

    Raises:
        UsageError: If `directory` is a file, or contains model files and `overwrite` is false.
    """

    def __init__(self, directory: Path, *, overwrite: bool) -> None:
        if directory.exists() and not directory.is_dir():
            raise UsageError(f"the model output {directory} is a file; expected a directory")
        self.directory = directory
        self.work_directory = directory / _WORK_DIRECTORY_NAME
        self.staging_directory = self.work_directory / "model"
        self._publishing_marker = self.work_directory / "publishing"
        self._overwrite = overwrite
        self._is_new_directory = not directory.exists()
        self._check_overwrite()

    @contextmanager
    def stage_files(self) -> Generator[None]:
        """Lock and empty `staging_directory`; publish it and a card if the block does not raise."""
        with lock_directory(self.work_directory):
            self._check_overwrite()  # another process may have published since __init__
            shutil.rmtree(self.staging_directory, ignore_errors=True)
            self.staging_directory.mkdir()
            try:
                yield
            except BaseException:
                self._discard_files()
                raise
            self._publish_files()
            # Windows cannot delete the open lock file.
            shutil.rmtree(self.work_directory, ignore_errors=True)
            # The model is complete without its card.
            with suppress(ModelError):
                write_model_card(self.directory)

    def _discard_files(self) -> None:
        """Delete the staged files, and the work directory unless it has state to resume from."""
        shutil.rmtree(self.staging_directory, ignore_errors=True)
        if all(path.name.startswith(".") for path in self.work_directory.iterdir()):
            shutil.rmtree(self.work_directory, ignore_errors=True)
            if self._is_new_directory:
                with suppress(OSError):
                    self.directory.rmdir()

    def _publish_files(self) -> None:
        # model.json is removed first and written last, so an interrupted process never leaves a
        # loadable mix of two models.
        config_path = self.directory / CONFIG_FILE
        replaces_model = config_path.exists() or self._publishing_marker.exists()
        self._publishing_marker.touch()
        if config_path.exists():
            shutil.copymode(config_path, self.staging_directory / CONFIG_FILE)
            config_path.unlink()
        for name in reversed(MODEL_FILES):
            source = self.staging_directory / name
            destination = self.directory / name
            if source.exists():
                destination.parent.mkdir(exist_ok=True)
                replace_file(source, destination)
                if name in _REPORT_FILES:
                    mark_output(destination)
            elif is_unmodified_output(destination) if name in _REPORT_FILES else replaces_model:
                destination.unlink(missing_ok=True)
            elif destination.exists():
                logger.warning("%s was kept, and is not part of the new model", destination)
        self._publishing_marker.unlink()

    def _check_overwrite(self) -> None:
        if self._overwrite or self._publishing_marker.exists():
            return
        existing_names = [
            path.name for path in list_model_files(self.directory) if is_nonempty_file(path)
        ]
        if existing_names:
            contents = "a model" if CONFIG_FILE in existing_names else existing_names[0]
            raise UsageError(
                f"{self.directory} already contains {contents}; choose another output directory "
                "or use --overwrite"
            )
