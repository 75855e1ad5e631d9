"""Computing the rows that the cache lacks."""

import dataclasses
import logging
import shutil
import time
from collections.abc import Sequence

import numpy as np

from cnntrans_tf.backbone.backbone import Backbone, Batch
from cnntrans_tf.backbone.feature_names import DEFAULT_FEATURES
from cnntrans_tf.data.examples import Examples
from cnntrans_tf.errors import InputError
from cnntrans_tf.progress import format_size, log, progress_bar
from cnntrans_tf.records.store import FeatureStore, Locations

# Rows are sorted by length within a window of keys. That bounds memory, and mixes the labels.
WINDOW_ROWS = 4096
SHARD_SECONDS = 45.0
SHARD_BYTES = 2**28
_RECORD_OVERHEAD = 170  # A record's other fields, its framing and its entry in the index.
_NOTABLE_BYTES = 10**9


@dataclasses.dataclass(frozen=True)
class ExtractionReport:
    """`computed` counts distinct texts run now. `cached` is the rest, repeats included."""

    rows: int
    computed: int
    cached: int
    tokens: int
    truncated: int
    longest: int
    seconds: float
    precision: str
    path: str


def fill(
    store: FeatureStore, examples: Examples, names: Sequence[str] = DEFAULT_FEATURES
) -> tuple[dict[str, Locations], ExtractionReport]:
    """Makes sure that the stored features `names` of every row are cached, and says where."""
    backbone = store.backbone
    locations = {name: store.locate(name, examples.keys) for name in names}
    lacking = {name: ~where.found for name, where in locations.items() if not where.found.all()}
    missing, tokens, seconds = np.zeros(0, int), 0, 0.0
    if lacking:
        absent = np.flatnonzero(np.any(list(lacking.values()), axis=0))
        missing = absent[np.unique(examples.keys[absent], return_index=True)[1]]
        wanted = {name: mask[missing] for name, mask in lacking.items()}
        tokens, seconds = _compute(store, examples.take(missing), wanted)
        locations = {name: store.locate(name, examples.keys) for name in names}
    if not all(where.found.all() for where in locations.values()):
        raise OSError(f"Rows written to {store.root} cannot be read back. Check that disk.")
    store.mark_used(locations.values())
    lengths = locations[names[0]].entries["tokens"] if names else count_tokens(examples, backbone)
    report = ExtractionReport(
        rows=len(examples),
        computed=len(missing),
        cached=len(examples) - len(missing) if names else 0,
        tokens=tokens,
        truncated=int(np.sum(lengths > backbone.most_tokens)),
        longest=int(lengths.max()),
        seconds=seconds,
        precision=backbone.precision,
        path=str(store.folder()),
    )
    return locations, report


def count_tokens(examples: Examples, backbone: Backbone) -> np.ndarray:
    """Each row's token count before truncation."""
    return np.concatenate([backbone.count_tokens(part) for _, part in windows(examples)])


def mean_length(examples: Examples, backbone: Backbone) -> float:
    """The tokens that a row keeps, on average over a sample."""
    sample = examples.take(range(0, len(examples), 1 + len(examples) // WINDOW_ROWS))
    return float(np.minimum(backbone.count_tokens(sample), backbone.most_tokens).mean())


def report_truncation(count: int, rows: int, longest: int, backbone: Backbone) -> None:
    if count:
        log.warning(
            "%d of %d texts were truncated to %d tokens. The longest has %d.%s",
            *(count, rows, backbone.most_tokens, longest),
            " See --max-length and --long-texts." * (backbone.windows == 1),
        )


def windows(examples: Examples) -> list[tuple[int, Examples]]:
    """Consecutive parts of `examples`, each with its first row's number."""
    return [
        (start, examples.take(range(start, min(start + WINDOW_ROWS, len(examples)))))
        for start in range(0, len(examples), WINDOW_ROWS)
    ]


def _compute(
    store: FeatureStore, examples: Examples, wanted: dict[str, np.ndarray]
) -> tuple[int, float]:
    """Returns the tokens that were run, and the seconds that took after start-up."""
    backbone = store.backbone
    store.prepare()
    # Counted first, because time and the size of token states follow tokens and not rows.
    lengths = np.minimum(count_tokens(examples, backbone), backbone.most_tokens)
    _announce(store, lengths, wanted)
    backbone.forward(tuple(wanted))
    started = time.perf_counter()
    with progress_bar("Extracting", int(lengths.sum()), "token") as bar:
        for start, part in windows(examples):
            masks = {name: mask[start : start + len(part)] for name, mask in wanted.items()}
            pending: list[Batch] = []
            deadline, size = time.monotonic() + SHARD_SECONDS, 0
            for batch in backbone.run(part, tuple(wanted)):
                pending.append(batch)
                size += sum(value.nbytes for value in batch.features.values())
                bar.update(int(lengths[start + batch.rows].sum()))
                if time.monotonic() >= deadline or size >= SHARD_BYTES:
                    store.write(part.keys, pending, masks)
                    pending, deadline, size = [], time.monotonic() + SHARD_SECONDS, 0
            if pending:
                store.write(part.keys, pending, masks)
    return int(lengths.sum()), time.perf_counter() - started


def _announce(store: FeatureStore, lengths: np.ndarray, wanted: dict[str, np.ndarray]) -> None:
    """Says how much disk the rows will take, and refuses them if there is not that much."""
    backbone = store.backbone
    layers, hidden = backbone.shape
    sizes = {}
    for name, mask in wanted.items():
        vectors = layers * mask.sum() if backbone.feature(name).is_stack else lengths[mask].sum()
        sizes[name] = int(2 * hidden * vectors + _RECORD_OVERHEAD * mask.sum())
    total, free = sum(sizes.values()), shutil.disk_usage(store.folder()).free
    parts = ", ".join(f"{name} {format_size(size)}" for name, size in sizes.items())
    if total > free:
        raise InputError(
            f"These features need {format_size(total)} ({parts}), but {store.root} has "
            f"{format_size(free)} free. Make room with `cnntrans cache`, choose another place with "
            "--cache, or lower --max-length."
        )
    log.log(
        logging.WARNING if total > _NOTABLE_BYTES else logging.INFO,
        "Extracting %d rows with %s in %s. They will take %s in %s (%s).",
        *(len(lengths), backbone.checkpoint.name, backbone.precision),
        *(format_size(total), store.root, parts),
    )
