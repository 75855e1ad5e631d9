"""`Runtime`: the settings that every stage shares."""

import dataclasses
import functools
import importlib
import os
from typing import Annotated

from msgspec import Meta

from cnntrans_tf.errors import InputError
from cnntrans_tf.runtime import cpu
from cnntrans_tf.runtime.placement import Placement, Strategy
from cnntrans_tf.runtime.validation import Choices, check_fields

Seed = Annotated[int, Meta(ge=0, lt=2**31, description="a whole number from 0 to 2**31 - 1")]
# From the most exact to the least.
PRECISIONS = ("float32", "float16", "bfloat16", "int8")
# The precisions that each engine has. On a plain CPU, the first engine that has one gets it.
ENGINES = {
    "onnxruntime": ("float32", "int8"),
    "openvino": ("float32", "bfloat16"),
    "tensorflow": ("float32", "float16", "bfloat16"),
}


@dataclasses.dataclass(frozen=True)
class Runtime:
    """How work runs. Making one checks it, and loads no TensorFlow.

    Args:
        precision: The backbone's. `auto` is float16 on a GPU, bfloat16 on a CPU that has it, and
            else float32.
        strategy: `auto`, `one-device`, `mirrored` or `multi-worker`, with devices as in
            `mirrored:GPU:0,GPU:1`. In Python, it may also be a `tf.distribute.Strategy`.
        cache: The cache's folder. By default `$CNNTRANS_CACHE`, or else `./tfrecords`.
        seed: Seeds the split, the first weights, the order of rows and the dropout.
        engine: What runs the frozen backbone. `auto` is TensorFlow on a GPU or under a strategy.
            Otherwise it is ONNX Runtime, or OpenVINO for bfloat16.
    """

    precision: Annotated[str, Choices("auto", *PRECISIONS)] = "auto"
    strategy: Strategy = "auto"
    cache: str | os.PathLike[str] | None = None
    seed: Seed = 0
    engine: Annotated[str, Choices("auto", *ENGINES)] = "auto"
    placement: Placement = dataclasses.field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        check_fields(self)
        object.__setattr__(self, "placement", Placement(self.strategy))
        if self.engine != "auto" and not _is_installed(self.engine):
            raise InputError(f"The engine {self.engine} is not installed. Choose another.")
        if self.precision not in ("auto", *ENGINES.get(self.engine, PRECISIONS)):
            raise InputError(
                f"The engine {self.engine} has no {self.precision}, only "
                f"{' and '.join(ENGINES[self.engine])}. Choose another engine or precision."
            )

    @functools.cached_property
    def engine_and_precision(self) -> tuple[str, str]:
        """What `auto` means for each, on this machine."""
        engines = list(filter(_is_installed, ENGINES)) if self.engine == "auto" else [self.engine]
        if not self.placement.is_plain_cpu:
            engines.sort(key=lambda engine: engine != "tensorflow")
        precision = self.precision
        if precision == "auto":
            on_gpu = engines[0] == "tensorflow" and self.placement.on_gpu
            precision = auto_precision(on_gpu)
        able = [engine for engine in engines if precision in ENGINES[engine]]
        return (able[0], precision) if able else (engines[0], "float32")


def auto_precision(on_gpu: bool) -> str:
    if on_gpu:
        return "float16"
    return "bfloat16" if cpu.cpu_flags() & {"avx512_bf16", "amx_bf16"} else "float32"


def precision_for(trained: str) -> str:
    """What a saved model runs in by default. A 16-bit type is only fast where `auto` picks one."""
    return trained if trained in ("float32", "int8") else "auto"


def _is_installed(engine: str) -> bool:
    return importlib.util.find_spec(engine) is not None
