"""A little of NumPy's interface on an ONNX graph, so that a rule is written once for both."""

import dataclasses
import types
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cnntrans_tf.engines.onnx_graph import Graph, Value


def _operator(
    kind: str, gives: type | None = None, is_reversed: bool = False
) -> Callable[..., Any]:
    def apply(self: "Array", other: object) -> "Array":
        values = [self.value, self.like(other)]
        return self.made(kind, *values[:: -1 if is_reversed else 1], dtype=gives)

    return apply


@dataclasses.dataclass(frozen=True, eq=False)
class Array:
    """A tensor in a graph. Its `shape` is known only where it was given."""

    graph: Graph
    value: Value
    dtype: DTypeLike = np.float32
    shape: tuple[int | None, ...] = ()

    __array_ufunc__ = None  # So that NumPy leaves `array * self` to us.
    __add__ = __radd__ = _operator("Add")
    __sub__ = _operator("Sub")
    __rsub__ = _operator("Sub", is_reversed=True)
    __mul__ = __rmul__ = _operator("Mul")
    __truediv__ = _operator("Div")
    __gt__ = _operator("Greater", bool)
    __lt__ = _operator("Less", bool)
    __ge__ = _operator("GreaterOrEqual", bool)
    __and__ = _operator("And")
    __or__ = _operator("Or")

    def __neg__(self) -> "Array":
        return self.made("Neg", self.value)

    def __invert__(self) -> "Array":
        return self.made("Not", self.value)

    def like(self, other: object) -> Value | np.ndarray:
        return other.value if isinstance(other, Array) else np.asarray(other, self.dtype)

    def made(
        self, kind: str, *inputs: Any, dtype: DTypeLike | None = None, **attributes: Any
    ) -> "Array":
        value = self.graph.op(kind, *inputs, **attributes)
        return Array(self.graph, value, dtype or self.dtype, self.shape)


def _function(kind: str) -> Callable[[Array], Array]:
    return lambda x: x.made(kind, x.value)


def _reduction(kind: str) -> Callable[..., Array]:
    return lambda x, axis, keepdims=False: x.made(kind, x.value, [axis], keepdims=int(keepdims))


def _any(x: Array, axis: int, keepdims: bool = False) -> Array:
    return OPS.sum(Array(x.graph, x.graph.cast(x.value, np.int64), np.int64), axis, keepdims) > 0


def _where(condition: Array, yes: Array | int, no: Array | int) -> Array:
    """Of whole numbers."""
    values = (each.value if isinstance(each, Array) else each for each in (yes, no))
    return condition.made("Where", condition.value, *values, dtype=np.int64)


def _argmax(x: Array, axis: int, keepdims: bool = False) -> Array:
    return x.made("ArgMax", x.value, dtype=np.int64, axis=axis, keepdims=int(keepdims))


# It stands where `numpy` or `keras.ops` would.
OPS: Any = types.SimpleNamespace(
    any=_any,
    argmax=_argmax,
    concatenate=lambda xs, axis: xs[0].made("Concat", *(x.value for x in xs), axis=axis),
    equal=_operator("Equal", bool),
    expand_dims=lambda x, axis: x.made("Unsqueeze", x.value, [axis]),
    log=_function("Log"),
    matmul=_operator("MatMul"),
    maximum=_operator("Max"),
    mean=_reduction("ReduceMean"),
    min=_reduction("ReduceMin"),
    sqrt=_function("Sqrt"),
    sum=_reduction("ReduceSum"),
    take=lambda x, index, axis: x.made("Gather", x.value, index, axis=axis),
    where=_where,
)
