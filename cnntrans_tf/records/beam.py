"""Computing the cache's missing rows on Apache Beam."""

import dataclasses
import gzip
import json
import threading
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from cnntrans_tf.atomic import atomic_file
from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.data import Examples
from cnntrans_tf.errors import InputError, missing_extra
from cnntrans_tf.records.store import FeatureStore
from cnntrans_tf.remote import AnyPath, any_path, remove_tree

# A bundle is about ten minutes of one slow core on BERT-base, and its rows make one shard.
_BUNDLE_TOKENS = 100_000
_FEWEST_BUNDLES = 8
_loading = threading.Lock()
_stores: dict["StoreAddress", FeatureStore] = {}


def check_beam() -> None:
    try:
        import apache_beam  # noqa: F401
    except ImportError as error:
        raise missing_extra("--runner", "beam") from error


@dataclasses.dataclass(frozen=True)
class StoreAddress:
    """What a worker needs to open the driver's store. A precision of `auto` is settled before."""

    cache: str
    backbone: str
    fingerprint: str
    settings: tuple[Any, ...]

    def store(self) -> FeatureStore:
        """One for the process, so that its weights load once."""
        if self not in _stores:
            backbone = Backbone(self.backbone, *self.settings)
            if backbone.checkpoint.fingerprint != self.fingerprint:
                raise InputError(
                    f"A worker has other files for the backbone {self.backbone} than the driver. "
                    "Give every machine the same copy."
                )
            _stores[self] = FeatureStore(backbone, self.cache)
        return _stores[self]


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
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions

    backbone, started = store.backbone, time.perf_counter()
    settings = (backbone.max_length, backbone.precision, backbone.long_texts, backbone.layers)
    address = StoreAddress(
        str(store.root), backbone.checkpoint.name, backbone.checkpoint.fingerprint, settings
    )
    staging = store.staging_folder() / uuid.uuid4().hex
    try:
        pipeline = beam.Pipeline(options=PipelineOptions(list(options)))
        bundles = list(_stage(examples, wanted, lengths, staging))
        _ = pipeline | beam.Create(bundles) | beam.Reshuffle() | beam.Map(run_bundle, address)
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
        remove_tree(staging)
    if state not in (None, "DONE"):
        raise InputError(f"The Beam pipeline ended as {state}. See its log, and run it again.")
    return time.perf_counter() - started


def _stage(
    examples: Examples, wanted: Mapping[str, np.ndarray], lengths: np.ndarray, folder: AnyPath
) -> Iterator[str]:
    size = min(_BUNDLE_TOKENS, int(lengths.sum()) // _FEWEST_BUNDLES + 1)
    cuts = np.flatnonzero(np.diff(np.cumsum(lengths) // size)) + 1
    for number, rows in enumerate(np.split(np.arange(len(examples)), cuts)):
        part = examples.take(rows)
        masks = {name: mask[rows].tolist() for name, mask in wanted.items()}
        content = json.dumps({"texts": part.texts, "pairs": part.pairs, "wanted": masks})
        with atomic_file(path := folder / f"{number}.bundle") as draft:
            draft.write_bytes(gzip.compress(content.encode(), 1))
        yield str(path)


def run_bundle(name: str, address: StoreAddress) -> None:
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

    def note(feature: str, shard: AnyPath) -> None:
        with atomic_file(notes[feature]) as draft:
            draft.write_bytes(str(shard).encode())

    with _loading:  # A worker runs several bundles at once, on threads.
        store = address.store()
        tokens = store.backbone.tokenize(examples)
        runner = store.backbone.runner(tuple(wanted), len(tokens.ids))
    store.write(examples.keys, list(runner.run([tokens])), wanted, note)
