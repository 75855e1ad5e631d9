"""Features for prediction, which may come from the cache but are never written to it."""

from collections.abc import Iterator, Sequence

import numpy as np

from cnntrans_tf.data import Examples
from cnntrans_tf.progress import progress_bar
from cnntrans_tf.records.features import Features
from cnntrans_tf.records.filling import report_truncation, windows
from cnntrans_tf.records.sources import cached_source, id_source
from cnntrans_tf.records.spec import FeatureSpec
from cnntrans_tf.records.store import FeatureStore


def stream_features(
    examples: Examples, store: FeatureStore, names: Sequence[str]
) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
    """Row numbers with their features. Every row comes once, in no set order."""
    backbone = store.backbone
    stored = {backbone.feature(name).stored for name in names} - {"ids"}
    locations = {name: store.locate(name, examples.keys) for name in stored}
    found, full_lengths = np.full(len(examples), bool(stored)), np.zeros(len(examples), int)
    for where in locations.values():
        found &= where.found
        full_lengths = where.entries["tokens"].copy()
    cached, missing = np.flatnonzero(found), np.flatnonzero(~found)
    with progress_bar("Predicting", len(examples), "row") as bar:
        for start, part in windows(examples.take(missing)):
            for batch in backbone.run(part, names):
                rows = missing[start + batch.rows]
                full_lengths[rows] = batch.full_lengths
                yield rows, batch.features
                bar.update(len(rows))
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
                bar.update(len(places))
    truncated = int(np.sum(full_lengths > backbone.most_tokens))
    report_truncation(truncated, len(examples), full_lengths.max(initial=0), backbone)
