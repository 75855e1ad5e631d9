"""A head in ONNX, with the tuned layers under it. Running it needs no TensorFlow."""

import dataclasses
import functools
from collections.abc import Mapping

import numpy as np
import onnx
import safetensors.numpy

from cnntrans_tf.backbone.architecture import Architecture
from cnntrans_tf.backbone.feature_names import Feature, Tuning, tuning_sources
from cnntrans_tf.backbone.weights import Weights
from cnntrans_tf.engines.onnx_encoder import OnnxEncoder, PaddedRows
from cnntrans_tf.engines.onnx_graph import Graph, Value
from cnntrans_tf.engines.onnx_runtime import compile_graph
from cnntrans_tf.runtime.cpu import cpu_threads

# From the names that Keras's encoder stores its embeddings under.
_EMBEDDINGS = {
    "embeddings/token_embedding": "embeddings/ids",
    "embeddings/segment_embedding": "embeddings/segments",
    "embeddings/gamma": "embeddings/norm/gamma",
    "embeddings/beta": "embeddings/norm/beta",
}


@dataclasses.dataclass(frozen=True)
class OnnxTunedLayers:
    """`layers.TunedLayers` in ONNX ops. `content` is their weights, as safetensors."""

    architecture: Architecture
    tuning: Tuning
    content: bytes

    @property
    def depth(self) -> int:
        """How many frozen layers lie below."""
        return self.architecture.num_layers - self.tuning["count"]

    @property
    def sources(self) -> list[str]:
        stacks = [name for name in self.tuning["features"] if name != "tokens"]
        return tuning_sources(self.depth, stacks)

    def add_to(self, graph: Graph, frozen: Mapping[str, Value]) -> dict[str, Value]:
        """The features that they make, and the top layer's token mean as `embedding`."""
        source = frozen[self.sources[0]]
        if self.depth:
            size = graph.op("ReduceMax", graph.op("Abs", source), [2], keepdims=0)
            encoder = self._encoder(graph, graph.op("Greater", size, 0.0))
            x = encoder.rows.pack(source, self.architecture.hidden_dim)
        else:
            both = graph.cast(source, np.int64)
            ids, segments = (graph.op("Gather", both, place, axis=2) for place in range(2))
            encoder = self._encoder(graph, graph.op("Greater", ids, -1))
            x = encoder.embed(ids, segments)
        states = encoder.layers(x, range(self.depth, self.architecture.num_layers))
        features = [Feature(name, len(states)) for name in self.tuning["features"]]
        made = {"embedding": encoder.embedding(states[-1])}
        for feature, value in zip(features, encoder.features(features, states), strict=True):
            if feature.is_stack and self.depth:
                value = graph.op("Concat", frozen[f"{feature.kind}_{self.depth}"], value, axis=1)
            made[feature.kind] = value
        return made

    def _encoder(self, graph: Graph, is_token: Value) -> OnnxEncoder:
        weights: Weights = {
            _EMBEDDINGS.get(name, name.removeprefix("block_")): array
            for name, array in safetensors.numpy.load(self.content).items()
        }
        return OnnxEncoder(PaddedRows(graph, is_token), self.architecture, weights, fused=False)


@dataclasses.dataclass(frozen=True)
class OnnxHead:
    """`content` is an ONNX model whose inputs are named after features."""

    content: bytes
    tuned: OnnxTunedLayers | None = None

    @functools.cached_property
    def _model(self) -> onnx.ModelProto:
        return onnx.load_from_string(self.content)

    @property
    def num_classes(self) -> int:
        (output,) = (each for each in self._model.graph.output if each.name == "probabilities")
        return output.type.tensor_type.shape.dim[1].dim_value

    @property
    def names(self) -> list[str]:
        """The frozen features that it reads."""
        own = [value.name for value in self._model.graph.input]
        if self.tuned is None:
            return own
        frozen = [name for name in own if name not in self.tuned.tuning["features"]]
        return list(dict.fromkeys([*self.tuned.sources, *frozen]))

    def add_to(self, graph: Graph, frozen: Mapping[str, Value]) -> dict[str, Value]:
        """`probabilities`, and an `embedding` if it makes one of its own."""
        made = self.tuned.add_to(graph, frozen) if self.tuned else {}
        outputs = graph.include(self._model, {**frozen, **made})
        return outputs | {name: made[name] for name in made.keys() & {"embedding"}}


class OnnxScorer:
    """From the features in `names`, in the types that the cache keeps, to a head's outputs."""

    def __init__(self, head: OnnxHead) -> None:
        self.names = head.names
        self.size = len(head.content) + (len(head.tuned.content) if head.tuned else 0)
        graph = Graph()
        frozen = {name: graph.input(name, _type(name), [None] * 3) for name in self.names}
        self._outputs = head.add_to(graph, frozen)
        for name, value in self._outputs.items():
            graph.output(name, value)
        self._session = compile_graph(graph, cpu_threads())

    def __call__(self, batch: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        inputs = {name: batch[name].astype(_type(name), copy=False) for name in self.names}
        return dict(zip(self._outputs, self._session(inputs), strict=True))


def _type(feature: str) -> np.dtype:
    return np.dtype(np.int32 if feature == "ids" else np.float32)
