"""Choosing the number type that the backbone computes in."""

import functools
import importlib.util
import os
import platform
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


def runs_onednn() -> bool:
    """TensorFlow's own rule for these kernels, which it offers no public way to ask about."""
    wanted = os.environ.get("TF_ENABLE_ONEDNN_OPTS", "").lower()
    recent = cpu_flags() & {"avx512_vnni", "avx512_bf16", "avx_vnni", "amx_tile"}
    return wanted in ("1", "true") if wanted else bool(recent)


def prefers_transposed(precision: str) -> bool:
    """Whether this CPU multiplies faster by weights that are held as `[outputs, inputs]`.

    oneDNN copies those into blocks that fit the cache, and reads float32 ones of the usual layout
    where they lie. The copy gains BERT-base about 40% on Intel's Ice Lake, and nothing on Zen 4.
    """
    return precision == "float32" and runs_onednn() and "Intel" in cpu_name()


def cpu_flags() -> set[str]:
    """The processor's feature flags on Linux, and none elsewhere."""
    return _cpu()[1]


def cpu_name() -> str:
    return _cpu()[0]


@functools.cache
def _cpu() -> tuple[str, set[str]]:
    try:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    except OSError:
        return platform.processor(), set()
    fields = (line.partition(":") for line in lines)
    facts = {key.strip(): value.strip() for key, _, value in fields}
    # A virtual machine's CPU often has a name that many generations share.
    name = "{}, family {}, model {}".format(*map(facts.get, ("model name", "cpu family", "model")))
    return name, set(facts.get("flags", "").split())
