"""The backbone as ONNX ops. Its tokens lie end to end, and only attention sees them as rows."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from cnntrans_tf.backbone.architecture import MAX_DISTANCE, Architecture, relative_buckets
from cnntrans_tf.backbone.families import FAMILIES
from cnntrans_tf.backbone.feature_names import Feature
from cnntrans_tf.backbone.weights import RELATIVE_BIAS, Weights
from cnntrans_tf.engines.onnx_graph import Graph, Value

_MASKED = -3e4  # Far enough down for softmax to give exactly zero.
_ZERO_POINT = np.uint8(128)


class EqualRows:
    """A batch whose rows are all as long, so that nothing is padded or masked.

    `like` is any `[rows, length]` tensor of the batch.
    """

    mask: Value | None = None  # Float32 `[rows, length]`, with 1 for a token.

    def __init__(self, graph: Graph, like: Value) -> None:
        self.graph = graph
        self.shape = graph.op("Shape", like)
        self.steps = graph.op("Range", 0, graph.op("Gather", self.shape, 1), 1)
        self._shapes: dict[tuple[int, ...], Value] = {}

    def positions(self) -> Value:
        return self.pack(self.graph.op("Expand", self.steps, self.shape))

    def pack(self, x: Value, *tail: int) -> Value:
        """From `[rows, length, ...]` to `[tokens, *tail]`."""
        return self.graph.op("Reshape", x, [-1, *tail])

    def unpack(self, x: Value, *tail: int) -> Value:
        """From `[tokens, ...]` to `[rows, length, *tail]`."""
        if tail not in self._shapes:
            self._shapes[tail] = self.graph.op("Concat", self.shape, list(tail), axis=0)
        return self.graph.op("Reshape", x, self._shapes[tail])

    def split_heads(self, qkv: Value, heads: int, size: int) -> list[Value]:
        """Q and V as `[rows, heads, length, size]`, and between them K transposed."""
        parts = self.graph.ops(3, "Split", self.unpack(qkv, 3 * heads, size), [heads] * 3, axis=2)
        orders = zip(parts, ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]), strict=True)
        return [self.graph.op("Transpose", part, perm=order) for part, order in orders]

    def merge_heads(self, x: Value, heads: int, size: int) -> Value:
        """From `[rows, heads, length, size]` to `[tokens, hidden]`."""
        return self.pack(self.graph.op("Transpose", x, perm=[0, 2, 1, 3]), heads * size)


class PaddedRows(EqualRows):
    """A batch that is padded after each row's last token. No work goes into the padding."""

    mask: Value

    def __init__(self, graph: Graph, is_token: Value) -> None:
        super().__init__(graph, is_token)
        self.mask = graph.cast(is_token, np.float32)
        flat = graph.op("Reshape", graph.cast(is_token, np.int64), [-1])
        self._tokens = graph.op("Reshape", graph.op("NonZero", flat), [-1])
        # Padding repeats its row's last token, so one row's values never reach another's.
        places = graph.op("Sub", graph.op("CumSum", flat, 0), 1)
        self._places = graph.op("Reshape", places, self.shape)
        self._by_heads: dict[int, list[Value]] = {}

    def pack(self, x: Value, *tail: int) -> Value:
        return self.graph.op("Gather", super().pack(x, *tail), self._tokens)

    def unpack(self, x: Value, *tail: int) -> Value:
        return self.graph.op("Gather", x, self._places)

    def split_heads(self, qkv: Value, heads: int, size: int) -> list[Value]:
        """One gather pads, splits and transposes. Runtimes fold K's last step into its product."""
        vectors = self.graph.op("Reshape", qkv, [-1, size])
        query, key, value = (self.graph.op("Gather", vectors, n) for n in self._indices(heads)[:3])
        return [query, self.graph.op("Transpose", key, perm=[0, 1, 3, 2]), value]

    def merge_heads(self, x: Value, heads: int, size: int) -> Value:
        vectors = self.graph.op("Reshape", x, [-1, size])
        merged = self.graph.op("Gather", vectors, self._indices(heads)[3])
        return self.graph.op("Reshape", merged, [-1, heads * size])

    def _indices(self, heads: int) -> list[Value]:
        """Those of Q, K and V, and those that merge the heads again. All layers share them."""
        if heads not in self._by_heads:
            op = self.graph.op
            numbers = np.arange(3 * heads).reshape(3, heads, 1)
            firsts = op("Mul", op("Unsqueeze", self._places, [1]), 3 * heads)
            split = [op("Add", firsts, part) for part in numbers]
            length = op("Gather", self.shape, 1)
            tokens = op("Unsqueeze", self._tokens, [1])
            starts = op("Add", op("Mul", op("Div", tokens, length), heads), np.arange(heads))
            merge = op("Add", op("Mul", starts, length), op("Mod", tokens, length))
            self._by_heads[heads] = [*split, merge]
        return self._by_heads[heads]


@dataclasses.dataclass
class OnnxEncoder:
    """Adds a backbone's layers to a graph.

    Attributes:
        weights: A linear layer has a float32 `kernel`, or what `quantize` makes of that.
        fused: Whether to use ONNX Runtime's own ops, which are faster there than the standard ones.
        linear_inputs: What has gone into each linear layer, by its name.
    """

    rows: EqualRows
    architecture: Architecture
    weights: Weights
    fused: bool
    linear_inputs: dict[str, Value] = dataclasses.field(default_factory=dict)

    @property
    def graph(self) -> Graph:
        return self.rows.graph

    def embed(self, ids: Value, segments: Value) -> Value:
        """From `[rows, length]` to the first layer's input."""
        places = {
            "ids": self.rows.pack(ids),
            "segments": self.rows.pack(segments),
            "positions": self.rows.positions(),
        }
        tokens, segments, positions = (
            self.graph.op("Gather", self.weights[f"embeddings/{name}"], rows)
            for name, rows in places.items()
        )
        both = self.graph.op("Add", tokens, segments)
        return _OnnxOps(self, "embeddings").add_and_norm("norm", both, positions)

    def layers(self, x: Value, numbers: range) -> list[Value]:
        """The output of each."""
        states = []
        for number in numbers:
            x = FAMILIES[self.architecture.family].block(_OnnxOps(self, str(number)), x)
            states.append(x)
        return states

    def features(
        self, features: Sequence[Feature], states: Sequence[Value], segments: Value = ""
    ) -> list[Value]:
        """Stacks and padded token states, from the first layers' `states`.

        Only the stacks of a pair's own texts need the `segments`.
        """
        graph = self.graph
        rows = [self.rows.unpack(x, self.architecture.hidden_dim) for x in states]

        def value(feature: Feature) -> Value:
            if feature.is_stack:
                pool = self._pooling(feature.kind, segments)
                return graph.op("Concat", *map(pool, rows[: feature.depth]), axis=1)
            x = rows[feature.depth - 1]
            if self.rows.mask is None:
                return x
            return graph.op("Mul", x, graph.op("Unsqueeze", self.rows.mask, [2]))

        return list(map(value, features))

    def embedding(self, states: Value) -> Value:
        """One layer's token mean, `[rows, hidden]`."""
        (mean,) = self.features([Feature("mean", 1)], [states])
        return self.graph.op("Squeeze", mean, [1])

    @functools.cached_property
    def zero_points(self) -> Value:
        """One for each token, to quantise it by."""
        count = self.graph.op("Shape", self.rows.positions())
        return self.graph.op("Expand", _ZERO_POINT, count)

    @functools.cached_property
    def key_mask(self) -> Value:
        """As ONNX Runtime's own attention takes it, if there is padding."""
        return self.graph.cast(self.rows.mask, np.int32) if self.rows.mask else ""

    @functools.cached_property
    def distance_bias(self) -> Value | None:
        """MPNet's, `[1, heads, length, length]`."""
        if not self.architecture.relative_buckets:
            return None
        graph = self.graph
        buckets = relative_buckets(self.architecture.relative_buckets)
        table = self.weights[RELATIVE_BIAS][buckets].T[None]
        offsets = graph.op("Sub", self.rows.steps, graph.op("Unsqueeze", self.rows.steps, [1]))
        places = graph.op("Clip", graph.op("Add", offsets, MAX_DISTANCE), 0, 2 * MAX_DISTANCE)
        return graph.op("Gather", table, places, axis=2)

    @functools.cached_property
    def distance_rows(self) -> list[Value]:
        """DeBERTa's, for the offsets from `1 - length` to `length`, and for their negatives."""
        op = self.graph.op
        length = op("Gather", self.rows.shape, 1)
        offsets = op("Range", op("Sub", 1, length), op("Add", length, 1), 1)
        middle = self.architecture.max_sequence_length
        table = self.architecture.distance_rows()
        return [op("Gather", table, op(kind, middle, offsets)) for kind in ("Add", "Sub")]

    def by_token(self, vectors: Value, by_offset: Value) -> Value:
        """Each vector's product with the offset of every token from it, as in Keras's encoder."""
        op = self.graph.op
        length, first, shape = self._shifts
        products = op("MatMul", vectors, op("Transpose", by_offset, perm=[0, 2, 1]))
        flat = op("Slice", op("Reshape", products, [0, 0, -1]), first, [-1], [2])
        return op("Slice", op("Reshape", flat, shape), [0], length, [3])

    @functools.cached_property
    def _shifts(self) -> tuple[Value, Value, Value]:
        op = self.graph.op
        length = op("Gather", self.rows.shape, [1])
        return length, op("Sub", length, 1), op("Concat", [0, 0], length, [-1], axis=0)

    @functools.cached_property
    def attention_bias(self) -> Value | None:
        """For padding and distances. It broadcasts to `[rows, heads, length, length]`."""
        graph = self.graph
        bias = self.distance_bias
        if self.rows.mask is None:
            return bias
        padding = graph.op("Mul", graph.op("Sub", 1.0, self.rows.mask), _MASKED)
        padding = graph.op("Unsqueeze", padding, [1, 2])
        return graph.op("Add", bias, padding) if bias else padding

    def _pooling(self, kind: str, segments: Value) -> Callable[[Value], Value]:
        """From `[rows, length, hidden]` to `[rows, 1, hidden]`."""
        graph = self.graph
        if kind == "cls":
            return lambda x: graph.op("Gather", x, [0], axis=1)
        if kind == "max":
            return lambda x: graph.op("ReduceMax", x, [1])
        chosen = self.rows.mask or graph.op("Expand", 1.0, self.rows.shape)
        if kind != "mean":
            is_own = graph.op("Equal", segments, int(kind == "second"))
            chosen = graph.op("Mul", chosen, graph.cast(is_own, np.float32))
        chosen = graph.op("Unsqueeze", chosen, [1])
        count = graph.op("Max", graph.op("ReduceSum", chosen, [2]), 1.0)
        shares = graph.op("Div", chosen, count)
        return lambda x: graph.op("MatMul", shares, x)


class _OnnxOps:
    """`BlockOps` on the weights whose names start with `scope`."""

    def __init__(self, encoder: OnnxEncoder, scope: str) -> None:
        self.encoder = encoder
        self.scope = scope
        self.rows = encoder.rows
        self.sizes = encoder.architecture
        self.op = encoder.graph.op

    def attention(self, name: str, x: Value) -> Value:
        hidden = self.sizes.hidden_dim
        if self.encoder.fused and not self.sizes.position_buckets:
            return self.rows.pack(self._fused_attention(name, x), hidden)
        heads = self.sizes.num_heads
        query, key, value = self.rows.split_heads(self.linear(name, x), heads, hidden // heads)
        scores = self.op("MatMul", query, key)
        if self.sizes.position_buckets:
            scores = self.op("Add", scores, self._distance_scores(query, key))
        scores = self.op("Mul", scores, self.sizes.query_scale)
        if self.encoder.attention_bias:
            scores = self.op("Add", scores, self.encoder.attention_bias)
        context = self.op("MatMul", self.op("Softmax", scores), value)
        return self.rows.merge_heads(context, heads, hidden // heads)

    def queried(self, x: Value) -> Value:
        return x

    def linear(self, name: str, x: Value) -> Value:
        self.encoder.linear_inputs[f"{self.scope}/{name}"] = x
        if self._is_quantized(name):
            product = self._int8_product(name, x)
        else:
            product = self.op("MatMul", x, self._weight(name, "kernel"))
        return self.op("Add", product, self._weight(name, "bias"))

    def activation(self, x: Value) -> Value:
        """Runtimes find these forms of GELU, and run each as one op."""
        if self.sizes.activation == "gelu":
            curve = self.op("Erf", self.op("Div", x, math.sqrt(2)))
        else:
            cubic = self.op("Add", x, self.op("Mul", self.op("Pow", x, 3.0), 0.044715))
            curve = self.op("Tanh", self.op("Mul", cubic, math.sqrt(2 / math.pi)))
        return self.op("Mul", self.op("Mul", x, self.op("Add", curve, 1.0)), 0.5)

    def add_and_norm(self, name: str, x: Value, residual: Value) -> Value:
        scales = self._weight(name, "gamma"), self._weight(name, "beta")
        both = self.op("Add", x, residual)
        return self.op("LayerNormalization", both, *scales, epsilon=self.sizes.epsilon)

    def _distance_scores(self, query: Value, transposed_key: Value) -> Value:
        """DeBERTa's, of each query with its distance to a key, and of each key with that."""
        swap = functools.partial(self.op, "Transpose", perm=[0, 1, 3, 2])
        ahead, behind = self.encoder.distance_rows
        keys = self.op("Gather", self._weight("distances", "keys"), ahead, axis=1)
        queries = self.op("Gather", self._weight("distances", "queries"), behind, axis=1)
        of_keys = swap(self.encoder.by_token(swap(transposed_key), queries))
        return self.op("Add", self.encoder.by_token(query, keys), of_keys)

    def _fused_attention(self, name: str, x: Value) -> Value:
        hidden = self.sizes.hidden_dim
        heads = self.sizes.num_heads
        mask = self.encoder.key_mask
        bias = self.encoder.distance_bias or ""
        if self._is_quantized(name):
            qkv = self.rows.unpack(self.linear(name, x), 3 * hidden)
            parts = self.encoder.graph.ops(3, "Split", qkv, [hidden] * 3, axis=2)
            return self.op("ort.MultiHeadAttention", *parts, "", mask, bias, num_heads=heads)
        weights = self._weight(name, "kernel"), self._weight(name, "bias")
        rows = self.rows.unpack(x, hidden)
        return self.op("ort.Attention", rows, *weights, mask, "", bias, num_heads=heads)

    def _int8_product(self, name: str, x: Value) -> Value:
        """Each token has its own scale, so that no row's values depend on another's."""
        x = self.op("Mul", x, self._weight(name, "evening"))
        scale = self.op("Mul", self.op("ReduceMax", self.op("Abs", x), [1]), 1 / 127)
        scales = self.op("Reshape", scale, [-1])
        quantized = self.op("QuantizeLinear", x, scales, self.encoder.zero_points, axis=0)
        kernel = self._weight(name, "int8"), 1.0, self._weight(name, "scales")
        product = self.op("ort.MatMulIntegerToFloat", quantized, *kernel, _ZERO_POINT)
        return self.op("Mul", product, scale)

    def _is_quantized(self, name: str) -> bool:
        return f"{self.scope}/{name}/int8" in self.encoder.weights

    def _weight(self, layer: str, name: str) -> np.ndarray:
        return self.encoder.weights[f"{self.scope}/{layer}/{name}"]
