"""Building an ONNX graph from expressions that read like NumPy's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

OPSET_VERSION = 20
_IR_VERSION = 10
_END_INDEX = np.iinfo(np.int64).max

# A constant is float32 or int64, by its Python or NumPy type. ONNX never converts types, so
# write 2.0 beside a float tensor and 2 beside an integer one.
type Operand = Value | float | Sequence[float] | np.ndarray


class Graph:
    """Collects nodes and constants in topological order."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._initializers: list[TensorProto] = []
        self._name_indices = count()

    def add_node(self, op_type: str, *inputs: Operand, **attributes: Any) -> Value:
        """Apply an operator that has one output."""
        return self.add_multi_output_node(op_type, 1, *inputs, **attributes)[0]

    def add_multi_output_node(
        self, op_type: str, output_count: int, *inputs: Operand, **attributes: Any
    ) -> list[Value]:
        """Apply an operator, and return its first `output_count` outputs."""
        input_names = [self.to_value(operand).name for operand in inputs]
        output_names = [self._create_name(op_type) for _ in range(output_count)]
        self._nodes.append(helper.make_node(op_type, input_names, output_names, **attributes))
        return [Value(self, name) for name in output_names]

    def to_value(self, operand: Operand) -> Value:
        """Return `operand`, stored as an initializer if it is a constant."""
        if isinstance(operand, Value):
            return operand
        array = np.asarray(operand)
        if array.dtype.kind == "f":
            array = array.astype(np.float32)
        name = self._create_name("constant")
        self._initializers.append(numpy_helper.from_array(array, name))
        return Value(self, name)

    def inline_graph(
        self, inner: onnx.GraphProto, inputs: Mapping[str, Operand]
    ) -> dict[str, Value]:
        """Apply `inner` to those of `inputs` that it takes, and return its outputs by name.

        An input of `inner` that `inputs` lacks must have an initializer as its default.
        """
        prefix = self._create_name("network") + "/"
        output_names = [output.name for output in inner.output]
        bound_names = {prefix + item.name: item.name for item in inner.input if item.name in inputs}
        for key, name in bound_names.items():
            self._add_identity(self.to_value(inputs[name]), key)
        inner = onnx.compose.add_prefix_graph(inner, prefix, inplace=True)
        self._nodes += inner.node
        self._initializers += (item for item in inner.initializer if item.name not in bound_names)
        return {name: Value(self, prefix + name) for name in output_names}

    def map_indices(
        self, index_count: Value, compute_outputs: Callable[[Value], Mapping[str, Value]]
    ) -> dict[str, Value]:
        """Loop over indices of shape (1,) below `index_count`, and stack each float output."""
        index_name, condition_name = self._create_name("index"), self._create_name("condition")
        trip_count = index_count.apply("Squeeze")
        outer_nodes, self._nodes = self._nodes, []
        outputs = compute_outputs(Value(self, index_name).reshape([1]))
        condition = Value(self, condition_name).apply("Identity")
        body_inputs = [
            helper.make_tensor_value_info(index_name, TensorProto.INT64, []),
            helper.make_tensor_value_info(condition_name, TensorProto.BOOL, []),
        ]
        body_outputs = [
            helper.make_tensor_value_info(condition.name, TensorProto.BOOL, []),
            *(
                helper.make_tensor_value_info(value.apply("Identity").name, TensorProto.FLOAT, None)
                for value in outputs.values()
            ),
        ]
        body = helper.make_graph(self._nodes, "loop_body", body_inputs, body_outputs)
        self._nodes = outer_nodes
        stacks = self.add_multi_output_node("Loop", len(outputs), trip_count, True, body=body)
        return dict(zip(outputs, stacks, strict=True))

    def build_model(
        self,
        input_value: Value,
        input_shape: Sequence[int | str],
        outputs: Mapping[str, tuple[Value, Sequence[int | str]]],
    ) -> onnx.ModelProto:
        """Return the model from a float input to `outputs`, each a float value and its shape."""
        for name, (value, _) in outputs.items():
            self._add_identity(value, name)
        graph = helper.make_graph(
            self._nodes,
            "intone",
            [helper.make_tensor_value_info(input_value.name, TensorProto.FLOAT, input_shape)],
            [
                helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
                for name, (_, shape) in outputs.items()
            ],
            self._initializers,
        )
        opsets = [helper.make_opsetid("", OPSET_VERSION)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)

    def _add_identity(self, value: Value, output_name: str) -> None:
        self._nodes.append(helper.make_node("Identity", [value.name], [output_name]))

    def _create_name(self, prefix: str) -> str:
        return f"{prefix}_{next(self._name_indices)}"


def _define_operator(op_type: str, *, reflected: bool = False) -> Callable[[Value, Operand], Value]:
    def apply_operator(value: Value, other: Operand) -> Value:
        return value.graph.add_node(op_type, *((other, value) if reflected else (value, other)))

    return apply_operator


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph. A length or an index is an int64 tensor of shape (1,)."""

    graph: Graph
    name: str

    __array_ufunc__ = None  # makes `array * value` call `__rmul__`
    __add__ = __radd__ = _define_operator("Add")
    __mul__ = __rmul__ = _define_operator("Mul")
    __sub__ = _define_operator("Sub")
    __rsub__ = _define_operator("Sub", reflected=True)
    __truediv__ = __floordiv__ = _define_operator("Div")  # which truncates integers
    __rtruediv__ = _define_operator("Div", reflected=True)
    __mod__ = _define_operator("Mod")
    __matmul__ = _define_operator("MatMul")
    __and__ = _define_operator("And")
    __or__ = _define_operator("Or")
    __lt__ = _define_operator("Less")
    __gt__ = _define_operator("Greater")
    __ge__ = _define_operator("GreaterOrEqual")

    def apply(self, op_type: str, *other_inputs: Operand, **attributes: Any) -> Value:
        """Apply an operator whose first input is this value."""
        return self.graph.add_node(op_type, self, *other_inputs, **attributes)

    def __getitem__(self, key: slice | tuple[slice | None, ...]) -> Value:
        """Slice with a step of 1; None inserts an axis."""
        result = self
        for axis, part in enumerate(key if isinstance(key, tuple) else (key,)):
            if part is None:
                result = result.apply("Unsqueeze", [axis])
            elif part.start is not None or part.stop is not None:
                bounds = (part.start or 0, _END_INDEX if part.stop is None else part.stop)
                start, stop = (bound if isinstance(bound, Value) else [bound] for bound in bounds)
                result = result.apply("Slice", start, stop, [axis])
        return result

    def get_length(self) -> Value:
        """Return the size of the first axis."""
        return self.apply("Shape", end=1)

    def to_float(self) -> Value:
        return self.apply("Cast", to=TensorProto.FLOAT)

    def to_integer(self) -> Value:
        return self.apply("Cast", to=TensorProto.INT64)

    def square(self) -> Value:
        return self * self

    def log(self, base: float = np.e) -> Value:
        return self.apply("Log") / np.log(base).item()

    def reshape(self, shape: Sequence[int]) -> Value:
        return self.apply("Reshape", shape)

    def maximum(self, other: Operand) -> Value:
        return self.apply("Max", other)

    def minimum(self, other: Operand) -> Value:
        return self.apply("Min", other)

    def clip(self, lower: float, upper: float) -> Value:
        return self.maximum(lower).minimum(upper)

    def mean(self, axis: int, *, keepdims: bool = True) -> Value:
        return self.apply("ReduceMean", [axis], keepdims=int(keepdims))

    def max(self) -> Value:
        """Return the largest element, as a scalar."""
        return self.apply("ReduceMax", keepdims=0)

    def pad(self, before: int, after: int | Value, mode: str = "constant") -> Value:
        """Pad a vector."""
        amounts = [[before], after if isinstance(after, Value) else [after]]
        return self.apply("Pad", self.graph.add_node("Concat", *amounts, axis=0), mode=mode)

    def list_indices(self) -> Value:
        """Return 0, 1, ... up to this length."""
        return self.graph.add_node("Range", 0, self.apply("Squeeze"), 1)


def concatenate(values: Sequence[Value], axis: int = 0) -> Value:
    return values[0].apply("Concat", *values[1:], axis=axis)
