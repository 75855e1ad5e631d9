"""Computing the rows that the cache lacks."""

import dataclasses
import time

import numpy as np

from cnntrans_tf.backbone.backbone import FEATURES, Backbone, Batch
from cnntrans_tf.data.examples import Examples
from cnntrans_tf.progress import log, progress_bar
from cnntrans_tf.records.store import FeatureStore, Locations

# Rows are sorted by length within a window of keys. That bounds memory, and mixes the labels.
WINDOW_ROWS = 4096
SHARD_SECONDS = 45.0


@dataclasses.dataclass(frozen=True)
class ExtractionReport:
    """`computed` counts distinct texts run now. `cached` is the rest, repeats included."""

    rows: int
    computed: int
    cached: int
    tokens: int
    truncated: int
    seconds: float
    precision: str
    path: str


def fill(store: FeatureStore, examples: Examples) -> tuple[dict[str, Locations], ExtractionReport]:
    """Makes sure that every row is cached, and says where."""
    backbone = store.backbone
    locations = {name: store.locate(name, examples.keys) for name in FEATURES}
    absent = np.flatnonzero(~np.all([where.found for where in locations.values()], axis=0))
    missing = absent[np.unique(examples.keys[absent], return_index=True)[1]]
    tokens, seconds = 0, 0.0
    if len(missing):
        store.prepare()
        log.info(
            "Extracting %d of %d rows with %s in %s, into %s",
            *(len(missing), len(examples), backbone.checkpoint.name),
            *(backbone.precision, store.root),
        )
        backbone.load()
        backbone.count_tokens(examples.take([0]))  # Start-up, which `seconds` leaves out.
        started = time.perf_counter()
        tokens = _compute(store, examples.take(missing))
        seconds = time.perf_counter() - started
        locations = {name: store.locate(name, examples.keys) for name in FEATURES}
    if not all(where.found.all() for where in locations.values()):
        raise OSError(f"Rows written to {store.root} cannot be read back. Check that disk.")
    report = ExtractionReport(
        rows=len(examples),
        computed=len(missing),
        cached=len(examples) - len(missing),
        tokens=tokens,
        truncated=report_truncation(locations["cls"].entries["tokens"], backbone),
        seconds=seconds,
        precision=backbone.precision,
        path=str(store.folder()),
    )
    return locations, report


def report_truncation(full_lengths: np.ndarray, backbone: Backbone) -> int:
    count = int(np.sum(full_lengths > backbone.max_length))
    if count:
        log.warning(
            "%d of %d texts were truncated to %d tokens. The longest has %d.",
            *(count, len(full_lengths), backbone.max_length, full_lengths.max()),
        )
    return count


def windows(examples: Examples) -> list[tuple[int, Examples]]:
    """Consecutive parts of `examples`, each with its first row's number."""
    return [
        (start, examples.take(range(start, min(start + WINDOW_ROWS, len(examples)))))
        for start in range(0, len(examples), WINDOW_ROWS)
    ]


def _compute(store: FeatureStore, examples: Examples) -> int:
    backbone = store.backbone
    parts = [part for _, part in windows(examples)]
    # Counted first, because time follows tokens and not rows.
    total = sum(_kept(backbone.count_tokens(part), backbone) for part in parts)
    with progress_bar("Extracting", total, "token") as bar:
        for part in parts:
            pending: list[Batch] = []
            deadline = time.monotonic() + SHARD_SECONDS
            for batch in backbone.run(part):
                pending.append(batch)
                bar.update(_kept(batch.full_lengths, backbone))
                if time.monotonic() >= deadline:
                    store.write(part.keys, pending)
                    pending, deadline = [], time.monotonic() + SHARD_SECONDS
            if pending:
                store.write(part.keys, pending)
    return total


def _kept(full_lengths: np.ndarray, backbone: Backbone) -> int:
    return int(np.minimum(full_lengths, backbone.max_length).sum())
