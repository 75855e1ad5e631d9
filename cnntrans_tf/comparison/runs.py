"""Finished runs on disk, each under a hash of all that decides its result."""

import dataclasses
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cnntrans_tf.runtime.placement import Placement
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.storage.atomic import write_json
from cnntrans_tf.storage.hashing import digest

# In version 1, a run's key also hashed the release's own source.
FORMAT_VERSION = 2


class RunName(NamedTuple):
    """What a run's file says of it, for a reader."""

    data: str
    head: str
    seed: int
    fold: int


def run_key(data: str, test_rows: np.ndarray, contender: str, seed: int) -> str:
    """From the rows' digest and the contender's identity."""
    return digest([data, test_rows.tobytes().hex(), contender, seed])


@dataclasses.dataclass(frozen=True)
class Run:
    """One head trained on one fold: its labels for the test rows, and its cost.

    The labels are class numbers, or a 0/1 matrix where a row has several.
    """

    predictions: np.ndarray
    parameters: int
    seconds: float


class RunStore:
    """One JSON file for each run. With no folder, nothing is kept."""

    def __init__(self, folder: Path | None, placement: Placement | None = None) -> None:
        self.folder = folder
        self.placement = placement or Placement()

    def load(self, key: str, rows: int) -> Run | None:
        """Workers train together, so they reuse a run only if all of them have it."""
        run = self.read(key)
        is_whole = run is not None and len(run.predictions) == rows
        return run if all(self.placement.gather(is_whole)) else None

    def read(self, key: str) -> Run | None:
        if self.folder is None or not (path := self.folder / f"{key}.json").exists():
            return None
        try:
            content = json.loads(path.read_bytes())
            predictions = np.array(content["predictions"].split(), np.int32)
            predictions = predictions.reshape(content.get("shape", -1))
            if content["format_version"] <= FORMAT_VERSION:
                return Run(predictions, int(content["parameters"]), float(content["seconds"]))
        except (ValueError, KeyError, TypeError, AttributeError):
            pass
        log.warning("The saved run %s cannot be read, and will be run again.", path)
        return None

    def save(self, key: str, run: Run, name: RunName) -> None:
        if self.folder is not None and self.placement.is_chief:
            content = {"format_version": FORMAT_VERSION, **name._asdict(), **vars(run)}
            content["predictions"] = " ".join(map(str, run.predictions.ravel().astype(int)))
            content["shape"] = run.predictions.shape
            write_json(self.folder / f"{key}.json", content)
