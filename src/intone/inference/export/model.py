"""The whole exported graph: speech detection, features, network, adapters and calibration."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from intone.audio import SAMPLE_RATE
from intone.errors import ModelError
from intone.inference.export.endpointing import extract_utterance, find_utterance_bounds
from intone.inference.export.features import compute_features
from intone.inference.export.graph import Graph, Operand, Value, concatenate
from intone.inference.export.operators import load_standard_graph
from intone.inference.postprocessing import (
    MIN_DURATION_SECONDS,
    LogitAdjustment,
    compute_logit_offset,
)
from intone.models.adapter import read_adapters
from intone.models.config import MAX_ONNX_WEIGHT_BYTES, NETWORK_FILE, ModelConfig
from intone.models.scorers import FULL_SPAN


def build_standalone_model(
    directory: Path,
    config: ModelConfig,
    adjustment: LogitAdjustment,
    embedding_size: int,
    *,
    detect_speech: bool,
) -> onnx.ModelProto:
    """Return the graph from "waveform" to "scores", "embedding" and "ratings".

    Args:
        directory: The model directory.
        config: Its configuration. "scores" needs labels, and "ratings" needs ratings.
        adjustment: The speaker profile and priors to include.
        embedding_size: The length of the embedding.
        detect_speech: Whether to average over detected utterances, or score the waveform as one.

    Raises:
        ModelError: If the model is not a network, or is too large for one file.
    """
    if config.scorer != "onnx":
        raise ModelError(f"only a network can be exported, not a {config.scorer} baseline")
    weight_files = config.list_weight_files(directory)
    weight_bytes = sum((directory / name).stat().st_size for name in weight_files)
    if weight_bytes > MAX_ONNX_WEIGHT_BYTES:
        raise ModelError(
            f"the weights take {weight_bytes / 1e9:.1f} GB, but one ONNX file holds "
            f"{MAX_ONNX_WEIGHT_BYTES / 1e9:g} GB"
        )
    graph = Graph()
    waveform = Value(graph, "waveform")
    samples = waveform.apply("Squeeze", [0])
    score_segment = partial(_score_segment, directory, config, adjustment)
    if detect_speech:
        starts, ends = find_utterance_bounds(samples)

        def score_utterance(index: Value) -> dict[str, Value]:
            start, end = starts.apply("Gather", index), ends.apply("Gather", index)
            padded, speech_length = extract_utterance(samples, start, end, config.margin_seconds)
            weight = speech_length.to_float()[None, :]
            return score_segment(padded, speech_length) | {"weight": weight}

        stacks = graph.map_indices(starts.get_length(), score_utterance)
        weights = stacks.pop("weight")
        values = {
            name: (stack * weights / weights.mean(0)).mean(0, keepdims=False)
            for name, stack in stacks.items()
        }
    else:
        values = score_segment(samples, samples.get_length())
    sizes = {
        "scores": len(config.labels),
        "embedding": embedding_size,
        "ratings": len(config.ratings),
    }
    outputs = {name: (values[name], [1, size]) for name, size in sizes.items() if size}
    model = graph.build_model(waveform, [1, "samples"], outputs)
    metadata = {
        "labels": json.dumps(config.labels),
        "ratings": json.dumps(config.ratings),
        "sample_rate": str(SAMPLE_RATE),
        "terms": config.terms,
    }
    onnx.helper.set_model_props(model, metadata)
    return model


def _score_segment(
    directory: Path,
    config: ModelConfig,
    adjustment: LogitAdjustment,
    samples: Value,
    speech_length: Value,
) -> dict[str, Value]:
    """Average the raw outputs of the windows of `split_into_windows`, and postprocess them."""
    sample_count = samples.get_length()
    max_window_samples = int(config.window_seconds * SAMPLE_RATE)
    window_count = ((sample_count + (max_window_samples - 1)) // max_window_samples).maximum(1)

    def get_window_start(index: Value) -> Value:
        return index * (sample_count // window_count) + index.minimum(sample_count % window_count)

    def score_window(index: Value) -> dict[str, Value]:
        window = samples[get_window_start(index) : get_window_start(index + 1)]
        return _run_network(
            directory, config, adjustment, compute_features(window, config.features)
        )

    stacks = samples.graph.map_indices(window_count, score_window)
    outputs = {name: stack.mean(0, keepdims=False) for name, stack in stacks.items()}
    if config.labels:
        seconds = (speech_length.to_float() / float(SAMPLE_RATE)).maximum(MIN_DURATION_SECONDS)
        temperature = float(config.temperature) * (
            float(config.half_confidence_seconds) / seconds + 1.0
        )
        logits = outputs.pop("logits") + compute_logit_offset(config, adjustment)
        outputs["scores"] = (logits / temperature + (adjustment.log_priors or 0.0)).apply("Softmax")
    if config.ratings and config.rating_range:
        outputs["ratings"] = outputs["ratings"].clip(*map(float, config.rating_range))
    return outputs


def _run_network(
    directory: Path, config: ModelConfig, adjustment: LogitAdjustment, input_features: Value
) -> dict[str, Value]:
    """Chain the model's ONNX files by their input and output names, then apply its adapters."""
    graph = input_features.graph
    values: dict[str, Operand] = {"features": input_features[None, :], "spans": FULL_SPAN}
    if adjustment.speaker_embedding:
        values["speaker"] = np.array([adjustment.speaker_embedding])
    outputs: dict[str, Value] = {}
    for file_name in filter(None, (config.stem_file, config.encoder_file, NETWORK_FILE)):
        outputs |= graph.inline_graph(load_standard_graph(directory / file_name), values | outputs)

    adapters = read_adapters(directory, config)
    features = outputs["embedding"]
    if adapters and config.encoder_file:
        hidden = outputs["hidden"]
        variance = (hidden - hidden.mean(1)).square().mean(1, keepdims=False)
        features = concatenate([hidden.mean(1, keepdims=False), variance.apply("Sqrt")], axis=1)
    for adapter in adapters:
        logits = features @ adapter.weights + adapter.bias
        if "logits" in outputs:  # a parent may predict only ratings
            parent_scores = (outputs["logits"] * adapter.scale + adapter.offset).apply("Softmax")
            logits += parent_scores @ adapter.class_map
        outputs["logits"] = logits
    return {name: outputs[name] for name in ("logits", "embedding", "ratings") if name in outputs}
