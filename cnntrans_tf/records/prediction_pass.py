"""Features for prediction, which may come from the cache but are never written to it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import numpy as np

from cnntrans_tf.backbone.tokenizer import Tokenizer, length_batches
from cnntrans_tf.data.examples import Examples
from cnntrans_tf.data.extra_columns import encode_numbers, extra_feature
from cnntrans_tf.engines.engine import CPU_BATCH_TOKENS, Batch, join_padded
from cnntrans_tf.records.features import Features, FeatureSpec
from cnntrans_tf.records.filling import report_truncation
from cnntrans_tf.records.sources import open_sources
from cnntrans_tf.records.store import FeatureStore
from cnntrans_tf.runtime.progress import progress_bar

_HEAD_TOKENS = 4096
Rows = tuple[np.ndarray, dict[str, np.ndarray]]  # Row numbers, with their features by name.


class PredictionPass:
    """One pass over `total` rows, in any number of parts, with one bar and one report.

    With no `store`, there is no backbone, and `ids` is the only feature.
    """

    def __init__(
        self,
        tokenizer: Tokenizer,
        store: FeatureStore | None,
        total: int | None,
        quiet: bool = False,
    ) -> None:
        self.tokenizer = tokenizer
        self.store = store
        self._total = total
        self._quiet = quiet
        self._rows = 0
        self._truncated = 0
        self._longest = 0

    def __enter__(self) -> Self:
        is_shown = not self._quiet and self._total != 1
        self._bar = progress_bar("Predicting", self._total, "row", is_shown)
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._bar.close()
        if failure is None and not self._quiet:
            report_truncation(self._truncated, self._rows, self._longest, self.tokenizer)

    def features(self, examples: Examples, names: Sequence[str]) -> Iterator[Rows]:
        """Every row comes once, in no set order."""
        if self.store is None or set(names) <= {"ids"}:
            return self._ids(examples)
        return self._from_backbone(self.store, examples, names)

    def _ids(self, examples: Examples) -> Iterator[Rows]:
        first = 0
        for tokens in self.tokenizer.chunks(examples):
            for rows in length_batches(tokens.lengths, CPU_BATCH_TOKENS):
                yield first + rows, {"ids": tokens.take(rows).padded()}
                self._count(tokens.full_lengths[rows])
            first += len(tokens.lengths)

    def _from_backbone(
        self, store: FeatureStore, examples: Examples, names: Sequence[str]
    ) -> Iterator[Rows]:
        backbone = store.backbone
        stored = {backbone.feature(name).stored for name in names} - {"ids"}
        locations = {name: store.locate(name, examples.keys, quick=True) for name in stored}
        found = np.all([where.found for where in locations.values()], axis=0)
        missing = np.flatnonzero(~found)
        if len(missing):
            for group in self._grouped(store.engine.run(examples.take(missing), names)):
                features = {
                    name: join_padded(
                        [b.features[name] for b in group], backbone.feature(name).padding
                    )
                    for name in names
                }
                yield missing[np.concatenate([batch.rows for batch in group])], features
                self._count(np.concatenate([batch.full_lengths for batch in group]))
        cached = np.flatnonzero(found)
        if len(cached):
            sources = open_sources(backbone, examples, names, locations, keep=False)
            spec = FeatureSpec(*backbone.shape, ())
            view = Features(spec, examples.keys[cached], None, sources, cached)
            full_lengths = locations[min(stored)].entries["tokens"]
            for places, features in view.batches(names):
                yield cached[places], features
                self._count(full_lengths[cached[places]])

    def _grouped(self, batches: Iterable[Batch]) -> Iterator[list[Batch]]:
        """The backbone's batches are small, and a head has a fixed cost for each call."""
        group: list[Batch] = []
        rows = longest = 0
        for batch in batches:
            length = min(batch.full_lengths.max(), self.tokenizer.max_tokens)
            if group and (rows + len(batch.rows)) * max(longest, length) > _HEAD_TOKENS:
                yield group
                group = []
                rows = longest = 0
            group.append(batch)
            rows += len(batch.rows)
            longest = max(longest, length)
        yield group

    def _count(self, lengths: np.ndarray) -> None:
        self._rows += len(lengths)
        truncated = [length for length in lengths.tolist() if length > self.tokenizer.max_tokens]
        self._truncated += len(truncated)
        self._longest = max([self._longest, *truncated])
        self._bar.update(len(lengths))


def extra_features(examples: Examples) -> dict[str, np.ndarray]:
    """The extra columns under the rows' `encoding`, and as the `cells` that an export takes."""
    numbers = examples.extra_numbers()
    if not numbers or examples.extra is None:
        return {}
    answers = encode_numbers(examples.encoding, numbers).astype(np.float16)
    return {extra_feature(examples.encoding): answers, "cells": examples.extra}
