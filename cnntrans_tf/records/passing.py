"""Features for prediction, which may come from the cache but are never written to it."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.runner import Batch
from cnntrans_tf.data import Examples
from cnntrans_tf.progress import progress_bar
from cnntrans_tf.records.features import Features
from cnntrans_tf.records.filling import report_truncation, windows
from cnntrans_tf.records.sources import cached_source, id_source
from cnntrans_tf.records.spec import FeatureSpec
from cnntrans_tf.records.store import FeatureStore

_HEAD_TOKENS = 4096


class Passage:
    """One pass over `total` rows, in any number of parts, with one bar and one report."""

    def __init__(self, store: FeatureStore, total: int | None) -> None:
        self.store = store
        self._total = total
        self._rows = self._truncated = self._longest = 0

    def __enter__(self) -> Self:
        self._bar = progress_bar("Predicting", self._total, "row")
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._bar.close()
        if failure is None:
            report_truncation(self._truncated, self._rows, self._longest, self.store.backbone)

    def features(
        self, examples: Examples, names: Sequence[str]
    ) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
        """Row numbers with their features. Every row comes once, in no set order."""
        backbone = self.store.backbone
        stored = {backbone.feature(name).stored for name in names} - {"ids"}
        locations = {name: self.store.locate(name, examples.keys) for name in stored}
        found, full_lengths = np.full(len(examples), bool(stored)), np.zeros(len(examples), int)
        for where in locations.values():
            found &= where.found
            full_lengths = where.entries["tokens"]
        cached, missing = np.flatnonzero(found), np.flatnonzero(~found)
        if len(missing):
            parts = (backbone.tokenize(part) for _, part in windows(examples.take(missing)))
            first = next(parts)
            runner = backbone.runner(names, len(first.ids))
            for batch in _merged(runner.run(itertools.chain([first], parts)), backbone):
                yield missing[batch.rows], batch.features
                self._count(batch.full_lengths)
        if len(cached):
            sources = {
                name: cached_source(backbone, name, where, keep=False)
                for name, where in locations.items()
            }
            if "ids" in names:
                sources["ids"] = id_source(backbone, examples)
            spec = FeatureSpec(*backbone.shape, ())
            view = Features(spec, examples.keys[cached], None, sources, cached)
            for places, features in view.batches(names):
                yield cached[places], features
                self._count(full_lengths[cached[places]])

    def _count(self, lengths: np.ndarray) -> None:
        self._rows += len(lengths)
        self._truncated += int(np.sum(lengths > self.store.backbone.most_tokens))
        self._longest = max(self._longest, int(lengths.max()))
        self._bar.update(len(lengths))


def _merged(batches: Iterator[Batch], backbone: Backbone) -> Iterator[Batch]:
    """The backbone's batches are small, and a head has a fixed cost for each call."""

    def joined(name: str) -> np.ndarray:
        parts, padding = [batch.features[name] for batch in group], backbone.feature(name).padding
        longest = max(part.shape[1] for part in parts)
        widths = ([(0, 0), (0, longest - part.shape[1]), (0, 0)] for part in parts)
        return np.concatenate(
            [np.pad(*p, constant_values=padding) for p in zip(parts, widths, strict=True)]
        )

    group: list[Batch] = []
    for batch in itertools.chain(batches, [None]):
        lengths = [item.full_lengths for item in [*group, batch] if item]
        longest = min(max(map(np.max, lengths), default=0), backbone.most_tokens)
        if group and (batch is None or longest * sum(map(len, lengths)) > _HEAD_TOKENS):
            rows, features = (
                [item.rows for item in group],
                {n: joined(n) for n in group[0].features},
            )
            yield Batch(np.concatenate(rows), features, np.concatenate(lengths[: len(group)]))
            group = []
        if batch:
            group.append(batch)
