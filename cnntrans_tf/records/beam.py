"""Computing the cache's missing rows on Apache Beam."""

import contextlib
import functools
import gzip
import json
import threading
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import apache_beam as beam
import numpy as np
from apache_beam.options.pipeline_options import PipelineOptions
from upath import UPath

from cnntrans_tf.backbone.config import BackboneConfig
from cnntrans_tf.data import Examples
from cnntrans_tf.errors import InputError, option
from cnntrans_tf.records.store import FeatureStore, open_store
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.storage.atomic import atomic_file
from cnntrans_tf.storage.paths import AnyPath, any_path

# A bundle is about ten minutes of one slow core on BERT-base, and its rows make one shard.
_BUNDLE_TOKENS = 100_000
_MIN_BUNDLES = 8
_loading = threading.Lock()
_open_store = functools.cache(open_store)


def compute_on_beam(
    store: FeatureStore,
    examples: Examples,
    wanted: Mapping[str, np.ndarray],
    lengths: np.ndarray,
    options: Sequence[str],
) -> float:
    """Runs a pipeline with Beam's own `options` to its end, and returns its seconds.

    The texts reach the workers as files, which are removed afterwards.
    """
    backbone = store.backbone
    started = time.perf_counter()
    # A precision of `auto` is settled here, so that all workers agree.
    runtime = Runtime(store.precision, cache=str(store.root), engine=store.runtime.engine)
    address = backbone.config, runtime, backbone.checkpoint.fingerprint
    _check_reachable(store, options)
    staging = store.folder() / "staging" / uuid.uuid4().hex
    try:
        pipeline = beam.Pipeline(options=PipelineOptions(list(options)))
        bundles = list(_stage(examples, wanted, lengths, staging))
        _ = pipeline | beam.Create(bundles) | beam.Reshuffle() | beam.Map(run_bundle, *address)
        state = pipeline.run().wait_until_finish()
    except (InputError, OSError):
        raise
    except Exception as error:  # Each runner has errors of its own, with a worker's inside.
        reason = [line for line in str(error).splitlines() if line.strip()] or [repr(error)]
        raise InputError(
            f"The Beam pipeline failed: {reason[-1]:.400}\nCheck its options. Finished shards "
            "stay, and the same command goes on from them."
        ) from error
    finally:
        with contextlib.suppress(OSError):
            UPath(staging).fs.rm(str(staging), recursive=True)
    if state not in (None, "DONE"):
        raise InputError(f"The Beam pipeline ended as {state}. See its log, and run it again.")
    return time.perf_counter() - started


def _check_reachable(store: FeatureStore, options: Sequence[str]) -> None:
    """Beam starts its containers with no folder of the host's mounted."""
    given = PipelineOptions(list(options)).get_all_options()
    runner = str(given["runner"]).lower().removesuffix("runner")
    default = "DOCKER" if runner in ("dataflow", "flink", "portable", "spark") else None
    if (given["environment_type"] or default) == "DOCKER" and isinstance(store.root, Path):
        raise InputError(
            f"Beam's Docker workers cannot see the cache in {store.root}. Give {option('cache')} "
            "an address such as gs://BUCKET/cache, or use --environment_type PROCESS or LOOPBACK."
        )


def _stage(
    examples: Examples, wanted: Mapping[str, np.ndarray], lengths: np.ndarray, folder: AnyPath
) -> Iterator[str]:
    size = min(_BUNDLE_TOKENS, int(lengths.sum()) // _MIN_BUNDLES + 1)
    cuts = np.flatnonzero(np.diff(np.cumsum(lengths) // size)) + 1
    for number, rows in enumerate(np.split(np.arange(len(examples)), cuts)):
        part = examples.take(rows)
        masks = {name: mask[rows].tolist() for name, mask in wanted.items()}
        content = json.dumps({"texts": part.texts, "pairs": part.pairs, "wanted": masks})
        with atomic_file(path := folder / f"{number}.bundle") as draft:
            draft.write_bytes(gzip.compress(content.encode(), 1))
        yield str(path)


def run_bundle(name: str, config: BackboneConfig, runtime: Runtime, fingerprint: str) -> None:
    """Safe to retry: each shard is noted beside the bundle before it appears, and is made once."""
    bundle = any_path(name)
    content = json.loads(gzip.decompress(bundle.read_bytes()))
    examples = Examples(content["texts"], content["pairs"])
    notes = {feature: bundle.with_suffix(f".{feature}") for feature in content["wanted"]}
    wanted = {
        feature: np.array(content["wanted"][feature])
        for feature, note in notes.items()
        if not (note.exists() and any_path(note.read_bytes().decode()).exists())
    }
    if not wanted:
        return

    def note(shard: AnyPath) -> None:
        with atomic_file(notes[shard.parent.name]) as draft:
            draft.write_bytes(str(shard).encode())

    with _loading:  # A worker runs several bundles at once, on threads.
        store = _open_store(config, runtime)
    if store.backbone.checkpoint.fingerprint != fingerprint:
        raise InputError(
            f"A worker has other files for the backbone {config.backbone} than the driver. "
            "Give every machine the same copy."
        )
    batches = list(store.engine.run(examples, tuple(wanted)))
    store.write(examples.keys, batches, wanted, note)
