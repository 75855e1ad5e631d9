"""Keeping a search to the models that its budget can train."""

from collections.abc import Mapping
from typing import Any

from cnntrans_tf.backbone.checkpoint import Architecture
from cnntrans_tf.budget import format_duration
from cnntrans_tf.catalogue import find_head
from cnntrans_tf.progress import log
from cnntrans_tf.search.space import Space
from cnntrans_tf.training.cost import estimate_seconds

# One whole run may take this share of the budget, at most.
_SHARE = 1 / 3


class Limit:
    """`rows` are the counts of training and validation rows, of `length` tokens on average."""

    def __init__(
        self,
        space: Space,
        architecture: Architecture,
        rows: tuple[int, int],
        length: float,
        budget: float,
    ) -> None:
        self.space = space
        self.architecture = architecture
        self.rows = rows
        self.length = length
        self.seconds = _SHARE * budget

    def load(self, values: Mapping[str, Any]) -> float:
        """A trial's estimated time over the most that one may take."""
        return self._estimate(*self.space.configuration(values)) / self.seconds

    def features(self) -> list[str]:
        """The token features that affordable trials read. It warns of choices out of reach."""
        fixed = {
            name: min(dimension.values)
            if isinstance(dimension.values, tuple)
            else dimension.values.min
            for name, dimension in self.space.dimensions.items()
            if name in ("steps", "epochs", "batch_size")
        }
        costs = {
            (family, layers): self._estimate("softmax", {**fixed, "fine_tune": layers})
            for family, layers in self.space.tunings()
        }
        most, names = max(self.seconds, min(costs.values())), []
        for (family, layers), seconds in costs.items():
            depth = 0 if layers == "all" else self.architecture.num_layers - int(layers)
            if seconds > most:
                log.warning(
                    "Leaving out fine_tune=%s for %s heads: one run would take about %s. A budget "
                    "of %s would include it.",
                    *(layers, family, format_duration(seconds), format_duration(seconds / _SHARE)),
                )
            elif layers or family == "tokens":
                names.append(f"tokens_{depth}" if depth else "ids")
        return names

    def _estimate(self, head: str, options: Mapping[str, Any]) -> float:
        recipe = find_head(head).recipe("default", options)
        return estimate_seconds(head, recipe, self.architecture, self.rows, self.length)
