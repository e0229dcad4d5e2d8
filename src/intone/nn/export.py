"""ONNX export."""

import logging
import warnings
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import onnx_ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass, NameFixPass
from torch import Tensor, nn

from intone.features import FEATURE_SETS
from intone.models.scorers import FULL_SPAN
from intone.nn.conditioning import SPEAKER_EMBEDDING_WIDTH
from intone.nn.network import Network
from intone.nn.onnx_files import save_model
from intone.nn.quantization import quantize_model
from intone.utils.arrays import Matrix

_OPSET_VERSION = 20
_EXPORTER_LOGGERS = ("torch.onnx", "onnxscript", "onnx_ir")
# Dynamic axes by input name. Any other input is a sequence of hidden states.
_DYNAMIC_AXES = {
    "features": {1: "frames"},
    "spans": {0: "span_count"},
    "speaker": None,
    "state": None,
}
_OPTIONAL_INPUTS = ("speaker",)  # each defaults to its example value
_HIDDEN_STATE_AXES = {1: "steps"}
# Two rows, because the exporter may specialize an axis of size 1 to a constant.
EXAMPLE_SPANS = torch.tensor([[0.0, 1.0], [0.0, 0.5]])


def make_span_masks(spans: Tensor, step_count: int) -> Tensor:
    """Return masks of shape (1, span_count, step_count), True at the steps that a span overlaps."""
    step_indices = torch.arange(step_count)
    starts = spans[:, :1] * step_count
    ends = spans[:, 1:] * step_count
    return ((step_indices + 1 > starts) & (step_indices < ends))[None]


class SpanClassifier(nn.Module):
    """The layers of `network` after the encoder, for any number of spans of one unpadded clip."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, hidden: Tensor, spans: Tensor) -> tuple[Tensor, ...]:
        """Return the outputs in the order of `network.output_names`.

        Args:
            hidden: The encoder output, shape (1, steps, width).
            spans: Shape (span_count, 2): start and end as fractions of the clip length. A span
                includes every step that it overlaps.
        """
        outputs = self.network.classify(hidden, make_span_masks(spans, hidden.shape[1]))
        return tuple(outputs[name] for name in self.network.output_names)


class _InferenceNetwork(nn.Module):
    """The encoder followed by SpanClassifier."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.classifier = SpanClassifier(network)

    def forward(
        self, features: Tensor, spans: Tensor, speaker: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        network = self.classifier.network
        hidden, _ = network.encode(features, None, speaker)
        outputs = self.classifier(hidden, spans)
        return outputs if speaker is None else (*outputs, network.embed_references(features))


def export_network(
    network: Network, path: Path, calibration_features: Iterable[Matrix] | None = None
) -> None:
    """Export `network` with the inputs "features" and "spans", and its `output_names`.

    A speaker-conditioned network also has the output "reference_embedding", and the optional
    input "speaker", which takes that output for a neutral sample and defaults to zeros.

    Args:
        network: A network on the CPU. It is left in evaluation mode.
        path: The ONNX file to write.
        calibration_features: Features of representative clips, each (frames, bands), for int8
            quantization. If None, all weights stay in float32.
    """
    inputs = {"features": make_example_features(network), "spans": EXAMPLE_SPANS}
    output_names = network.output_names
    if network.conditioner:
        inputs["speaker"] = torch.zeros(1, SPEAKER_EMBEDDING_WIDTH)
        output_names.append("reference_embedding")
    export_onnx(_InferenceNetwork(network), inputs, output_names, path)
    if calibration_features is not None:
        calibration_inputs = (
            {"features": features[None], "spans": FULL_SPAN} for features in calibration_features
        )
        quantize_model(path, calibration_inputs)


def make_example_features(network: Network) -> Tensor:
    """Return one second of all-zero features, shape (1, frames, bands), for tracing."""
    feature_set = FEATURE_SETS[network.encoder.features]
    return torch.zeros(1, round(feature_set.frame_rate), feature_set.band_count)


def export_onnx(
    module: nn.Module, inputs: Mapping[str, Tensor], output_names: Sequence[str], path: Path
) -> None:
    """Export `module` in evaluation mode, with constants folded and no debug metadata.

    Args:
        module: The module to trace with `torch.export`.
        inputs: Example positional arguments, by ONNX input name. Axis 0 of "spans" and axis 1 of
            every other input except "speaker" are dynamic.
        output_names: One name per output of `module`.
        path: The ONNX file to write.
    """
    arguments = tuple(inputs.values())
    shapes = torch.export.ShapesCollection()
    for name, tensor in inputs.items():
        shapes[tensor] = _DYNAMIC_AXES.get(name, _HIDDEN_STATE_AXES)
    with _suppress_exporter_output(), torch.no_grad():
        program = torch.onnx.export(
            module.eval(),
            arguments,
            input_names=list(inputs),
            output_names=list(output_names),
            dynamic_shapes=shapes.dynamic_shapes(module, arguments),
            opset_version=_OPSET_VERSION,
            verbose=False,
        )
    assert program is not None
    # Node metadata holds stack traces, which would leak local paths into a shared model.
    ClearMetadataAndDocStringPass()(program.model)
    # The exporter does not check `output_names` against the names of intermediate values, and
    # WavLM has one named "embedding".
    NameFixPass()(program.model)
    _clear_intermediate_shapes(program.model.graph)
    for graph_input in program.model.graph.inputs:
        if graph_input.name in _OPTIONAL_INPUTS:
            graph_input.const_value = onnx_ir.tensor(inputs[graph_input.name].numpy())
            program.model.graph.register_initializer(graph_input)
    save_model(program.model, path)


def _clear_intermediate_shapes(graph: onnx_ir.Graph) -> None:
    """Remove the shape annotations of all values except the inputs and outputs.

    With them, ONNX Runtime fuses Add and LayerNormalization into SkipLayerNormalization, whose
    CPU kernel is slower than the two separate ones.
    """
    for node in graph:
        for value in node.outputs:
            if not value.is_graph_output():
                value.shape = None
                value.type = None


@contextmanager
def _suppress_exporter_output() -> Generator[None]:
    """Suppress warnings that users cannot act on, such as "torchvision is not installed"."""
    loggers = [logging.getLogger(name) for name in _EXPORTER_LOGGERS]
    previous_levels = {logger: logger.level for logger in loggers}
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in previous_levels.items():
            logger.setLevel(level)
