"""The engine for bfloat16 on a CPU, which ONNX Runtime does not have."""

import queue
import sys

import numpy as np

from cnntrans_tf.engines.graph_engine import GraphEngine, Session
from cnntrans_tf.engines.onnx_graph import Graph
from cnntrans_tf.runtime.cpu import cpu_threads

# OpenVINO reports to its maker as it is imported, unless its telemetry cannot be. Only its
# converter uses that, and we need neither.
for _unwanted in ("openvino_telemetry", "openvino.tools.ovc"):
    sys.modules.setdefault(_unwanted, None)  # type: ignore[arg-type]

import openvino  # noqa: E402

_TYPES = {"float32": "f32", "bfloat16": "bf16"}


class OpenVinoEngine(GraphEngine):
    is_fused = False

    def compile(self, graph: Graph) -> Session:
        core = openvino.Core()
        model = core.read_model(graph.model().SerializeToString())
        for parameter in model.get_parameters():
            weight = graph.weights.get(parameter.get_friendly_name())
            if weight is not None:
                constant = openvino.op.Constant(weight, shared_memory=True)
                parameter.output(0).replace(constant.output(0))
                model.remove_parameter(parameter)
        settings = {
            "INFERENCE_PRECISION_HINT": _TYPES[self.precision],
            "NUM_STREAMS": self.streams,
            "INFERENCE_NUM_THREADS": cpu_threads(),
            "ENABLE_HYPER_THREADING": True,
            "ENABLE_CPU_PINNING": False,  # Several processes would all take the same cores.
        }
        compiled = core.compile_model(model, "CPU", settings)
        idle: queue.SimpleQueue[openvino.InferRequest] = queue.SimpleQueue()
        for _ in range(self.streams):
            idle.put(compiled.create_infer_request())

        def run(inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
            request = idle.get()
            try:
                request.start_async(inputs)
                request.wait()
                return [tensor.data.copy() for tensor in request.output_tensors]
            finally:
                idle.put(request)

        return run
