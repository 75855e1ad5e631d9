"""Keeping a search to the models that its budget can train."""

from collections.abc import Mapping
from typing import Any

from cnntrans_tf.backbone.feature_names import tuning_sources
from cnntrans_tf.catalogue import find_head
from cnntrans_tf.catalogue.dimensions import Range
from cnntrans_tf.catalogue.entry import Workload
from cnntrans_tf.catalogue.stack_heads import STACK_HEADS
from cnntrans_tf.runtime import devices
from cnntrans_tf.runtime.budget import format_duration
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.search.space import LENGTH_FIELDS, Space


class CostLimit:
    def __init__(self, space: Space, work: Workload, budget: float) -> None:
        self.space = space
        self.work = work
        self.share = space.preset.trial_share
        self.seconds = self.share * budget

    def relative_cost(self, values: Mapping[str, Any]) -> float:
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
        most = self.seconds
        names = []
        # Something must be left of a space whose every head has a choice of layers.
        if all(head in (*STACK_HEADS, "tokens") for head in self.space.heads):
            most = max(most, min(costs.values(), default=0))
        for (family, layers), seconds in costs.items():
            if seconds > most:
                say = log.info if min(costs.values()) <= most else log.warning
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
        return work / devices.multiplications_per_second(entry.is_solved)
