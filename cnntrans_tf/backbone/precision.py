"""Choosing the number type that the backbone computes in."""

import functools
from pathlib import Path

from cnntrans_tf.errors import unknown_name

# From the most exact to the least.
PRECISIONS = ("float32", "float16", "bfloat16")


def check_precision(precision: str) -> None:
    if precision not in ("auto", *PRECISIONS):
        raise unknown_name("precision", precision, ("auto", *PRECISIONS))


def cpu_flags() -> set[str]:
    """The processor's feature flags on Linux, and none elsewhere."""
    try:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    except OSError:
        return set()
    return {flag for line in lines if line.startswith("flags") for flag in line.split()}


@functools.cache
def resolve_precision(precision: str) -> str:
    """`auto` is float16 on a GPU, bfloat16 on a CPU with instructions for it, else float32."""
    check_precision(precision)
    if precision != "auto":
        return precision
    import tensorflow as tf

    if tf.config.get_visible_devices("GPU"):
        return "float16"
    return "bfloat16" if cpu_flags() & {"avx512_bf16", "amx_bf16"} else "float32"
