"""The hyperparameters that a head's search space is made of."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta

from cnntrans_tf.errors import InputError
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


def declared_dimension(head: str, option: str, given: object) -> Dimension:
    """From a list of values, or from `min` and `max`. A tenfold range is sampled in its logarithm.

    >>> declared_dimension("mine", "rate", {"min": 1e-4, "max": 1e-2}).domain.log
    True
    """
    name = f"{head}/{option}"
    if isinstance(given, Mapping) and set(given) == {"min", "max"}:
        low = given["min"]
        high = given["max"]
        if {type(low), type(high)} <= {int, float} and low < high:
            kind = type(low + high)
            domain = between(kind, -(2**62), 2**62)._replace(log=0 < 10 * low <= high)
            return Dimension(name, domain, Range(low, high))
    elif isinstance(given, list | tuple):
        kinds = set(map(type, given))
        kinds = {float} if kinds == {int, float} else kinds
        if len(kinds) == 1 and (kind := kinds.pop()) in (bool, int, float, str):
            domain = Domain(kind, Annotated[kind, Meta(description=f"of the type {kind.__name__}")])
            return Dimension(name, domain, tuple(dict.fromkeys(map(kind, given))))
    raise InputError(
        f"The space of the head {head!r} gives {option!r} as {given!r:.80}. Give a list of "
        'numbers, of words or of booleans, or {"min": low, "max": high}.'
    )


def tuning_dimensions(family: str, num_layers: int, values: tuple[str, ...]) -> list[Dimension]:
    wanted = f"all, or a number of layers up to {num_layers}"
    depths = one_of(["all", *map(str, range(num_layers + 1))], wanted)
    parent = f"{family}/fine_tune"
    rates = Range(1e-5, 3e-4)
    return [
        Dimension(parent, depths, values),
        Dimension(f"{family}/backbone_learning_rate", RATE, rates, parent, lambda x: x != "0"),
    ]
