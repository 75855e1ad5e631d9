"""All that a process needs in order to run a search's trials."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.feature_names import DEFAULT_FEATURES
from cnntrans_tf.data import Examples
from cnntrans_tf.data.labels import Label
from cnntrans_tf.records import Features, FeatureStore
from cnntrans_tf.records.extraction import extract_examples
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
        """Each part of the rows, from one extraction."""
        train, parts = self.parts["train"], self.parts.values()
        groups = [np.full(len(p), "", object) if p.groups is None else p.groups for p in parts]
        joined = dataclasses.replace(
            train,
            texts=[text for part in parts for text in part.texts],
            pairs=train.pairs and [text for part in parts for text in part.pairs or []],
            labels=np.concatenate([part.required_labels.astype(object) for part in parts]),
            groups=np.concatenate(groups),
            lines=None,
        )
        store = FeatureStore(self.backbone, self.backbone.runtime.cache)
        whole = extract_examples(joined, store, self.classes, names)
        places = np.split(np.arange(len(whole)), np.cumsum([len(part) for part in parts])[:-1])
        return dict(zip(self.parts, map(whole.take, places), strict=True))
