"""Features for prediction, which may come from the cache but are never written to it."""

from collections.abc import Iterator, Sequence

import numpy as np

from cnntrans_tf.data import Examples
from cnntrans_tf.progress import progress_bar
from cnntrans_tf.records.filling import report_truncation, windows
from cnntrans_tf.records.store import FeatureStore

_CACHED_BATCH = 256


def stream_features(
    examples: Examples, store: FeatureStore, names: Sequence[str]
) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
    """Row numbers with their float16 features. Every row comes once, in no set order."""
    locations = {name: store.locate(name, examples.keys) for name in names}
    found = np.all([where.found for where in locations.values()], axis=0)
    cached, missing = np.flatnonzero(found), np.flatnonzero(~found)
    full_lengths = locations[names[0]].entries["tokens"].copy()
    with progress_bar("Predicting", len(examples), "row") as bar:
        for start, part in windows(examples.take(missing)):
            for batch in store.backbone.run(part):
                rows = missing[start + batch.rows]
                full_lengths[rows] = batch.full_lengths
                yield rows, {name: batch.features[name] for name in names}
                bar.update(len(rows))
        for start in range(0, len(cached), _CACHED_BATCH):
            rows = cached[start : start + _CACHED_BATCH]
            yield rows, {name: where.read(rows) for name, where in locations.items()}
            bar.update(len(rows))
    report_truncation(full_lengths, store.backbone)
