"""All that a process needs in order to run a search's trials."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.feature_names import DEFAULT_FEATURES
from cnntrans_tf.data import Examples
from cnntrans_tf.data.labels import Label
from cnntrans_tf.records import Features
from cnntrans_tf.search.rows import extract_parts
from cnntrans_tf.search.space import Space


@dataclasses.dataclass(frozen=True)
class Assignment:
    """`identity` tells this search from any other. `parts` are the rows, by their use."""

    identity: str
    folder: Path
    parts: dict[str, Examples]
    classes: tuple[Label, ...]
    space: Space
    backbone: Backbone
    max_latency: float | None

    def extract(self, names: Sequence[str] = DEFAULT_FEATURES) -> dict[str, Features]:
        return extract_parts(self.parts, self.backbone, self.classes, names)
