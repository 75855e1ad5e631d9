"""`Runtime`: the settings that every stage shares."""

import dataclasses
import os
from typing import Annotated

from msgspec import Meta

from cnntrans_tf.errors import check_choice, require_extra
from cnntrans_tf.runtime.placement import Placement, Strategy
from cnntrans_tf.runtime.plan import Plan
from cnntrans_tf.runtime.precision import INT8_MODULES, PRECISIONS
from cnntrans_tf.runtime.validation import check_value

Seed = Annotated[int, Meta(ge=0, lt=2**31, description="a whole number from 0 to 2**31 - 1")]


@dataclasses.dataclass(frozen=True)
class Runtime:
    """How work runs. Making one checks it, and loads no TensorFlow.

    Args:
        precision: The backbone's: `auto`, `float32`, `bfloat16`, `float16` or `int8`.
        strategy: `auto`, `one-device`, `mirrored`, `multi-worker` or a `tf.distribute.Strategy`.
        cache: The cache's folder. By default `$CNNTRANS_CACHE`, or else `./tfrecords`.
        seed: Seeds the split, the first weights, the order of rows and the dropout.
        plan: How the backbone's batches share the cores, such as `2x2048` or `lanes:4x512`. By
            default `$CNNTRANS_PLAN`, or else `auto`, which times them and keeps the fastest.
    """

    precision: str = "auto"
    strategy: Strategy = "auto"
    cache: str | os.PathLike[str] | None = None
    seed: int = 0
    plan: str | None = None
    placement: Placement = dataclasses.field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        check_choice("precision", self.precision, ("auto", *PRECISIONS))
        if self.precision == "int8":
            require_extra("The precision int8", "int8", *INT8_MODULES)
        check_value("The seed", self.seed, Seed)
        object.__setattr__(self, "placement", Placement(self.strategy))
        self.fixed_plan()

    def fixed_plan(self) -> Plan | None:
        wanted = self.plan or os.environ.get("CNNTRANS_PLAN") or "auto"
        return None if wanted == "auto" else Plan.parse(wanted)
