"""Loading an ONNX network, with ONNX Runtime's own operators replaced by standard ones."""

from pathlib import Path

import onnx
from onnx import NodeProto, TensorProto, helper

from intone.errors import ModelError
from intone.inference.export.graph import OPSET_VERSION


def load_standard_graph(path: Path) -> onnx.GraphProto:
    """Return the graph in `path`, with standard operators only.

    Raises:
        ModelError: If it has another opset version, or an operator without a replacement.
    """
    model = onnx.load(path)
    versions = {opset.domain: opset.version for opset in model.opset_import}
    if versions.get("") != OPSET_VERSION:
        raise ModelError(f"{path} has opset version {versions.get('')}; expected {OPSET_VERSION}")
    nodes = []
    for node in model.graph.node:
        if not node.domain:
            nodes.append(node)
        elif node.op_type == "DynamicQuantizeMatMul":
            nodes += _expand_int8_matmul(node)
        else:
            raise ModelError(f"{path} has the nonstandard operator {node.domain}.{node.op_type}")
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return model.graph


def _expand_int8_matmul(node: NodeProto) -> list[NodeProto]:
    """Return standard nodes, in the pattern that ONNX Runtime fuses again on loading."""
    activations, weights, weight_scales, weight_zero_point, bias = node.input
    (output,) = node.output
    quantized, scale, zero_point, scales, product, float_product, scaled = (
        f"{output}/{index}" for index in range(7)
    )
    product_inputs = [quantized, weights, zero_point, weight_zero_point]
    return [
        helper.make_node("DynamicQuantizeLinear", [activations], [quantized, scale, zero_point]),
        helper.make_node("Mul", [scale, weight_scales], [scales]),
        helper.make_node("MatMulInteger", [name for name in product_inputs if name], [product]),
        helper.make_node("Cast", [product], [float_product], to=TensorProto.FLOAT),
        helper.make_node("Mul", [float_product, scales], [scaled]),
        helper.make_node("Add", [scaled, bias], [output]),
    ]
