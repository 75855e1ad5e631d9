"""Converting a Keras head to ONNX."""

import logging

import keras
import numpy as np
import tf2onnx
from onnx.defs import has

from cnntrans_tf.engines.onnx_graph import OPSET
from cnntrans_tf.errors import InputError
from cnntrans_tf.export.onnx_head import OnnxHead, OnnxScorer
from cnntrans_tf.export.traced_head import TracedHead

logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)  # It logs what we raise.


def convert_head(head: keras.Model) -> bytes:
    """A model from the head's features, by name, to its outputs. It is checked against Keras."""
    traced = TracedHead(head)
    try:
        model, _ = tf2onnx.convert.from_function(traced.function, traced.specs, opset=OPSET)
    except Exception as error:  # Each op's converter raises what it likes.
        raise _refusal(f"the converter said: {error}") from error
    unknown = sorted({node.op_type for node in model.graph.node if not has(node.op_type)})
    if unknown:
        raise _refusal(f"ONNX has no op {', '.join(unknown)}")
    content = model.SerializeToString()
    _check(traced, content)
    return content


def _check(traced: TracedHead, content: bytes) -> None:
    """On random rows, of which one is padded."""
    random = np.random.default_rng(0)
    batch = {}
    for spec in traced.specs:
        shape = 2, spec.shape[1] or 5, spec.shape[2]
        is_ids = spec.name == "ids"
        values = (
            np.zeros(shape, np.int32) if is_ids else random.normal(size=shape).astype(np.float16)
        )
        if spec.shape[1] is None:
            values[0, 3:] = -1 if is_ids else 0
        batch[spec.name] = values
    try:
        found = OnnxScorer(OnnxHead(content))(batch)["probabilities"]
    except Exception as error:  # ONNX Runtime's errors have no base of their own.
        raise _refusal(f"ONNX Runtime said: {error}") from error
    if not np.allclose(found, traced(batch)["probabilities"], atol=1e-3):
        raise _refusal("it would give other probabilities")


def _refusal(cause: str) -> InputError:
    return InputError(
        f"The head cannot run in ONNX: {cause:.300}. Build it from other ops, or export a "
        "SavedModel."
    )
