"""`Encoder`'s forward pass on packed tokens, as an ONNX Runtime session."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnxruntime
from onnx import NodeProto, TensorProto, helper, numpy_helper

from cnntrans_tf.backbone.architecture import Architecture
from cnntrans_tf.backbone.converted import Arrays

FEEDS = ("ids", "segments", "positions", "query", "key", "value", "merge", "attention_bias")
LINEARS = ("qkv", "project", "expand", "contract")
_OWN = "com.microsoft"
_OWN_OPS = {"DynamicQuantizeMatMul", "FastGelu", "FusedMatMul", "Gelu"}


def open_session(
    architecture: Architecture, weights: Arrays, threads: int, extra: Sequence[str] = ()
) -> onnxruntime.InferenceSession:
    """Its outputs are `states_0` and on, and the `extra` ones. A matrix may be float32 or int8."""
    onnxruntime.disable_telemetry_events()  # For a program that had imported it before we did.
    graph = _Graph(architecture, weights)
    outputs = [*graph.encoder(), *extra]
    types = dict.fromkeys(FEEDS, TensorProto.INT32) | {"attention_bias": TensorProto.FLOAT}
    model = helper.make_model(
        helper.make_graph(
            graph.nodes,
            "encoder",
            [helper.make_tensor_value_info(name, kind, None) for name, kind in types.items()],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            [numpy_helper.from_array(value, name) for name, value in graph.constants.items()],
        ),
        ir_version=9,
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(_OWN, 1)],
    )
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.enable_mem_pattern = False  # No two batches have the same shape.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )


class _Graph:
    def __init__(self, architecture: Architecture, weights: Arrays) -> None:
        self.architecture = architecture
        self.weights = weights
        self.nodes: list[NodeProto] = []
        self.constants: dict[str, np.ndarray] = {}

    def encoder(self) -> list[str]:
        tokens, segments, positions = (
            self.op("Gather", f"embeddings/{name}", name) for name in FEEDS[:3]
        )
        x, states = self.norm("embeddings/norm", self.op("Add", tokens, segments), positions), []
        for layer in range(self.architecture.num_layers):
            x = self.block(str(layer), x)
            states.append(self.op("Identity", x, output=f"states_{layer}"))
        return states

    def block(self, name: str, x: str) -> str:
        hidden, scale = self.architecture.hidden_dim, self.architecture.query_scale
        vectors = self.rows(self.linear(f"{name}/qkv", x), hidden // self.architecture.num_heads)
        query, key, value = (self.op("Gather", vectors, index) for index in FEEDS[3:6])
        scores = self.op("FusedMatMul", query, key, transB=1, alpha=scale)
        weights = self.op("Softmax", self.op("Add", scores, "attention_bias"))
        context = self.rows(
            self.op("MatMul", weights, value), hidden // self.architecture.num_heads
        )
        merged = self.rows(self.op("Gather", context, "merge"), hidden)
        x = self.norm(f"{name}/attention_norm", self.linear(f"{name}/project", merged), x)
        activation = "Gelu" if self.architecture.activation == "gelu" else "FastGelu"
        wide = self.op(activation, self.linear(f"{name}/expand", x))
        return self.norm(f"{name}/output_norm", self.linear(f"{name}/contract", wide), x)

    def linear(self, name: str, x: str) -> str:
        if f"{name}/kernel" in self.weights:
            x = self.op("Identity", x, output=f"{name}/input")
            return self.op("Add", self.op("MatMul", x, f"{name}/kernel"), f"{name}/bias")
        x = self.op("Mul", x, f"{name}/evening")
        return self.op(
            "DynamicQuantizeMatMul", x, f"{name}/int8", f"{name}/scales", "", f"{name}/bias"
        )

    def norm(self, name: str, x: str, residual: str) -> str:
        inputs = (self.op("Add", x, residual), f"{name}/gamma", f"{name}/beta")
        return self.op("LayerNormalization", *inputs, epsilon=self.architecture.epsilon)

    def rows(self, x: str, width: int) -> str:
        self.constants[f"width_{width}"] = np.array([-1, width])
        return self.op("Reshape", x, f"width_{width}")

    def op(self, kind: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        self.constants |= {name: self.weights[name] for name in inputs if name in self.weights}
        output, domain = output or f"{kind}_{len(self.nodes)}", _OWN if kind in _OWN_OPS else ""
        self.nodes.append(helper.make_node(kind, inputs, [output], domain=domain, **attributes))
        return output
