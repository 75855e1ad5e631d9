"""The search's folder: what it was started with, and how far it has come."""

import contextlib
import dataclasses
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import filelock
import msgspec

from cnntrans_tf import migrations
from cnntrans_tf.backbone.files import Json
from cnntrans_tf.errors import InputError, option
from cnntrans_tf.migrations import SearchRules
from cnntrans_tf.search.summary import Entry
from cnntrans_tf.storage.atomic import to_json, write_json
from cnntrans_tf.storage.folders import check_replaceable
from cnntrans_tf.training.record import BackboneScore

FORMAT = "cnntrans_tf.search"
# Version 2 added the space `all`, the race between backbones and each model's predictions.
# Version 3 keeps near copies within one part of the rows, applies a checkpoint's own prompt, and
# has a result.json for each trial.
FORMAT_VERSION = 3
_STATE = "search.json"
_OURS = ["baseline", "baseline.npz", "frozen", "frozen.npz", "trials", "tensorboard"]
_OURS += ["best.json", "leaderboard.csv", "report.html"]
_DIFFERENCES = {
    "data": "other rows or labels",
    "backbone": "another backbone, maximum length, prompt or precision",
    "layers": "another number of layers",
    "space": "another space",
    "tuner": "another tuner",
    "seed": "another seed",
    "max_latency": f"another {option('max_latency')}",
    "baseline": "another baseline",
}


class ChosenBackbone(msgspec.Struct, frozen=True):
    """`weights` is its fingerprint."""

    address: str
    weights: str


class ReferenceRecord(msgspec.Struct, frozen=True):
    """A model that trials are set against, with its labels for the `confirmation` rows."""

    row: Entry
    confirmation: list[Any]


class SearchState(msgspec.Struct, frozen=True, omit_defaults=True):
    """search.json: all that decides the search, the seconds `spent`, and each stage's results."""

    format: str
    format_version: int
    identity: Json
    spent: float
    backbones: list[BackboneScore] = []
    backbone: ChosenBackbone | None = None
    baseline: ReferenceRecord | None = None
    frozen: ReferenceRecord | None = None


@dataclasses.dataclass
class SearchFolder:
    path: Path
    state: SearchState

    @classmethod
    def read(cls, path: Path) -> Self:
        content = json.loads((path / _STATE).read_bytes())
        version = content.get("format_version")
        if version not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                f"The search in {path} has the format {version!r}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade cnntrans_tf to resume it, or discard it with "
                f"{option('restart')}."
            )
        return cls(path, msgspec.convert(content, SearchState))

    def update(self, **changes: object) -> None:
        self.state = msgspec.structs.replace(self.state, **changes)
        write_json(self.path / _STATE, self.state)


def rules_in_use(path: Path, restart: bool) -> SearchRules:
    """Those of the search there. `open_search` says what may be wrong with its folder."""
    with contextlib.suppress(OSError, ValueError, AttributeError):
        if not restart:
            return migrations.search_rules(SearchFolder.read(path).state.format_version)
    return SearchRules()


@contextlib.contextmanager
def open_search(path: Path, identity: Json, restart: bool) -> Iterator[SearchFolder]:
    """Starts a search in `path`, or resumes the one there if it has the same `identity`."""
    identity = json.loads(to_json(identity))
    fresh = SearchState(FORMAT, FORMAT_VERSION, identity, spent=0.0)
    # A kill during the very first write leaves only its draft.
    if not (path.is_dir() and all(entry.name.startswith(".tmp-") for entry in path.iterdir())):
        check_replaceable(path, _STATE, FORMAT, "a search's folder")
    if not (path / _STATE).exists():
        write_json(path / _STATE, fresh)
    lock = filelock.FileLock(path / ".lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(
            f"Another search is running in {path}. Wait, or choose another {option('out')}."
        ) from None
    try:
        folder = SearchFolder(path, fresh) if restart else SearchFolder.read(path)
        if restart:
            folder.update(identity={})  # So that a kill from here on leaves nothing to resume.
            for entry in (path / name for name in _OURS):
                if entry.is_dir():
                    shutil.rmtree(entry)
                else:
                    entry.unlink(missing_ok=True)
            folder.update(identity=identity)
        _check_resumable(folder, identity)
        yield folder
    finally:
        lock.release()


def _check_resumable(folder: SearchFolder, identity: Json) -> None:
    advice = f"Use {option('restart')} to discard it, or choose another {option('out')}."
    for name, difference in _DIFFERENCES.items():
        old = folder.state.identity.get(name)
        new = identity[name]
        if isinstance(old, dict) and name != "space":
            new = {key: new.get(key) for key in old}  # A later release may know more settings.
        if old == new:
            continue
        detail = "" if name == "data" else f" ({old!r}, not {new!r})"
        if isinstance(old, dict):
            changed = sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key))
            detail = f" (it differs in {', '.join(changed[:6])})"
        raise InputError(
            f"Cannot resume the search in {folder.path}: it was started with {difference}{detail}. "
            f"{advice}"
        )
