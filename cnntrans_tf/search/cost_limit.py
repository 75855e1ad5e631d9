"""Keeping a search to the models that its budget can train."""

from collections.abc import Mapping
from typing import Any

from cnntrans_tf.backbone.feature_names import tuning_sources
from cnntrans_tf.catalogue import find_head
from cnntrans_tf.catalogue.cost import Workload
from cnntrans_tf.catalogue.dimensions import Range
from cnntrans_tf.runtime.budget import format_duration
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.search.space import LENGTH_FIELDS, Space
from cnntrans_tf.training import cost

# One whole run may take this share of the budget, at most. A blend also has to refit it.
_SHARE, _BLENDED_SHARE = 1 / 3, 1 / 4


class CostLimit:
    def __init__(self, space: Space, work: Workload, budget: float) -> None:
        self.space = space
        self.work = work
        self.share = _BLENDED_SHARE if space.blends else _SHARE
        self.seconds = self.share * budget

    def load(self, values: Mapping[str, Any]) -> float:
        """A trial's estimated time over the most that one may take."""
        return self._estimate(*self.space.configuration(values)) / self.seconds

    def features(self) -> list[str]:
        """The token features that affordable trials read. It warns of choices out of reach."""
        shortest = {
            d.field: d.values.min if isinstance(d.values, Range) else min(d.values)
            for d in self.space.dimensions.values()
            if d.field in LENGTH_FIELDS
        }
        costs = {
            (family, layers): self._estimate("softmax", {**shortest, "fine_tune": layers})
            for family, layers in self.space.tunings()
        }
        most, names = self.seconds, []
        if not self.space.blends or self.space.heads == ("tokens",):  # Something must be left.
            most = max(most, min(costs.values()))
        for (family, layers), seconds in costs.items():
            if seconds > most:
                say = log.info if self.space.blends and min(costs.values()) <= most else log.warning
                say(
                    f"Leaving out fine_tune={layers} for {family} heads: one run would take about "
                    f"{format_duration(seconds)}. A budget of "
                    f"{format_duration(seconds / self.share)} would include it."
                )
            elif layers or family == "tokens":
                names += tuning_sources(0 if layers == "all" else self.space.shape[0] - int(layers))
        return names

    def _estimate(self, head: str, options: Mapping[str, Any]) -> float:
        entry = find_head(head)
        work = entry.cost(entry.recipe("default", options), self.work)
        return work / cost.multiplications_per_second(entry.is_solved)
