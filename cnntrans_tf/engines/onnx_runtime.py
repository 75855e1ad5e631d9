"""The engine for float32 and int8 on a CPU."""

import numpy as np
import onnxruntime

from cnntrans_tf.backbone.checkpoint import Checkpoint
from cnntrans_tf.backbone.tokenizer import Tokenizer
from cnntrans_tf.backbone.weights import Weights, kept_on_disk
from cnntrans_tf.data.examples import Examples
from cnntrans_tf.engines.graph_engine import GraphEngine, Session, encode_equal_rows
from cnntrans_tf.engines.int8 import PROBES, quantize
from cnntrans_tf.engines.onnx_graph import Graph
from cnntrans_tf.engines.sessions import open_session, session_options
from cnntrans_tf.runtime.cpu import cpu_threads


class OnnxRuntimeEngine(GraphEngine):
    is_fused = True

    def read_weights(self) -> Weights:
        if self.precision == "int8":
            return int8_weights(self.backbone.checkpoint)
        return super().read_weights()

    def compile(self, graph: Graph) -> Session:
        # Each stream's own thread works too.
        return compile_graph(graph, cpu_threads() - self.streams + 1)


def compile_graph(graph: Graph, threads: int) -> Session:
    options = session_options(threads)
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in graph.weights.values()]
    options.add_external_initializers(list(graph.weights), values)  # The session copies them.
    model = graph.model(graph.external_weights("unused"))
    session = open_session(model.SerializeToString(), options)
    return lambda inputs: session.run(None, inputs)


def int8_weights(checkpoint: Checkpoint) -> Weights:
    return kept_on_disk(checkpoint, "int8", _quantize)


def _quantize(checkpoint: Checkpoint) -> Weights:
    """With the largest value that each channel of each linear layer takes on a few texts."""
    weights = checkpoint.read_weights()
    sizes = checkpoint.architecture
    encoder, _, _ = encode_equal_rows(sizes, weights, sizes.num_layers, fused=False)
    for name, value in encoder.linear_inputs.items():
        encoder.graph.output(name, value)
    session = compile_graph(encoder.graph, cpu_threads())
    tokenizer = Tokenizer(checkpoint.vocabulary, sizes.max_sequence_length)
    outputs = [
        session(
            {"ids": row[None, :, 0].astype(np.int64), "segments": row[None, :, 1].astype(np.int64)}
        )
        for row in tokenizer.token_ids(Examples(PROBES))
    ]
    for name, *values in zip(encoder.linear_inputs, *outputs, strict=True):
        largest = np.abs(np.concatenate(values)).max(axis=0)
        parts = quantize(weights.pop(f"{name}/kernel"), largest)
        weights |= {f"{name}/{part}": array for part, array in parts.items()}
    return weights
