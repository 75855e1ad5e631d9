"""What the engines that run our ONNX graph share."""

import abc
import math
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np

from cnntrans_tf.backbone.architecture import Architecture
from cnntrans_tf.backbone.feature_names import Feature
from cnntrans_tf.backbone.tokenizer import Tokens
from cnntrans_tf.backbone.weights import Weights
from cnntrans_tf.engines.engine import CPU_BATCH_TOKENS, Engine, Forward
from cnntrans_tf.engines.onnx_encoder import EqualRows, OnnxEncoder
from cnntrans_tf.engines.onnx_graph import Graph, Value
from cnntrans_tf.runtime.cpu import cpu_streams

# From a graph's inputs, by name, to its outputs.
Session = Callable[[dict[str, np.ndarray]], Sequence[np.ndarray]]


class GraphEngine(Engine):
    """Rows of equal length share a batch, and each batch has its own share of the cores."""

    is_fused: ClassVar[bool]

    @abc.abstractmethod
    def compile(self, graph: Graph) -> Session:
        """It must be safe to call from several threads at once."""

    def read_weights(self) -> Weights:
        return self.backbone.checkpoint.read_weights()

    @property
    def streams(self) -> int:
        return cpu_streams()

    def batches(self, lengths: np.ndarray) -> list[np.ndarray]:
        """The largest go first, so that the streams end together."""
        order = np.argsort(lengths, kind="stable")
        batches = []
        for rows in np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1):
            count = math.ceil(len(rows) * lengths[rows[0]] / CPU_BATCH_TOKENS)
            batches += np.array_split(rows, min(count, len(rows)))
        return sorted(batches, key=lambda rows: -len(rows) * lengths[rows[0]])

    def load(self, features: Sequence[Feature]) -> Forward:
        architecture = self.backbone.checkpoint.architecture
        encoder, segments, states = encode_equal_rows(
            architecture, self.read_weights(), max(f.depth for f in features), self.is_fused
        )
        for number, value in enumerate(encoder.features(features, states, segments)):
            encoder.graph.output(f"feature_{number}", value)
        session = self.compile(encoder.graph)
        window = self.backbone.max_length

        def forward(tokens: Tokens) -> dict[Feature, np.ndarray]:
            shape = len(tokens.lengths), -1
            ids = tokens.ids.reshape(shape).astype(np.int64)
            segments = tokens.segments.reshape(shape).astype(np.int64)
            parts = [slice(start, start + window) for start in range(0, ids.shape[1], window)]
            outputs = [session({"ids": ids[:, p], "segments": segments[:, p]}) for p in parts]
            lengths = [ids[:, part].shape[1] for part in parts]
            return {
                feature: _join_windows(feature, values, lengths).astype(np.float16)
                for feature, *values in zip(features, *outputs, strict=True)
            }

        return forward


def encode_equal_rows(
    architecture: Architecture, weights: Weights, depth: int, fused: bool
) -> tuple[OnnxEncoder, Value, list[Value]]:
    """A graph of `ids` and `segments`: its encoder, that second input, and each layer's states."""
    graph = Graph()
    ids = graph.input("ids", np.int64, ["rows", "length"])
    segments = graph.input("segments", np.int64, ["rows", "length"])
    encoder = OnnxEncoder(EqualRows(graph, ids), architecture, weights, fused)
    return encoder, segments, encoder.layers(encoder.embed(ids, segments), range(depth))


def _join_windows(feature: Feature, values: list[np.ndarray], lengths: list[int]) -> np.ndarray:
    if len(values) == 1:
        return values[0]
    if not feature.is_stack:
        return np.concatenate(values, axis=1)
    if feature.kind == "max":
        return np.max(values, axis=0)
    return np.average(values, axis=0, weights=lengths)
