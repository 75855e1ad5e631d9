"""The search's folder: what it was started with, and how far it has come."""

import contextlib
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from cnntrans_tf.errors import InputError
from cnntrans_tf.storage.atomic import to_json, write_json
from cnntrans_tf.storage.folders import check_replaceable

FORMAT = "cnntrans_tf.search"
# Version 2 added the space `all`, the race between backbones and each model's predictions.
# Version 3 keeps near copies within one part of the rows, and applies a checkpoint's own prompt.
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
    "max_latency": "another --max-latency",
    "baseline": "another baseline",
}


class SearchFolder:
    """`state` holds the `identity`, the seconds `spent`, and each stage's results."""

    def __init__(self, path: Path, state: dict[str, Any]) -> None:
        self.path = path
        self.state = state

    def update(self, **changes: Any) -> None:
        self.state.update(changes)
        write_json(self.path / _STATE, self.state)


def read_state(path: Path) -> dict[str, Any]:
    """Empty where there is no search. `open_search` says what else may be wrong."""
    try:
        state = json.loads((path / _STATE).read_bytes())
    except (OSError, ValueError):
        return {}
    return state if isinstance(state, dict) else {}


def version_in_use(path: Path, restart: bool) -> int:
    """The format whose rules the search there goes by, which is that of its first run."""
    version = read_state(path).get("format_version", FORMAT_VERSION)
    return version if version in range(1, FORMAT_VERSION) and not restart else FORMAT_VERSION


@contextlib.contextmanager
def open_search(path: Path, identity: dict[str, Any], restart: bool) -> Iterator[SearchFolder]:
    """Starts a search in `path`, or resumes the one there if it has the same `identity`."""
    identity = json.loads(to_json(identity))
    fresh = {"format": FORMAT, "format_version": FORMAT_VERSION, "identity": identity, "spent": 0}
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
            f"Another search is running in {path}. Wait, or choose another --out."
        ) from None
    try:
        folder = SearchFolder(path, json.loads((path / _STATE).read_bytes()))
        if restart:
            folder.update(identity={})  # So that a kill from here on leaves nothing to resume.
            for entry in (path / name for name in _OURS):
                if entry.is_dir():
                    shutil.rmtree(entry)
                else:
                    entry.unlink(missing_ok=True)
            folder.state = fresh
            folder.update()
        _check_resumable(folder, identity)
        yield folder
    finally:
        lock.release()


def _check_resumable(folder: SearchFolder, identity: dict[str, Any]) -> None:
    advice = "Use --restart to discard it, or choose another --out."
    version, before = folder.state.get("format_version"), folder.state.get("identity", {})
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"The search in {folder.path} has the format {version!r}, and this release reads "
            f"up to {FORMAT_VERSION}. Upgrade cnntrans_tf to resume it. {advice}"
        )
    for name, difference in _DIFFERENCES.items():
        old, new = before.get(name), identity[name]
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
