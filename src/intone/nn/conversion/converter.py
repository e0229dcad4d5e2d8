"""Exporting a classifier, checking it against transformers, and quantizing it if that agrees."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from intone.audio import Samples
from intone.errors import ModelError
from intone.features import FEATURE_SETS
from intone.models.config import ENCODER_DATA_FILE, NETWORK_FILE, ModelConfig
from intone.models.scorers import open_scorer
from intone.nn.conversion.agreement import Agreement
from intone.nn.conversion.classifier import Classifier
from intone.nn.conversion.graphs import export_classifier
from intone.nn.quantization import quantize_model
from intone.utils.arrays import Matrix
from intone.utils.parallel import get_default_thread_count, map_in_order
from intone.utils.progress import show_progress

logger = logging.getLogger(__name__)

# Rounding alone separates a float32 graph from torch, so a few clips reveal any fault.
_FLOAT_CHECK_CLIP_COUNT = 8
# Whisper pads every clip to its full window, which gives enough calibration rows.
_WHISPER_CALIBRATION_CLIP_COUNT = 8


def convert_classifier(
    classifier: Classifier,
    config: ModelConfig,
    directory: Path,
    clips: Sequence[Samples],
    *,
    quantize: bool,
) -> tuple[str, Agreement]:
    """Write the ONNX files of a model, and check them on the prediction path.

    Args:
        classifier: The checkpoint. It is modified.
        config: The configuration of the new model.
        directory: The directory of the new model.
        clips: Speech. The first half is for the check, the second for calibration.
        quantize: Whether to use int8 weights if they agree with the checkpoint.

    Returns:
        The precision of the weights, "int8" or "float32", and their agreement with transformers.

    Raises:
        ModelError: If the export fails, or even its float32 outputs differ.
    """
    check_clips = clips[: len(clips) // 2 if quantize else _FLOAT_CHECK_CLIP_COUNT]
    expected = np.stack(
        [classifier.compute_outputs(clip) for clip in show_progress(check_clips, "Scoring")]
    )
    logger.info("Exporting to ONNX")
    encoder_path = directory / config.encoder_file
    try:
        export_classifier(classifier, encoder_path, directory / NETWORK_FILE)
    except RuntimeError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise ModelError(f"the ONNX export failed: {reason}") from error
    float_agreement = _measure_agreement(
        directory, config, check_clips[:_FLOAT_CHECK_CLIP_COUNT], expected
    )
    if not float_agreement.is_sufficient:
        raise ModelError(f"the ONNX export differs from transformers: {float_agreement.to_text()}")
    if not quantize:
        return "float32", float_agreement

    logger.info("Quantizing to int8")
    calibration_clips = clips[len(check_clips) :]
    if classifier.model_type == "whisper":
        calibration_clips = calibration_clips[:_WHISPER_CALIBRATION_CLIP_COUNT]
    calibration_inputs = (
        {"features": FEATURE_SETS[config.features](clip)[None]} for clip in calibration_clips
    )
    with tempfile.TemporaryDirectory(dir=directory) as temporary_directory:
        int8_directory = Path(temporary_directory)
        int8_path = int8_directory / config.encoder_file
        if not quantize_model(encoder_path, calibration_inputs, int8_path):
            return "float32", float_agreement
        (directory / NETWORK_FILE).copy_into(int8_directory)
        agreement = _measure_agreement(int8_directory, config, check_clips, expected)
        if not agreement.is_sufficient:
            logger.info("Keeping float32, because int8 differs: %s", agreement.to_text())
            return "float32", float_agreement
        (directory / ENCODER_DATA_FILE).unlink(missing_ok=True)
        for path in list(int8_directory.iterdir()):
            path.replace(directory / path.name)
    return "int8", agreement


def _measure_agreement(
    directory: Path, config: ModelConfig, clips: Sequence[Samples], expected: Matrix
) -> Agreement:
    scorer = open_scorer(directory, config)
    output_name = "ratings" if config.ratings else "logits"
    results = map_in_order(scorer, clips, get_default_thread_count())
    rows = [outputs[output_name][0] for outputs in show_progress(results, "Checking", len(clips))]
    return Agreement.measure(
        np.stack(rows), expected[: len(clips)], is_regression=bool(config.ratings)
    )
