"""The cache: which shard holds which row, for one backbone and its settings."""

import contextlib
import dataclasses
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cnntrans_tf.backbone.backbone import Backbone, BackboneDescription
from cnntrans_tf.backbone.config import BackboneConfig
from cnntrans_tf.engines.engine import Batch, Engine, open_engine
from cnntrans_tf.errors import DiskFullError, InputError, option
from cnntrans_tf.records import shards
from cnntrans_tf.records.shards import all_shards, likely_shards
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.runtime.settings import PRECISIONS, Runtime
from cnntrans_tf.storage.atomic import write_json
from cnntrans_tf.storage.hashing import digest
from cnntrans_tf.storage.paths import AnyPath, PathLike, any_path, check_writable

FORMAT_VERSION = 1
DESCRIPTION = "store.json"
BACKUPS = "backups"


def cache_root(cache: PathLike | None = None) -> AnyPath:
    return any_path(cache or os.environ.get("CNNTRANS_CACHE") or "tfrecords")


@dataclasses.dataclass(frozen=True)
class Locations:
    """Where one feature of some rows is. `shard` is a place in `paths`, or -1 if not cached."""

    paths: list[AnyPath]
    shard: np.ndarray
    entries: np.ndarray
    layouts: dict[int, shards.Layouts] = dataclasses.field(default_factory=dict, compare=False)

    @property
    def found(self) -> np.ndarray:
        return self.shard >= 0

    def read(self, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Each place in `rows` with its float16 value, shard by shard."""
        order = np.argsort(self.shard[rows], kind="stable")
        numbers, starts = np.unique(self.shard[rows[order]], return_index=True)
        for number, places in zip(numbers, np.split(order, starts)[1:], strict=True):
            layouts = self.layouts.setdefault(number, {})
            values = shards.read_values(self.paths[number], self.entries[rows[places]], layouts)
            if values is None:
                raise InputError(
                    f"The shard {self.paths[number]} was damaged or removed while in use. "
                    "Run again, and its rows will be recomputed."
                )
            yield from zip(places.tolist(), values, strict=True)


class FeatureStore:
    """Rows by key, under `<cache>/v1/<fingerprint>/<max length>-<precision>/<feature>/`."""

    def __init__(self, backbone: Backbone, runtime: Runtime) -> None:
        self.backbone = backbone
        self.runtime = runtime
        self.root = cache_root(runtime.cache)
        self._base = self.root / f"v{FORMAT_VERSION}" / backbone.checkpoint.fingerprint

    @functools.cached_property
    def engine(self) -> Engine:
        """What computes the rows that it lacks."""
        return open_engine(self.backbone, self.runtime)

    @property
    def precision(self) -> str:
        return self.runtime.engine_and_precision[1]

    def describe(self) -> BackboneDescription:
        return self.backbone.describe(self.precision)

    def with_runtime(self, **changes: Any) -> "FeatureStore":
        return FeatureStore(self.backbone, dataclasses.replace(self.runtime, **changes))

    def folder(self, precision: str | None = None, layers: int | None = None) -> AnyPath:
        backbone = self.backbone
        windows = f"x{backbone.windows}" if backbone.windows > 1 else ""
        layers = layers or backbone.shape[0]
        depth = f"-{layers}layers" if layers < backbone.checkpoint.depth else ""
        prompt = f"-prompt{digest(backbone.prompt)[:12]}" if backbone.prompt else ""
        precision = precision or self.precision
        return self._base / f"{backbone.max_length}{windows}-{precision}{depth}{prompt}"

    def locate(self, feature: str, keys: np.ndarray, quick: bool = False) -> Locations:
        """Finds rows in intact shards. A damaged shard is named and removed.

        With `quick`, it opens only the `likely_shards`.
        """
        wanted, inverse = np.unique(keys, return_inverse=True)
        shard = np.full(len(wanted), -1)
        entries = np.zeros(len(wanted), shards.INDEX_TYPE)
        paths: list[AnyPath] = []
        list_shards = functools.partial(likely_shards, keys=wanted) if quick else all_shards
        folders = self._folders(feature) if len(wanted) else []
        with self._access():
            listed = list(itertools.chain.from_iterable(map(list_shards, folders)))
        for path in listed:
            index = shards.read_index(path)
            if index is None:
                _discard(path)
                continue
            ours, theirs = _common(wanted, index["key"])
            new = shard[ours] < 0
            if new.any() and _verify(path):
                shard[ours[new]] = len(paths)
                entries[ours[new]] = index[theirs[new]]
                paths.append(path)
        return Locations(paths, shard[inverse], entries[inverse])

    def prepare(self) -> None:
        """Makes the folder, with a description for readers that do not use this package."""
        path = self.folder() / DESCRIPTION
        description = {
            "format_version": FORMAT_VERSION,
            "backbone": self.describe(),
            "shape": self.backbone.shape,
        }
        check_writable(path, _elsewhere())
        with self._access():
            if not path.exists():
                write_json(path, description)
            self._hide_from_git()

    def _hide_from_git(self) -> None:
        """Features can give a text away. In a folder with other files, only ours are hidden."""
        if isinstance(self.root, Path):
            ours = self._base.parent
            is_all_ours = all(entry == ours for entry in self.root.glob("[!.]*"))
            if not (self.root / ".gitignore").exists() and is_all_ours:
                (self.root / ".gitignore").write_text("*\n")
            if not (ours / ".gitignore").exists():
                (ours / ".gitignore").write_text("*\n")

    @contextlib.contextmanager
    def _access(self) -> Iterator[None]:
        try:
            yield
        except (InputError, DiskFullError):
            raise
        except Exception as error:  # Each object store's client has errors of its own.
            raise InputError(
                f"Cannot use the cache {self.root} ({type(error).__name__}: {error}). Check the "
                f"address and your right to use it. {_elsewhere()}"
            ) from error

    def mark_used(self, locations: Iterable[Locations]) -> None:
        """The description's time is when its rows were last used."""
        for folder in {path.parent.parent for where in locations for path in where.paths}:
            if isinstance(folder, Path):
                with contextlib.suppress(OSError):
                    os.utime(folder / DESCRIPTION)

    def backup_path(self, name: str) -> AnyPath:
        return self._base / BACKUPS / f"{name}.npz"

    def write(
        self,
        keys: np.ndarray,
        batches: list[Batch],
        wanted: Mapping[str, np.ndarray],
        on_named: Callable[[AnyPath], None] | None = None,
    ) -> None:
        """Adds one shard for each feature, with the rows that its mask in `wanted` marks.

        The batches' row numbers are places in `keys` and in the masks. `on_named` hears of each
        shard just before it appears.
        """
        rows = np.concatenate([batch.rows for batch in batches])
        tokens = np.concatenate([batch.full_lengths for batch in batches])
        for name, mask in wanted.items():
            values = [value for batch in batches for value in batch.features[name]]
            if not self.backbone.feature(name).is_stack:
                values = [value[:length] for value, length in zip(values, tokens, strict=True)]
            if len(kept := np.flatnonzero(mask[rows])):
                values = [values[place] for place in kept]
                folder = self.folder() / name
                with self._access():
                    shards.write_shard(folder, keys[rows[kept]], values, tokens[kept], on_named)

    def _folders(self, feature: str) -> list[AnyPath]:
        """A deeper run's rows will do, and for the precision `auto`, more exact ones."""
        depths = range(self.backbone.shape[0], self.backbone.checkpoint.depth + 1)
        last = PRECISIONS.index(self.precision)
        precisions = PRECISIONS[0 if self.runtime.precision == "auto" else last : last + 1]
        return [self.folder(name, layers) / feature for name in precisions for layers in depths]


def open_store(config: BackboneConfig, runtime: Runtime) -> FeatureStore:
    return FeatureStore(Backbone.open(config), runtime)


def _elsewhere() -> str:
    return f"Choose another place with {option('cache')}, or $CNNTRANS_CACHE."


def _common(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places of the keys that two sorted arrays share. The shorter is looked up."""
    if len(first) > len(second):
        return _common(second, first)[::-1]
    places = np.minimum(np.searchsorted(second, first), len(second) - 1)
    found = np.flatnonzero(second[places] == first)
    return found, places[found]


def _verify(path: AnyPath) -> bool:
    if not (intact := shards.is_intact(path)):
        _discard(path)
    return intact


def _discard(path: AnyPath) -> None:
    if not path.exists():  # Another run has just removed it.
        return
    log.warning("The shard %s is damaged. Its rows will be recomputed when needed.", path)
    # A read-only cache can still be read around it.
    with contextlib.suppress(OSError):
        path.unlink()
        shards.index_path(path).unlink()
