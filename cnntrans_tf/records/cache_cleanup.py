"""Listing what the cache holds, and freeing it."""

import collections
import contextlib
import dataclasses
import json
import shutil
import time
from pathlib import Path

import numpy as np

from cnntrans_tf.backbone.weights import NAME, converted_folder
from cnntrans_tf.errors import InputError
from cnntrans_tf.records import shards
from cnntrans_tf.records.store import BACKUPS, DESCRIPTION, FORMAT_VERSION, cache_root
from cnntrans_tf.storage.atomic import scratch
from cnntrans_tf.storage.paths import PathLike


@dataclasses.dataclass(frozen=True)
class CacheEntry:
    """A backbone's rows at one length and precision, its weights, or a training's backup.

    `rows` counts them for each feature. `last_used` is in seconds since 1970.
    """

    path: str
    backbone: str
    fingerprint: str
    content: str
    rows: dict[str, int]
    bytes: int
    last_used: float


def list_cache(
    cache: PathLike | None = None, backbone: str | None = None, unused_for: float = 0
) -> list[CacheEntry]:
    """The entries, last used first.

    Args:
        cache: The cache's folder. By default `$CNNTRANS_CACHE`, or else `./tfrecords`, and
            then the converted weights are listed too.
        backbone: Only those of this name, with or without its owner, or of this fingerprint.
        unused_for: Only those that no extraction or training has used for so many seconds.
    """
    root = cache_root(cache) / f"v{FORMAT_VERSION}"
    if not isinstance(root, Path):
        raise InputError(f"{root} is not on a local disk. List and free it with the store's tools.")
    # Only what is marked as ours is listed, and so only that is ever removed.
    marks = [*root.glob(f"*/*/{DESCRIPTION}"), *root.glob(f"*/{BACKUPS}/*.npz")]
    marks += converted_folder().glob("*.npz") if cache is None else []
    entries = []
    for mark in marks:
        with contextlib.suppress(FileNotFoundError):  # Another process is freeing it.
            is_weights = mark.parent == converted_folder()
            entries.append(_describe_weights(mark) if is_weights else _describe(mark))
    if backbone is not None:
        names = {backbone, str(Path(backbone).expanduser().resolve())}
        entries = [e for e in entries if names & {e.backbone, Path(e.backbone).name, e.fingerprint}]
    if unused_for:
        entries = [entry for entry in entries if time.time() - entry.last_used >= unused_for]
    return sorted(entries, key=lambda entry: -entry.last_used)


def free_cache(entries: list[CacheEntry]) -> None:
    """Removes entries of `list_cache`. Their rows are computed again when they are needed."""
    for path in (Path(entry.path) for entry in entries):
        # Moved aside first, so that a kill leaves all of an entry or none.
        with scratch(path.parent.parent) as bin_, contextlib.suppress(FileNotFoundError):
            shutil.move(path, bin_)


def _describe_weights(path: Path) -> CacheEntry:
    name, _, kind = path.stem.partition("-")
    fingerprint = name
    facts = path.stat()
    with contextlib.suppress(Exception), np.load(path, allow_pickle=False) as stored:
        name = str(stored[NAME])
    content = f"converted {kind} weights"
    return CacheEntry(str(path), name, fingerprint, content, {}, facts.st_size, facts.st_mtime)


def _describe(mark: Path) -> CacheEntry:
    is_store = mark.name == DESCRIPTION
    home = mark.parent.parent
    path = mark.parent if is_store else mark
    rows: collections.Counter[str] = collections.Counter()
    files = [file for file in [path, *path.rglob("*")] if file.is_file()]
    for shard in (file for file in sorted(files) if file.suffix == ".tfrecord"):
        if (index := shards.read_index(shard)) is not None:
            rows[shard.parent.name] += len(index)
    name = home.name
    for description in [mark] if is_store else home.glob(f"*/{DESCRIPTION}"):
        with contextlib.suppress(ValueError, KeyError, TypeError):
            name = str(json.loads(description.read_bytes())["backbone"]["name"])
    content = path.name if is_store else "training backup"
    size = sum(file.stat().st_size for file in files)
    return CacheEntry(str(path), name, home.name, content, dict(rows), size, mark.stat().st_mtime)
