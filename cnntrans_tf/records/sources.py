"""One feature's values for one data set, from memory or from the shards."""

import math
import os
from collections.abc import Mapping, Sequence

import numpy as np

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.data import Examples
from cnntrans_tf.errors import InputError
from cnntrans_tf.records.store import Locations


def memory_budget() -> float:
    """The bytes that one feature of one data set may take in memory. Larger ones stream."""
    value = os.environ.get("CNNTRANS_MEMORY_MB", "2048")
    try:
        return float(value) * 2**20
    except ValueError:
        raise InputError(f"CNNTRANS_MEMORY_MB must be a number, not {value!r}.") from None


class StackSource:
    """Rows of one shape. With `keep`, they are read once and kept if they fit the memory budget."""

    def __init__(
        self, values: Locations | np.ndarray, shape: tuple[int, ...] = (), keep: bool = True
    ) -> None:
        self._values = values
        self._shape = shape
        self._keep = keep

    def read(self, rows: np.ndarray) -> np.ndarray:
        values = self._values
        if isinstance(values, Locations):
            count = len(values.shard)
            if not self._keep or 2 * count * math.prod(self._shape) > memory_budget():
                return self._gather(values, rows)
            values = self._values = self._gather(values, np.arange(count))
        return values[rows]

    def _gather(self, where: Locations, rows: np.ndarray) -> np.ndarray:
        result = np.empty((len(rows), *self._shape), np.float16)
        for place, value in where.read(rows):
            result[place] = value[: self._shape[0]]
        return result


class TokenSource:
    """Rows of many lengths, kept without padding and padded as they are read."""

    def __init__(
        self,
        values: Locations | dict[int, np.ndarray],
        lengths: np.ndarray,
        filler: np.ndarray,
        keep: bool = True,
    ) -> None:
        self._values = values
        self.lengths = lengths
        self._filler = filler
        self._keep = keep

    def read(self, rows: np.ndarray) -> np.ndarray:
        values = self._values
        if isinstance(values, Locations) and self._keep:
            if int(self.lengths.sum()) * self._filler.nbytes <= memory_budget():
                values = self._values = dict(values.read(np.arange(len(self.lengths))))
            self._keep = False
        result = np.tile(self._filler, (len(rows), self.lengths[rows].max(initial=1), 1))
        found = (
            values.read(rows)
            if isinstance(values, Locations)
            else enumerate(values[r] for r in rows)
        )
        for place, value in found:
            result[place, : len(value)] = value
        return result


FeatureSource = StackSource | TokenSource


def open_sources(
    backbone: Backbone,
    examples: Examples,
    names: Sequence[str],
    locations: Mapping[str, Locations],
    keep: bool = True,
) -> dict[str, FeatureSource]:
    """A source for each stored feature in `locations`, and for `ids` if `names` has it."""
    sources: dict[str, FeatureSource] = {}
    for name, where in locations.items():
        if backbone.feature(name).is_stack:
            sources[name] = StackSource(where, backbone.shape, keep)
        else:
            lengths = np.minimum(where.entries["tokens"], backbone.tokenizer.max_tokens)
            sources[name] = TokenSource(
                where, lengths, np.zeros(backbone.shape[1], np.float16), keep
            )
    if "ids" in names:  # They spell the text out, so they stay in memory and never reach the cache.
        rows = backbone.tokenizer.token_ids(examples)
        filler = np.full(2, backbone.feature("ids").padding, np.int32)
        sources["ids"] = TokenSource(dict(enumerate(rows)), np.array([*map(len, rows)]), filler)
    return sources
