"""The hyperparameters that a head's search space is made of."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta

from cnntrans_tf.runtime.validation import Positive, Share


@dataclasses.dataclass(frozen=True)
class Range:
    min: float
    max: float


class Domain(NamedTuple):
    """The values that make a valid model. `log` samples a range evenly in its logarithm."""

    kind: type
    schema: object
    choices: Sequence[Any] = ()
    log: bool = False


@dataclasses.dataclass(frozen=True)
class Dimension:
    """One hyperparameter. Heads that give one the same `name` share it.

    Attributes:
        values: What is searched. With none, it is searched only if a space file gives some.
        parent: It is active when this dimension's value passes `when`.
        expand: From its value and the other options to the head's options, if it is not one itself.
    """

    name: str
    domain: Domain
    values: tuple[Any, ...] | Range
    parent: str | None = None
    when: Callable[[Any], bool] = bool
    expand: Callable[[Any, Mapping[str, Any]], dict[str, Any]] | None = None

    @property
    def field(self) -> str:
        """Its name in a space file."""
        return self.name.rpartition("/")[2]

    @property
    def family(self) -> str:
        return self.name.partition("/")[0]


def between(kind: type, low: float, high: float) -> Domain:
    wanted = f"a {'whole number' if kind is int else 'number'} from {low:,} to {high:,}"
    return Domain(kind, Annotated[kind, Meta(ge=low, le=high, description=wanted)])


def one_of(choices: Sequence[Any], wanted: str = "") -> Domain:
    meta = Meta(description=wanted or f"one of {', '.join(choices)}")
    return Domain(type(choices[0]), Annotated[Literal[*choices], meta], choices)


COUNT = between(int, 1, 100_000)
ODD = one_of(range(1, 100, 2), "an odd number from 1 to 99")
RATE = Domain(float, Positive, log=True)
SHARE = Domain(float, Share)
SWITCH = Domain(bool, Annotated[bool, Meta(description="true or false")])


def tuning_dimensions(family: str, num_layers: int, values: tuple[str, ...]) -> list[Dimension]:
    wanted = f"all, or a number of layers up to {num_layers}"
    depths = one_of(["all", *map(str, range(num_layers + 1))], wanted)
    parent, rates = f"{family}/fine_tune", Range(1e-5, 3e-4)
    return [
        Dimension(parent, depths, values),
        Dimension(f"{family}/backbone_learning_rate", RATE, rates, parent, lambda x: x != "0"),
    ]
