"""Computing the rows that the cache lacks."""

import dataclasses
import logging
import shutil
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import cnntrans_tf as ct
from cnntrans_tf.backbone.feature_names import DEFAULT_FEATURES
from cnntrans_tf.backbone.tokenizer import Tokenizer
from cnntrans_tf.data.examples import Examples
from cnntrans_tf.engines.engine import Batch
from cnntrans_tf.errors import InputError, option
from cnntrans_tf.records.store import FeatureStore, Locations
from cnntrans_tf.runtime.progress import format_size, log, progress_bar
from cnntrans_tf.runtime.startup import import_tensorflow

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
    engine: str


def fill(
    store: FeatureStore,
    examples: Examples,
    names: Sequence[str] = DEFAULT_FEATURES,
    beam: Sequence[str] | None = None,
) -> tuple[dict[str, Locations], ExtractionReport]:
    """Makes sure that what the features `names` need of every row is cached, and says where.

    With `beam`, a pipeline of those options computes them. Several workers each take a share, and
    then whatever else they still lack, which is nothing if they have one cache.
    """
    backbone = store.backbone
    placement = store.runtime.placement
    if names := sorted({backbone.feature(name).stored for name in names} - {"ids"}):
        names = list(dict.fromkeys([*DEFAULT_FEATURES, *names]))
    locations = {name: store.locate(name, examples.keys) for name in names}
    computed = 0
    tokens = 0
    seconds = 0.0
    for shared in [True, False] if placement.workers > 1 else [False]:
        lacking = {name: ~where.found for name, where in locations.items() if not where.found.all()}
        absent = np.flatnonzero(np.any([*lacking.values(), np.zeros(len(examples), bool)], axis=0))
        # In the order of their keys, so that each shard has a mix of the labels.
        missing = absent[np.unique(examples.keys[absent], return_index=True)[1]]
        if shared:  # By key, since a worker that starts late finds fewer rows missing.
            owners = [int(key[-8:], 16) % placement.workers for key in examples.keys[missing]]
            missing = missing[np.equal(owners, placement.index)]
        if len(missing):
            wanted = {name: mask[missing] for name, mask in lacking.items()}
            run, spent = _compute(store, examples.take(missing), wanted, beam)
            computed = computed + len(missing)
            tokens = tokens + run
            seconds = seconds + spent
        if shared:
            placement.gather(0)
        if len(missing) or shared:
            locations = {name: store.locate(name, examples.keys) for name in names}
    if not all(where.found.all() for where in locations.values()):
        raise OSError(f"Rows written to {store.root} cannot be read back. Check that disk.")
    store.mark_used(locations.values())
    lengths = (
        locations["cls"].entries["tokens"] if names else backbone.tokenizer.count_tokens(examples)
    )
    report = ExtractionReport(
        rows=len(examples),
        computed=computed,
        cached=len(examples) - computed if names else 0,
        tokens=tokens,
        truncated=int(np.sum(lengths > backbone.tokenizer.max_tokens)),
        longest=int(lengths.max()),
        seconds=seconds,
        precision=store.precision,
        path=str(store.folder()),
        engine=store.runtime.engine_and_precision[0],
    )
    return locations, report


def report_truncation(count: int, rows: int, longest: int, tokenizer: Tokenizer) -> None:
    if count:
        advice = (
            f" See {option('max_length')} and {option('long_texts')}."
            if tokenizer.windows == 1
            else ""
        )
        log.warning(
            f"{count} of {rows} texts were truncated to {tokenizer.max_tokens} tokens. "
            f"The longest has {longest}.{advice}"
        )


def _compute(
    store: FeatureStore,
    examples: Examples,
    wanted: dict[str, np.ndarray],
    beam: Sequence[str] | None,
) -> tuple[int, float]:
    """Returns the tokens that were run, and the seconds that took after start-up."""
    store.prepare()
    # Counted first, because time and the size of token states follow tokens and not rows.
    chunks = list(store.backbone.tokenizer.chunks(examples))
    lengths = np.concatenate([tokens.lengths for tokens in chunks])
    _announce(store, lengths, wanted)
    if beam is not None:
        seconds = ct.records.beam.compute_on_beam(store, examples, wanted, lengths, beam)
        return int(lengths.sum()), seconds
    import_tensorflow()  # It writes the records, and its import is no part of their time.
    batches = store.engine.run_tokens(chunks, tuple(wanted))
    started = time.perf_counter()
    with progress_bar("Extracting", int(lengths.sum()), "token") as bar:
        pending: list[Batch] = []
        deadline = time.monotonic() + SHARD_SECONDS
        size = 0
        done = 0
        for batch in batches:
            pending.append(batch)
            size += sum(value.nbytes for value in batch.features.values())
            done += len(batch.rows)
            bar.update(int(lengths[batch.rows].sum()))
            whole = done % len(chunks[0].lengths) == 0 or done == len(examples)
            if whole or time.monotonic() >= deadline or size >= SHARD_BYTES:
                store.write(examples.keys, pending, wanted)
                pending = []
                deadline = time.monotonic() + SHARD_SECONDS
                size = 0
    return int(lengths.sum()), time.perf_counter() - started


def _announce(store: FeatureStore, lengths: np.ndarray, wanted: dict[str, np.ndarray]) -> None:
    """Says how much disk the rows will take, and refuses them if there is not that much."""
    backbone = store.backbone
    layers, hidden = backbone.shape
    sizes = {}
    for name, mask in wanted.items():
        vectors = layers * mask.sum() if backbone.feature(name).is_stack else lengths[mask].sum()
        sizes[name] = int(2 * hidden * vectors + _RECORD_OVERHEAD * mask.sum())
    total = sum(sizes.values())
    folder = store.folder()
    free = shutil.disk_usage(folder).free if isinstance(folder, Path) else total
    parts = ", ".join(f"{name} {format_size(size)}" for name, size in sizes.items())
    if total > free:
        raise InputError(
            f"These features need {format_size(total)} ({parts}), but {store.root} has "
            f"{format_size(free)} free. Make room with `cnntrans cache`, choose another place "
            f"with {option('cache')}, or lower {option('max_length')}."
        )
    log.log(
        logging.WARNING if total > _NOTABLE_BYTES else logging.INFO,
        f"Extracting {len(lengths)} rows with {backbone.checkpoint.name} in {store.precision}. "
        f"They will take {format_size(total)} in {store.root} ({parts}).",
    )
