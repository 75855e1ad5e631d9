"""Weights that took work to prepare, kept on disk so that no process prepares them twice."""

import contextlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from cnntrans_tf.atomic import atomic_file
from cnntrans_tf.backbone.checkpoint import Checkpoint
from cnntrans_tf.progress import log

FORMAT_VERSION = 1
NAME = "backbone"  # The entry that says whose weights a file holds.

Arrays = Mapping[str, np.ndarray]


def converted_folder() -> Path:
    """It is apart from the cache of features, which may be in any working folder."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "cnntrans_tf")
    return Path(os.environ.get("CNNTRANS_WEIGHTS") or home).expanduser() / f"v{FORMAT_VERSION}"


def converted(
    checkpoint: Checkpoint,
    kind: str,
    convert: Callable[[], Arrays],
    wanted: Callable[[str], bool] = bool,
) -> dict[str, np.ndarray]:
    """The `wanted` ones of the arrays that `convert` gives. A damaged copy is made again."""
    path = converted_folder() / f"{checkpoint.fingerprint}-{kind}.npz"
    # Damaged bytes make zipfile and NumPy raise errors of many types.
    with contextlib.suppress(Exception), np.load(path, allow_pickle=False) as stored:
        arrays = {name: stored[name] for name in stored.files if name != NAME and wanted(name)}
        with contextlib.suppress(OSError):
            os.utime(path)
        return arrays
    whole = convert()
    try:
        with atomic_file(path) as draft, draft.open("wb") as stream:
            np.savez(stream, allow_pickle=False, **{NAME: np.array(checkpoint.name), **whole})
    except OSError as error:
        log.info("The converted weights are not kept. %s", error)
    return {name: value for name, value in whole.items() if wanted(name)}
