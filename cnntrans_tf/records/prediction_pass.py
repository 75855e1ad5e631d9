"""Features for prediction, which may come from the cache but are never written to it."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import numpy as np

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.batching import Batch
from cnntrans_tf.data import Examples
from cnntrans_tf.records.features import Features
from cnntrans_tf.records.filling import report_truncation
from cnntrans_tf.records.sources import open_sources
from cnntrans_tf.records.spec import FeatureSpec
from cnntrans_tf.records.store import FeatureStore
from cnntrans_tf.runtime.progress import progress_bar

_HEAD_TOKENS = 4096


class PredictionPass:
    """One pass over `total` rows, in any number of parts, with one bar and one report."""

    def __init__(self, backbone: Backbone, total: int | None, quiet: bool = False) -> None:
        self.store = FeatureStore(backbone, backbone.runtime.cache)
        self._total, self._quiet = total, quiet
        self._rows = self._truncated = self._longest = 0

    def __enter__(self) -> Self:
        self._bar = progress_bar("Predicting", self._total, "row", not self._quiet)
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._bar.close()
        if failure is None and not self._quiet:
            report_truncation(self._truncated, self._rows, self._longest, self.store.backbone)

    def features(
        self, examples: Examples, names: Sequence[str]
    ) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
        """Row numbers with their features. Every row comes once, in no set order."""
        backbone = self.store.backbone
        stored = {backbone.feature(name).stored for name in names} - {"ids"}
        locations = {name: self.store.locate(name, examples.keys, quick=True) for name in stored}
        found, full_lengths = np.full(len(examples), bool(stored)), np.zeros(len(examples), int)
        for where in locations.values():
            found &= where.found
            full_lengths = where.entries["tokens"]
        cached, missing = np.flatnonzero(found), np.flatnonzero(~found)
        if len(missing):
            for group in _grouped(backbone.engine.run(examples.take(missing), names), backbone):
                rows = missing[np.concatenate([batch.rows for batch in group])]
                yield rows, {name: _joined(group, name, backbone) for name in names}
                self._count(np.concatenate([batch.full_lengths for batch in group]))
        if len(cached):
            sources = open_sources(backbone, examples, names, locations, keep=False)
            spec = FeatureSpec(*backbone.shape, ())
            view = Features(spec, examples.keys[cached], None, sources, cached)
            for places, features in view.batches(names):
                yield cached[places], features
                self._count(full_lengths[cached[places]])

    def _count(self, lengths: np.ndarray) -> None:
        self._rows += len(lengths)
        self._truncated += int(np.sum(lengths > self.store.backbone.max_tokens))
        self._longest = max(self._longest, int(lengths.max()))
        self._bar.update(len(lengths))


def _grouped(batches: Iterable[Batch], backbone: Backbone) -> Iterator[list[Batch]]:
    """The backbone's batches are small, and a head has a fixed cost for each call."""
    group: list[Batch] = []
    rows = longest = 0
    for batch in batches:
        length = min(batch.full_lengths.max(), backbone.max_tokens)
        if group and (rows + len(batch.rows)) * max(longest, length) > _HEAD_TOKENS:
            yield group
            group, rows, longest = [], 0, 0
        group.append(batch)
        rows, longest = rows + len(batch.rows), max(longest, length)
    yield group


def _joined(group: list[Batch], name: str, backbone: Backbone) -> np.ndarray:
    parts, padding = [batch.features[name] for batch in group], backbone.feature(name).padding
    if len(parts) == 1:
        return parts[0]
    longest = max(part.shape[1] for part in parts)
    pad = functools.partial(np.pad, constant_values=padding)
    return np.concatenate([pad(x, [(0, 0), (0, longest - x.shape[1]), (0, 0)]) for x in parts])
