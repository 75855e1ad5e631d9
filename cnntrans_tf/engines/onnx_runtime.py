"""The engine for float32 and int8 on a CPU, and the quantising of its weights."""

import numpy as np
import onnxruntime

from cnntrans_tf.backbone.checkpoint import Checkpoint
from cnntrans_tf.backbone.tokenizer import Tokenizer
from cnntrans_tf.backbone.weights import Weights, kept_on_disk
from cnntrans_tf.data.examples import Examples
from cnntrans_tf.engines.graph_engine import GraphEngine, Session, encode_equal_rows
from cnntrans_tf.engines.onnx_graph import Graph
from cnntrans_tf.engines.sessions import open_session, session_options
from cnntrans_tf.runtime.cpu import cpu_threads

# Only to find the channels that run large, which depends little on the text.
PROBES = [
    "Why has my order not arrived yet? I paid for it on 12 May, and nobody answers!",
    "A slow, clumsy film, though its last half hour is wonderful.",
    "The company's shares fell 4.5% on Tuesday after it cut its forecast (again).",
    "Who wrote the first dictionary?",
    "ok thanks",
    'She said: "Rivers flood in spring; so the village, which lies low, built a wall." It held.',
]
_SMOOTHING = 0.5  # How much of a channel's size moves from its activations into its weights.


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


def quantize(kernel: np.ndarray, largest: np.ndarray) -> Weights:
    """The matrix as `int8` with `scales` for its columns, and the `evening` of its input.

    A few of BERT's channels take `largest` values that are many times the rest's, and would leave
    those only a few of the 256 steps. Dividing them down, and their weights up, changes no product.
    """
    usual = max(float(np.quantile(largest, 0.9)), 1e-6)
    factors = np.maximum(largest / usual, 1) ** _SMOOTHING
    values, scales = quantize_columns(kernel * factors[:, None])
    return {"int8": values, "scales": scales, "evening": (1 / factors).astype(np.float32)}


def quantize_columns(kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Int8 values and each column's scale.

    Without VNNI, a CPU adds the products of two neighbouring rows in 16 bits. Keeping every such
    pair within 128 means that none overflows, so all CPUs give the same sums.
    """
    pairs = np.pad(kernel, [(0, len(kernel) % 2), (0, 0)]).reshape(-1, 2, kernel.shape[1])
    largest = np.maximum(np.abs(pairs.sum(axis=1)).max(axis=0), np.abs(kernel).max(axis=0))
    scales = (np.maximum(largest, 1e-12) / 127).astype(np.float32)
    return np.rint(kernel / scales).astype(np.int8), scales
