"""Opening an ONNX model in ONNX Runtime. This is all that running an export needs."""

from pathlib import Path

import onnxruntime


def session_options(threads: int) -> onnxruntime.SessionOptions:
    onnxruntime.disable_telemetry_events()  # For a program that had imported it before we did.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.enable_mem_pattern = False  # No two batches have the same shape.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def open_session(
    model: bytes | Path, options: onnxruntime.SessionOptions
) -> onnxruntime.InferenceSession:
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
