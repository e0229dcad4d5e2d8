"""An ONNX graph rewrite that stores and multiplies large weight matrices in int8."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import onnx
import onnx_ir
import torch
from onnx import NodeProto, helper, numpy_helper
from torch import Tensor

from intone.models.onnx_runtime import open_session
from intone.nn.gptq import ActivationStatistics, quantize_matrix
from intone.nn.onnx_files import save_model
from intone.utils.arrays import Matrix

# Smaller matrices stay in float32. They are cheap, and they include the first and last layers,
# which are the most sensitive to quantization.
_MIN_WEIGHT_COUNT = 2**17
_CONTRIB_DOMAIN = "com.microsoft"


def quantize_model(
    path: Path, calibration_inputs: Iterable[Mapping[str, Matrix]], output_path: Path | None = None
) -> bool:
    """Replace the large MatMul nodes of an ONNX model with DynamicQuantizeMatMul.

    Args:
        path: The model file. A weight is quantized only if it is an initializer that a MatMul
            reads directly, so constants must have been folded.
        calibration_inputs: Representative inputs of the model, by input name.
        output_path: The file to write; by default `path`.

    Returns:
        Whether any matrix was large enough to be quantized.
    """
    model = onnx.load(path)
    graph = _GraphEditor(model.graph)
    matmuls_by_input = graph.find_large_matmuls()
    statistics = _collect_activation_statistics(path, list(matmuls_by_input), calibration_inputs)
    for input_name, activations in statistics.items():
        _quantize_matmuls(graph, input_name, matmuls_by_input[input_name], activations)
    graph.remove_unused_initializers()
    model.opset_import.append(helper.make_opsetid(_CONTRIB_DOMAIN, 1))
    save_model(onnx_ir.from_proto(model), output_path or path)
    return bool(statistics)


class _GraphEditor:
    """Queries and in-place edits of an ONNX graph."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph = graph
        self._initializers = {tensor.name: tensor for tensor in graph.initializer}

    def find_large_matmuls(self) -> dict[str, list[NodeProto]]:
        """Group quantizable MatMuls by input name; query, key and value projections share one."""
        matmuls_by_input = defaultdict(list)
        for node in self._graph.node:
            if node.op_type != "MatMul" or node.input[1] not in self._initializers:
                continue
            shape = self._initializers[node.input[1]].dims
            if len(shape) == 2 and shape[0] * shape[1] >= _MIN_WEIGHT_COUNT and shape[0] % 2 == 0:
                matmuls_by_input[node.input[0]].append(node)
        return matmuls_by_input

    def get_initializer(self, name: str) -> Tensor | None:
        tensor = self._initializers.get(name)
        return None if tensor is None else torch.tensor(numpy_helper.to_array(tensor))

    def add_initializer(self, name: str, values: Tensor) -> str:
        """Add an initializer and return `name`."""
        self._graph.initializer.append(numpy_helper.from_array(values.numpy(), name))
        return name

    def find_producer(self, name: str) -> NodeProto | None:
        return next((node for node in self._graph.node if name in node.output), None)

    def find_consumers(self, name: str) -> list[NodeProto]:
        return [node for node in self._graph.node if name in node.input]

    def is_graph_output(self, name: str) -> bool:
        return any(output.name == name for output in self._graph.output)

    def replace_nodes(self, old_nodes: list[NodeProto], new_nodes: list[NodeProto]) -> None:
        """Insert `new_nodes` at the index of the first old node, keeping topological order."""
        nodes = list(self._graph.node)
        index = min(nodes.index(node) for node in old_nodes)
        for node in old_nodes:
            self._graph.node.remove(node)
        for node in reversed(new_nodes):
            self._graph.node.insert(index, node)

    def remove_unused_initializers(self) -> None:
        used_names = {name for node in self._graph.node for name in node.input}
        for index in reversed(range(len(self._graph.initializer))):
            if self._graph.initializer[index].name not in used_names:
                del self._graph.initializer[index]


@dataclass(frozen=True)
class _LinearLayer:
    """A MatMul node, followed by its bias Add node if it has one."""

    nodes: list[NodeProto]
    weight: Tensor
    bias: Tensor


def _collect_activation_statistics(
    path: Path, value_names: list[str], calibration_inputs: Iterable[Mapping[str, Matrix]]
) -> dict[str, ActivationStatistics]:
    """Run the float model, through a temporary copy that also outputs `value_names`."""
    if not value_names:
        return {}
    model = onnx.load(path, load_external_data=False)
    model.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in value_names)
    copy_path = path.with_suffix(".calibration.onnx")  # beside any external data
    try:
        onnx.save(model, copy_path)
        session = open_session(copy_path)
    finally:
        copy_path.unlink(missing_ok=True)
    statistics: dict[str, ActivationStatistics] = {}
    for inputs in calibration_inputs:
        for name, values in zip(value_names, session.run(value_names, inputs), strict=True):
            if name not in statistics:
                statistics[name] = ActivationStatistics(values.shape[-1])
            statistics[name].add_rows(torch.from_numpy(values).flatten(end_dim=-2))
    return statistics


def _match_linear_layer(graph: _GraphEditor, matmul: NodeProto) -> _LinearLayer:
    weight = graph.get_initializer(matmul.input[1])
    assert weight is not None
    zero_bias = torch.zeros(weight.shape[1])
    product_name = matmul.output[0]
    match graph.find_consumers(product_name):
        case [add] if add.op_type == "Add" and not graph.is_graph_output(product_name):
            (addend_name,) = set(add.input) - {product_name}
            bias = graph.get_initializer(addend_name)
            if bias is not None and bias.shape == zero_bias.shape:
                return _LinearLayer([matmul, add], weight, bias)
    return _LinearLayer([matmul], weight, zero_bias)


def _quantize_matmuls(
    graph: _GraphEditor,
    input_name: str,
    matmuls: list[NodeProto],
    activations: ActivationStatistics,
) -> None:
    """Fuse `matmuls`, which all read `input_name`, and their biases into one int8 product."""
    layers = [_match_linear_layer(graph, matmul) for matmul in matmuls]
    weight = torch.cat([layer.weight for layer in layers], dim=1)
    quantized = quantize_matrix(weight, activations)
    bias = torch.cat([layer.bias for layer in layers]) + activations.mean @ weight

    new_nodes = []
    smoothed_name = input_name
    if not _fold_into_layer_norm(
        graph, input_name, len(matmuls), activations.mean, quantized.input_scales
    ):
        smoothed_name = f"{input_name}/smoothed"
        scales_name = graph.add_initializer(f"{input_name}/input_scales", quantized.input_scales)
        new_nodes.append(helper.make_node("Mul", [input_name, scales_name], [smoothed_name]))
        # The input is scaled but not centered, so the bias subtracts its mean's contribution.
        smoothed_mean = activations.mean * quantized.input_scales
        bias -= smoothed_mean @ quantized.weights.float() * quantized.output_scales

    matmul_inputs = [
        smoothed_name,
        graph.add_initializer(f"{input_name}/weights", quantized.weights),
        graph.add_initializer(f"{input_name}/output_scales", quantized.output_scales),
        "",  # No zero point: the weights are symmetric.
        graph.add_initializer(f"{input_name}/bias", bias),
    ]
    output_names = [layer.nodes[-1].output[0] for layer in layers]
    fused_name = output_names[0] if len(layers) == 1 else f"{input_name}/fused"
    new_nodes.append(
        helper.make_node(
            "DynamicQuantizeMatMul", matmul_inputs, [fused_name], domain=_CONTRIB_DOMAIN
        )
    )
    if len(layers) > 1:
        widths = torch.tensor([len(layer.bias) for layer in layers])
        widths_name = graph.add_initializer(f"{input_name}/split_widths", widths)
        new_nodes.append(
            helper.make_node("Split", [fused_name, widths_name], output_names, axis=-1)
        )
    graph.replace_nodes([node for layer in layers for node in layer.nodes], new_nodes)


def _fold_into_layer_norm(
    graph: _GraphEditor, value_name: str, matmul_count: int, mean: Tensor, input_scales: Tensor
) -> bool:
    """Fold centering and smoothing into the layer norm that produces `value_name`.

    Returns:
        False, with the graph unchanged, if the producer is not an affine LayerNormalization or
        anything other than the `matmul_count` MatMuls reads its output.
    """
    norm = graph.find_producer(value_name)
    if norm is None or norm.op_type != "LayerNormalization" or len(norm.input) < 3:
        return False
    if len(graph.find_consumers(value_name)) > matmul_count or graph.is_graph_output(value_name):
        return False
    scale = graph.get_initializer(norm.input[1])
    bias = graph.get_initializer(norm.input[2])
    if scale is None or bias is None:
        return False
    norm.input[1] = graph.add_initializer(f"{value_name}/norm_scale", scale * input_scales)
    norm.input[2] = graph.add_initializer(f"{value_name}/norm_bias", (bias - mean) * input_scales)
    return True
