"""Choosing the number type that the backbone computes in."""

import functools
import importlib.util
from pathlib import Path

# From the most exact to the least.
PRECISIONS = ("float32", "float16", "bfloat16", "int8")
INT8_MODULES = ("onnx", "onnxruntime")


def auto_precision(on_gpu: bool) -> str:
    if on_gpu:
        return "float16"
    return "bfloat16" if cpu_flags() & {"avx512_bf16", "amx_bf16"} else "float32"


def precision_for(trained: str) -> str:
    """What a saved model runs in by default. A 16-bit type is only fast where `auto` picks one."""
    if trained == "int8" and all(map(importlib.util.find_spec, INT8_MODULES)):
        return "int8"
    return "float32" if trained in ("float32", "int8") else "auto"


@functools.cache
def cpu_flags() -> set[str]:
    """The processor's feature flags on Linux, and none elsewhere."""
    try:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    except OSError:
        return set()
    return {flag for line in lines if line.startswith("flags") for flag in line.split()}
