"""One scoring interface, from samples to raw outputs, for ONNX networks and baselines."""

import math
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import numpy as np

from intone.audio import SAMPLE_RATE, Samples
from intone.errors import ModelError, UsageError
from intone.features import FEATURE_SETS
from intone.models.adapter import AdapterChain, compute_span_statistics, read_adapters
from intone.models.baselines import BASELINE_TYPES, read_baseline
from intone.models.config import CONFIG_FILE, NETWORK_FILE, ModelConfig
from intone.models.onnx_runtime import open_session
from intone.utils.arrays import Matrix

# Raw outputs by name. "logits", "second_logits", "ratings" and "embedding" have shape
# (span_count, size); a network's "attention" has shape (1, head_count, step_count). A model
# returns only the outputs that it was trained for.
Outputs = dict[str, Matrix]

FULL_SPAN = np.array([[0, 1]], np.float32)


class Scorer(Protocol):
    """Computes a model's raw outputs."""

    adapter_chain: AdapterChain

    def __call__(self, samples: Samples, spans: Matrix = FULL_SPAN) -> Outputs:
        """Score `spans`, shape (span_count, 2): start and end as fractions of len(samples)."""

    def from_features(self, features: Matrix) -> Outputs:
        """Score a whole clip from its `features`, shape (frame_count, band_count)."""


class EncoderStem:
    """The first blocks of an encoder, whose outputs the speaker embedding head also uses.

    Attributes:
        digest: SHA-256 digest of the stem file, which identifies a stem that models share.
    """

    def __init__(self, directory: Path, config: ModelConfig, device: str) -> None:
        self.digest = config.digests.get(config.stem_file)
        self._session = open_session(directory / config.stem_file, device)
        self._output_names = [output.name for output in self._session.get_outputs()]

    def __call__(self, features: Matrix) -> Outputs:
        """Return the output of every block, each of shape (1, step_count, width)."""
        block_outputs = self._session.run(None, {"features": features[None]})
        return dict(zip(self._output_names, block_outputs, strict=True))


class NetworkScorer:
    """A Scorer for ONNX networks. It runs one unpadded clip per call, so clips are independent.

    Attributes:
        is_speaker_conditioned: Whether the network has the optional input "speaker".
        bound_inputs: Values of optional inputs, for every call. Set them only on a copy.
    """

    def __init__(self, directory: Path, config: ModelConfig, device: str) -> None:
        self._extract_features = FEATURE_SETS[config.features]
        self._session = open_session(directory / NETWORK_FILE, device)
        self.stem = EncoderStem(directory, config, device) if config.stem_file else None
        self._encoder = None
        if config.encoder_file:
            self._encoder = open_session(directory / config.encoder_file, device)
        self._output_names = [output.name for output in self._session.get_outputs()]
        self.is_speaker_conditioned = "reference_embedding" in self._output_names
        self.bound_inputs: Outputs = {}
        self.adapter_chain = AdapterChain(read_adapters(directory, config))

    def __call__(self, samples: Samples, spans: Matrix = FULL_SPAN) -> Outputs:
        return self.from_features(self._extract_features(samples), spans)

    def from_features(self, features: Matrix, spans: Matrix = FULL_SPAN) -> Outputs:
        """Score `spans` of a clip from its `features`, shape (frame_count, band_count)."""
        inputs = self.stem(features) if self.stem else {"features": features[None]}
        return self.score_stem_outputs(inputs, spans)

    def score_stem_outputs(self, inputs: Outputs, spans: Matrix) -> Outputs:
        """Run the rest of the model on `inputs`: the stem's outputs, or else the features."""
        if self._encoder:
            input_name = self._encoder.get_inputs()[0].name
            inputs = {"hidden": self._encoder.run(None, {input_name: inputs[input_name]})[0]}
        arrays = self._session.run(None, inputs | self.bound_inputs | {"spans": spans})
        outputs = dict(zip(self._output_names, arrays, strict=True))
        if self.adapter_chain.needs_features and self._encoder:
            outputs["features"] = compute_span_statistics(inputs["hidden"][0], spans)
        return self.adapter_chain(outputs)


class BaselineScorer:
    """A Scorer for GMM and i-vector models."""

    def __init__(self, directory: Path, config: ModelConfig) -> None:
        self._extract_features = FEATURE_SETS[config.features]
        self._baseline = read_baseline(directory, config.scorer)
        self.adapter_chain = AdapterChain(read_adapters(directory, config))

    def __call__(self, samples: Samples, spans: Matrix = FULL_SPAN) -> Outputs:
        boundaries = np.round(spans * len(samples)).astype(int)
        return self._score_clips(
            [self._extract_features(samples[start:end]) for start, end in boundaries]
        )

    def from_features(self, features: Matrix) -> Outputs:
        """Score a whole clip from its `features`, shape (frame_count, band_count)."""
        return self._score_clips([features])

    def _score_clips(self, clip_features: list[Matrix]) -> Outputs:
        rows = [self._baseline.score(features) for features in clip_features]
        return self.adapter_chain({name: np.stack([row[name] for row in rows]) for name in rows[0]})


def open_scorer(directory: Path, config: ModelConfig, device: str = "cpu") -> Scorer:
    """Load a model's weights, and check them against `config` by scoring 0.1 s of silence.

    Args:
        directory: The model directory.
        config: The model's configuration.
        device: "cpu", "cuda" or "cuda:N".

    Raises:
        ModelError: If the weights are missing or invalid, or do not match `config`.
        UsageError: If the model cannot run on `device`.
    """
    scorer: Scorer
    if config.scorer == "onnx":
        scorer = NetworkScorer(directory, config, device)
    elif config.scorer in BASELINE_TYPES:
        if device != "cpu":
            raise UsageError(f"a {config.scorer} model requires device cpu, got {device!r}")
        scorer = BaselineScorer(directory, config)
    else:
        raise ModelError(f"{directory / CONFIG_FILE} has unknown scorer {config.scorer!r}")
    try:
        outputs = scorer(np.zeros(SAMPLE_RATE // 10, np.float32))
    except Exception as error:  # ONNX Runtime or NumPy, on another model's weights
        raise ModelError(f"the weights in {directory} do not match {CONFIG_FILE}") from error
    for output_name, names in (("logits", config.labels), ("ratings", config.ratings)):
        output_size = outputs[output_name].size if output_name in outputs else 0
        if output_size != len(names):
            raise ModelError(
                f"the weights in {directory} output {output_size} {output_name}, but "
                f"{CONFIG_FILE} specifies {len(names)}"
            )
    return scorer


def copy_with_feature_output(scorer: Scorer) -> Scorer:
    """Return a copy of `scorer` that also outputs "features", the input of an adapter."""
    scorer_copy = copy(scorer)
    scorer_copy.adapter_chain = replace(scorer.adapter_chain, keep_features=True)
    return scorer_copy


def split_into_windows(samples: Samples, max_seconds: float) -> list[Samples]:
    """Split `samples` into the fewest equal windows of at most `max_seconds`."""
    window_count = math.ceil(len(samples) / (max_seconds * SAMPLE_RATE))
    return np.array_split(samples, window_count) if window_count > 1 else [samples]
