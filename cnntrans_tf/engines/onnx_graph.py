"""Writing an ONNX graph, op by op."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

Value = str  # The name of a tensor in a graph.
Shape = Sequence[int | str | None]
OPSET = 18
# By an op's prefix, its domain and version. Only ONNX Runtime has those of `ort`.
_DOMAINS = {"": ("", OPSET), "ml": ("ai.onnx.ml", 2), "ort": ("com.microsoft", 1)}
_SMALL_BYTES = 1024


class Graph:
    """Large constants stay in `weights`, outside the model, which could not pass 2 GiB."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.weights: dict[Value, np.ndarray] = {}
        self._seen: dict[int, tuple[np.ndarray, Value]] = {}  # By identity, so each is stored once.
        self._names = (f"t.{number}" for number in itertools.count())

    def input(self, name: str, dtype: DTypeLike, shape: Shape) -> Value:
        self.inputs.append(helper.make_tensor_value_info(name, _type(dtype), shape))
        return name

    def output(
        self, name: str, value: Value, shape: Shape | None = None, dtype: DTypeLike = np.float32
    ) -> None:
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.outputs.append(helper.make_tensor_value_info(name, _type(dtype), shape))

    def constant(self, value: ArrayLike) -> Value:
        """Python's floats become float32, and its whole numbers int64."""
        given = np.asarray(value)
        if id(given) not in self._seen:
            array = given.astype(np.float32) if given.dtype == np.float64 else given
            self._seen[id(given)] = given, self._add_constant(next(self._names), array)
        return self._seen[id(given)][1]

    def include(self, model: onnx.ModelProto, inputs: Mapping[str, Value]) -> dict[str, Value]:
        """Runs another model, whose inputs and outputs go by name."""
        prefix = f"{next(self._names)}/"
        inner = onnx.compose.add_prefix_graph(model.graph, prefix)
        for value in inner.input:
            given = inputs[value.name.removeprefix(prefix)]
            self.nodes.append(helper.make_node("Identity", [given], [value.name]))
        self.nodes += inner.node
        for tensor in inner.initializer:
            self._add_constant(tensor.name, numpy_helper.to_array(tensor))
        return {value.name.removeprefix(prefix): value.name for value in inner.output}

    def _add_constant(self, name: Value, array: np.ndarray) -> Value:
        if array.nbytes <= _SMALL_BYTES:
            self.constants.append(numpy_helper.from_array(array, name))
        else:
            self.weights[name] = np.ascontiguousarray(array)
        return name

    def op(self, kind: str, *inputs: Value | ArrayLike, **attributes: Any) -> Value:
        return self.ops(1, kind, *inputs, **attributes)[0]

    def ops(
        self, count: int, kind: str, *inputs: Value | ArrayLike, **attributes: Any
    ) -> list[Value]:
        """An op with so many outputs. One of ONNX Runtime's own is named as in `ort.Attention`."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        outputs = [next(self._names) for _ in range(count)]
        family, _, kind = kind.rpartition(".")
        domain = _DOMAINS[family][0]
        self.nodes.append(helper.make_node(kind, names, outputs, domain=domain, **attributes))
        return outputs

    def cast(self, value: Value, dtype: DTypeLike) -> Value:
        return self.op("Cast", value, to=_type(dtype))

    def model(self, weights: Sequence[onnx.TensorProto] = ()) -> onnx.ModelProto:
        """`weights` say where the large constants are. Any others become inputs."""
        placed = {tensor.name for tensor in weights}
        open_weights = [
            helper.make_tensor_value_info(name, _type(array.dtype), array.shape)
            for name, array in self.weights.items()
            if name not in placed
        ]
        inputs = [*self.inputs, *open_weights]
        constants = [*self.constants, *weights]
        graph = helper.make_graph(self.nodes, "cnntrans_tf", inputs, self.outputs, constants)
        used = {"", *(node.domain for node in self.nodes)}
        opsets = [helper.make_opsetid(*each) for each in _DOMAINS.values() if each[0] in used]
        return helper.make_model(graph, ir_version=8, opset_imports=opsets)

    def external_weights(self, file: str) -> list[onnx.TensorProto]:
        """The large constants, as if they lay end to end in a `file`."""
        tensors = []
        offset = 0
        for name, array in self.weights.items():
            tensor = onnx.TensorProto(name=name, data_type=_type(array.dtype), dims=array.shape)
            tensor.data_location = onnx.TensorProto.EXTERNAL
            for key, value in {"location": file, "offset": offset, "length": array.nbytes}.items():
                tensor.external_data.add(key=key, value=str(value))
            tensors.append(tensor)
            offset += array.nbytes
        return tensors


def _type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
