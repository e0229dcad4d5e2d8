"""Fit the class biases and speaker baseline of `fast` on the validation sets, in place."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from benchmarks.common.console import enable_console_output
from benchmarks.common.data import (
    ACTED_CORPORA,
    VALIDATION_CORPORA,
    DataDirectory,
    create_argument_parser,
)
from intone.audio import SAMPLE_RATE
from intone.corpora import Clip
from intone.evaluation.calibration import MAX_BASELINE_SHIFT
from intone.models import BUNDLED_DIRECTORY, ModelConfig
from intone.models.scorers import open_scorer
from intone.models.store import NETWORK_FILE
from intone.training.data.features import ClipInputs, sample_clips
from intone.utils.progress import show_progress
from tools.build_models.cross_corpus import ValidationConversations
from tools.build_models.training_data import load_bundled_recipe

DIRECTORY = BUNDLED_DIRECTORY / "fast"
_BIAS_NAME = "network.heads.logits.bias"
_MAX_CLIPS_PER_CORPUS = 1200


def add_onnx_bias(path: Path, bias: np.ndarray) -> None:
    """Add `bias` to the logits of the ONNX network at `path`."""
    model = onnx.load(path)
    (tensor,) = (tensor for tensor in model.graph.initializer if tensor.name == _BIAS_NAME)
    tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) + bias, _BIAS_NAME))
    onnx.save(model, path)


def main() -> None:
    data: DataDirectory = create_argument_parser(__doc__).parse_args().data
    enable_console_output()
    config = ModelConfig.read(DIRECTORY)
    scorer = open_scorer(DIRECTORY, config)
    inputs = ClipInputs(config.features, load_bundled_recipe(data), trim=True)
    window_samples = round(config.window_seconds * SAMPLE_RATE)

    def compute_logits(clips: Sequence[Clip]) -> np.ndarray:
        waveforms = map(inputs.load_audio, show_progress(clips, f"Scoring {clips[0].corpus}"))
        return np.array([scorer(samples[:window_samples])["logits"][0] for samples in waveforms])

    training_corpora = {source["name"] for source in config.training_data}
    scored_corpora = {}
    for name in (*ACTED_CORPORA, *VALIDATION_CORPORA):
        if name not in training_corpora:
            corpus = data.load_corpora(name, labels=tuple(config.labels))
            clips = sample_clips(corpus.clips, _MAX_CLIPS_PER_CORPUS)
            scored_corpora[name] = (clips, compute_logits(clips))
    conversations = ValidationConversations.from_data_directory(data)
    conversation_logits = compute_logits(conversations.clips)
    bias = conversations.fit_class_bias(conversation_logits, scored_corpora, config.labels)

    acted = [scored for name, scored in scored_corpora.items() if name not in VALIDATION_CORPORA]
    baseline_logits = conversations.compute_baseline_logits(
        conversation_logits + bias,
        [clip for clips, _ in acted for clip in clips],
        np.concatenate([logits + bias for _, logits in acted]),
        config.labels,
    )
    add_onnx_bias(DIRECTORY / NETWORK_FILE, bias)
    # Shifting the prior with the logits keeps the scores under explicit priors the same.
    replace(
        config,
        prior_logits=(config.prior_logits + bias).round(4).tolist(),
        neutral_logits=(config.neutral_logits + bias).round(4).tolist(),
        max_baseline_shift=MAX_BASELINE_SHIFT,
        baseline_logits=baseline_logits,
    ).write(DIRECTORY)


if __name__ == "__main__":
    main()
