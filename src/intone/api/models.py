"""Load, convert and export models."""

# Unquoted, a name that is imported only for type checkers would break `inspect.signature`.
# ruff: noqa: UP037

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from intone.errors import UsageError
from intone.inference.priors import Priors
from intone.options import PathLike
from intone.recognizer import Recognizer
from intone.utils.validation import (
    check_mapping,
    check_path,
    to_path_list,
)

if TYPE_CHECKING:
    from intone.jobs.convert import Conversion
    from intone.options import SpeakerInput


class _OmittedModel(str):
    """Distinguishes an omitted `model`, which INTONE_MODEL overrides, from "default"."""


DEFAULT_MODEL: str = _OmittedModel("default")


def load(
    model: PathLike = DEFAULT_MODEL, *, threads: int | None = None, device: str | None = None
) -> Recognizer:
    """Load a model for prediction.

    An omitted argument is read from INTONE_MODEL, INTONE_THREADS or INTONE_DEVICE, if that
    environment variable is set.

    Args:
        model: A bundled model ("default", "commercial" or "fast"), a model directory, or
            "hf://OWNER/NAME[@REVISION]" on the Hugging Face hub. The default is "default".
        threads: Maximum number of CPU threads. The default is the number of cores, up to 8.
        device: "cpu" (the default), "cuda" or "cuda:N". CUDA requires onnxruntime-gpu.

    Returns:
        The recognizer.

    Raises:
        ModelError: If the model does not exist or its files are corrupt.
        UsageError: If `threads` or `device` is invalid.
    """
    if model is DEFAULT_MODEL:
        model = os.environ.get("INTONE_MODEL") or "default"
    if device is None:
        device = os.environ.get("INTONE_DEVICE") or "cpu"
    if threads is None and (value := os.environ.get("INTONE_THREADS")):
        try:
            threads = int(value)
        except ValueError:
            raise UsageError(f"INTONE_THREADS must be an integer, not {value!r}") from None
    return Recognizer(model, threads=threads, device=device)


def convert(
    checkpoint: PathLike,
    out: PathLike,
    *,
    label_map: Mapping[str, str] | None = None,
    audio: PathLike | Iterable[PathLike] = (),
    quantize: bool = True,
    overwrite: bool = False,
) -> "Conversion":
    """Convert a transformers audio classifier to a model directory, and check it against torch.

    Requires the `train` extra; the result does not. The checkpoint's own code is never run.

    Args:
        checkpoint: A directory, or OWNER/NAME[@REVISION] on the Hugging Face hub, with a
            wav2vec2, HuBERT, WavLM or Whisper classifier.
        out: Output directory for the model.
        label_map: New names of the checkpoint's outputs, such as `{"LABEL_0": "neutral"}`.
        audio: Recordings or directories to calibrate and check on; by default synthetic speech.
        quantize: Whether to use int8 weights if they agree with the checkpoint.
        overwrite: Whether to replace a model in `out`.

    Returns:
        The output names, the license, and the precision and agreement of the weights.

    Raises:
        AudioError: If `audio` cannot be read.
        ModelError: If the checkpoint is unavailable or unsupported, or fails the check.
        UsageError: If an argument is invalid, the extra is not installed, or `out` cannot be
            overwritten.
    """
    from intone.jobs.convert import convert_checkpoint

    check_path(checkpoint=checkpoint, out=out)
    check_mapping(optional=True, label_map=label_map)
    return convert_checkpoint(
        checkpoint,
        Path(out),
        label_map={str(old): str(new) for old, new in (label_map or {}).items()},
        audio_paths=to_path_list(audio),
        quantize=quantize,
        overwrite=overwrite,
    )


def export(
    model: PathLike | Recognizer,
    output: PathLike,
    *,
    speaker: "SpeakerInput | None" = None,
    priors: Priors | None = None,
    detect_speech: bool = True,
    overwrite: bool = False,
) -> None:
    """Write a model as one ONNX file of standard operators, from a waveform to calibrated scores.

    Requires the `export` extra. The input "waveform" is mono audio, of shape (1, samples) at
    16 kHz. The outputs are "scores", "embedding" and any "ratings", each of shape (1, size). The
    metadata keys "labels" and "ratings" hold their names as JSON lists.

    Args:
        model: A model as for `load`, or a `Recognizer`, whose profile and priors are included.
        output: The file to write, which ends in .onnx.
        speaker: A speaker profile to include, as for `Recognizer.predict`.
        priors: Prior class probabilities to include, such as `{"neutral": 0.8}`.
        detect_speech: Whether the file includes the VAD, and averages over the utterances. If not,
            or if it detects no speech, it scores the whole waveform as one utterance.
        overwrite: Whether to overwrite a file that was edited or not written by Intone.

    Raises:
        ModelError: If the model cannot be loaded, is a baseline, or exceeds 2 GB.
        UsageError: If an argument is invalid, the extra is not installed, or `output` cannot be
            overwritten.
    """
    from intone.jobs.export import export_model

    check_path(output=output)
    recognizer = resolve_recognizer(model).adapted(speaker, priors)
    export_model(recognizer, Path(output), detect_speech=detect_speech, overwrite=overwrite)


def resolve_recognizer(model: PathLike | Recognizer) -> Recognizer:
    """Return `model` if it is loaded already, and otherwise load it."""
    return model if isinstance(model, Recognizer) else load(model)
