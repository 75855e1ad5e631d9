"""Choosing the number type that the backbone computes in."""

import functools
import importlib.util
import os
from pathlib import Path

from cnntrans_tf.errors import missing_extra, unknown_name

# From the most exact to the least.
PRECISIONS = ("float32", "float16", "bfloat16", "int8")


def check_precision(precision: str) -> None:
    if precision not in ("auto", *PRECISIONS):
        raise unknown_name("precision", precision, ("auto", *PRECISIONS))
    if precision == "int8" and not has_int8():
        raise missing_extra("The precision int8", "int8")


def has_int8() -> bool:
    return all(map(importlib.util.find_spec, ("onnx", "onnxruntime")))


def precision_for(trained: str) -> str:
    """What a saved model runs in by default. A 16-bit type is only fast where `auto` picks one."""
    if trained == "int8":
        return "int8" if has_int8() else "float32"
    return "float32" if trained == "float32" else "auto"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cpu_flags() -> set[str]:
    """The processor's feature flags on Linux, and none elsewhere."""
    try:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    except OSError:
        return set()
    return {flag for line in lines if line.startswith("flags") for flag in line.split()}


@functools.cache
def resolve_precision(precision: str, avoids_gpu: bool = False) -> str:
    """`auto` is float16 on a GPU, bfloat16 on a CPU with instructions for it, else float32."""
    check_precision(precision)
    if precision != "auto":
        return precision
    import tensorflow as tf

    if not avoids_gpu and tf.config.get_visible_devices("GPU"):
        return "float16"
    return "bfloat16" if cpu_flags() & {"avx512_bf16", "amx_bf16"} else "float32"
