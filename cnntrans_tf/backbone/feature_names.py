"""The names of the features that a head can read."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from cnntrans_tf.errors import unknown_name

# The means of a pair's texts, when each is run as a row of its own.
ALONE = ("first_alone", "second_alone")
# One vector for each layer. `first` and `second` are those means when the pair is run as one row.
STACKS = ("cls", "mean", "max", "first", "second", *ALONE)
# Stored whenever the backbone runs.
DEFAULT_FEATURES = ("cls", "mean")
KINDS = (*STACKS, "tokens", "ids")
# The ways to pool a row's tokens, and the parts of a stack that a head can keep to.
POOLINGS = STACKS[:3]
SUBSETS = ("all", "upper-half", "middle-half", "every-second")
MAX_WIDTH = 9216  # Of two stacks side by side: BERT-base's layers are averaged in twos.
_NAME = re.compile(rf"({'|'.join(KINDS[:-1])})(?:_([1-9][0-9]*))?|ids|extra_(\d+)")


@dataclasses.dataclass(frozen=True)
class Feature:
    """A kind of feature, from the backbone cut off after `depth` layers.

    `extra` is not the backbone's. It encodes a table's other columns, and `depth` is its width.

    >>> Feature.parse("tokens_10", num_layers=12), Feature.parse("tokens", 12).stored
    (Feature(kind='tokens', depth=10), 'tokens_12')
    """

    kind: str
    depth: int

    @classmethod
    def parse(cls, name: str, num_layers: int) -> "Feature":
        match = _NAME.fullmatch(str(name))
        if not match or int(match[2] or 0) > num_layers:
            hint = f"A suffix from _1 to _{num_layers} stops at that layer."
            raise unknown_name("feature", name, KINDS, hint)
        if match[3]:
            return cls("extra", int(match[3]))
        return cls(match[1], int(match[2] or num_layers)) if match[1] else cls("ids", 0)

    @property
    def is_stack(self) -> bool:
        return self.kind in STACKS

    @property
    def stored(self) -> str:
        """The name that it is kept under. A shorter stack is a slice of the whole one."""
        return f"tokens_{self.depth}" if self.kind == "tokens" else self.kind

    @property
    def dtype(self) -> str:
        return "int32" if self.kind == "ids" else "float32"

    @property
    def padding(self) -> int:
        """The value after a row's last token."""
        return -1 if self.kind == "ids" else 0

    def shape(self, hidden_dim: int) -> tuple[int | None, int]:
        """One row's shape. `ids` holds each token's id and segment."""
        if self.kind == "extra":
            return 1, self.depth
        return self.depth if self.is_stack else None, 2 if self.kind == "ids" else hidden_dim


def split_passes(features: Mapping[str, Feature]) -> tuple[dict[str, Feature], Feature | None]:
    """Those that come from the rows as they are, and the mean to take of a pair's texts alone."""
    together = {name: each for name, each in features.items() if each.kind not in ALONE}
    depths = [each.depth for each in features.values() if each.kind in ALONE]
    return together, Feature("mean", max(depths)) if depths else None


def from_alone(features: Mapping[str, Feature], means: Sequence[Any]) -> dict[str, Any]:
    """The others, from that mean of the first texts and of the second."""
    return {
        name: means[ALONE.index(each.kind)][:, : each.depth]
        for name, each in features.items()
        if each.kind in ALONE
    }


class Tuning(TypedDict):
    """How many of the backbone's top layers a head has its own copy of, and what those make."""

    count: int
    features: list[str]


def tuning_sources(depth: int, stacks: Sequence[str] = ()) -> list[str]:
    """What tuned layers read, above `depth` frozen ones, to make token states and `stacks`."""
    return [f"{name}_{depth}" for name in ("tokens", *stacks)] if depth else ["ids"]


def default_merge(num_layers: int, hidden_dim: int) -> int:
    """How many adjacent layers are averaged, so that two stacks keep within `MAX_WIDTH`."""
    return -(-2 * num_layers * hidden_dim // MAX_WIDTH)


def of_the_text(names: Sequence[str]) -> list[str]:
    return [name for name in dict.fromkeys(names) if not name.startswith("extra")]


def is_feature(name: str) -> bool:
    return bool(_NAME.fullmatch(name))
