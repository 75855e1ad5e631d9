"""What can be searched, and over which values by default."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

from cnntrans_tf.catalogue import STACK_HEADS
from cnntrans_tf.sizes import SUBSETS

SPACES = {"stack": STACK_HEADS, "tokens": ("tokens",), "both": (*STACK_HEADS, "tokens")}
DEFAULT_SPACE = "stack"
TUNERS = ("bayesian-hyperband", "hyperband", "random")
DEFAULT_TUNER = "random"  # The best in `benchmarks/tuners.py`.


@dataclasses.dataclass(frozen=True)
class Range:
    min: float
    max: float


@dataclasses.dataclass(frozen=True)
class Rule:
    """The values that make a valid model. `log` samples a range evenly in its logarithm."""

    wanted: str
    kind: type
    accepts: Callable[[Any], bool] = lambda value: True
    log: bool = False


@dataclasses.dataclass(frozen=True)
class Dimension:
    """One hyperparameter. It is active when its `parent`'s value passes `when`.

    `field` is its name in a space file. With no `values`, it is searched only if a file gives some.
    """

    name: str
    rule: Rule
    values: tuple[Any, ...] | Range
    parent: str | None = None
    when: Callable[[Any], bool] = bool

    @property
    def field(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def family(self) -> str:
        return self.name.partition("/")[0]


def _one_of(*names: str) -> Rule:
    return Rule(f"one of {', '.join(names)}", str, names.__contains__)


_COUNT = Rule("a whole number from 1 to 100,000", int, lambda x: 1 <= x <= 100_000)
_DEPTH = Rule("a whole number from 1 to 24", int, lambda x: 1 <= x <= 24)
_ODD = Rule("an odd number from 1 to 99", int, lambda x: 1 <= x <= 99 and x % 2 == 1)
_RATE = Rule("a number above 0", float, lambda x: 0 < x < math.inf, log=True)
_RATIO = Rule("a number from 0.05 to 16", float, lambda x: 0.05 <= x <= 16)
_SHARE = Rule("a number from 0 to below 1", float, lambda x: 0 <= x < 1)
_SWITCH = Rule("true or false", bool)
_POOLINGS = ("cls", "mean", "max")
_ENCODERS = ("trans-enc", "cnn-trans-enc")


def dimensions(heads: tuple[str, ...], num_layers: int, hidden_dim: int) -> list[Dimension]:
    """Every dimension for a backbone of this shape, with parents before their children."""

    def of(names: tuple[str, ...], name: str, rule: Rule, values: Any) -> Dimension:
        return Dimension(name, rule, values, "head", names.__contains__)

    def tuning(family: str, values: tuple[str, ...]) -> list[Dimension]:
        rule = Rule(
            f"all, or a number of layers up to {num_layers}",
            str,
            lambda x: x == "all" or (x.isdecimal() and int(x) <= num_layers),
        )
        parent, rates = f"{family}/fine_tune", Range(1e-5, 3e-4)
        return [
            of(SPACES[family], parent, rule, values),
            Dimension(f"{family}/backbone_learning_rate", _RATE, rates, parent, lambda x: x != "0"),
        ]

    layer = Rule(f"a layer from 1 to {num_layers}", int, lambda x: 1 <= x <= num_layers)
    divisor = Rule(f"a divisor of {hidden_dim}", int, lambda x: x > 0 and hidden_dim % x == 0)
    tokens, top = SPACES["tokens"], ("2",) if num_layers > 2 else ()
    return [
        Dimension("head", _one_of(*heads), heads),
        Dimension("steps", _COUNT, ()),
        Dimension("epochs", _RATE, ()),
        Dimension("batch_size", _COUNT, ()),
        of(STACK_HEADS[:2], "stack/layer", layer, Range((num_layers + 1) // 2, num_layers)),
        of(STACK_HEADS[2:], "stack/layers", _one_of(*SUBSETS), SUBSETS),
        of(STACK_HEADS[1:], "stack/width", _RATIO, (1.0, 0.5, 0.25)),
        of(("cnn-cls", "cnn-trans-enc"), "stack/kernel_size", _ODD, (3, 5, 7, 9)),
        of(_ENCODERS, "stack/num_heads", _COUNT, (1, 2, 5, 10, 20)),
        of(_ENCODERS, "stack/feed_forward_ratio", _RATIO, (0.25, 0.5, 1.0, 2.0)),
        of(_ENCODERS, "stack/dropout", _SHARE, Range(0.0, 0.3)),
        of(STACK_HEADS, "stack/input_dropout", _SHARE, Range(0.0, 0.5)),
        of(STACK_HEADS[:3], "stack/linear/learning_rate", _RATE, Range(1e-3, 3e-2)),
        of(_ENCODERS, "stack/encoder/learning_rate", _RATE, Range(1e-4, 2e-3)),
        *tuning("stack", ("0",)),
        of(tokens, "tokens/encoder", _SWITCH, (False, True)),
        Dimension("tokens/encoder_layers", _DEPTH, Range(1, 5), "tokens/encoder"),
        Dimension(
            "tokens/num_heads",
            divisor,
            tuple(filter(divisor.accepts, range(1, 17))),
            "tokens/encoder",
        ),
        of(tokens, "tokens/convolutions", _SWITCH, (False, True)),
        Dimension("tokens/conv_layers", _DEPTH, Range(1, 5), "tokens/convolutions"),
        Dimension("tokens/filters", _COUNT, Range(5, 200), "tokens/convolutions"),
        Dimension("tokens/kernel_size", _ODD, (3, 5, 7, 9, 11), "tokens/convolutions"),
        Dimension("tokens/skip", _SWITCH, (False, True), "tokens/conv_layers", lambda x: x > 1),
        of(tokens, "tokens/pooling", _one_of(*_POOLINGS), _POOLINGS),
        of(tokens, "tokens/dense_layers", _DEPTH, Range(1, 5)),
        Dimension("tokens/units", _COUNT, Range(5, 200), "tokens/dense_layers", lambda x: x > 1),
        of(tokens, "tokens/learning_rate", _RATE, Range(1e-4, 5e-3)),
        *tuning("tokens", ("0", *top, "all")),
    ]
