"""Every head on the same folds, for each seed. Finished runs are kept on disk."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from cnntrans_tf.data.checks import distinct_texts
from cnntrans_tf.errors import InputError
from cnntrans_tf.records import Features, FeatureSpec
from cnntrans_tf.runtime.placement import Placement
from cnntrans_tf.runtime.progress import log, progress_bar
from cnntrans_tf.splits.stratified import check_fold_count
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

    The labels are as the task encodes them.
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
            predictions = np.array(content["predictions"].split(), content.get("dtype", "int32"))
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
            content["dtype"] = "float32" if run.predictions.dtype.kind == "f" else "int32"
            values = run.predictions.ravel().astype(str(content["dtype"]))
            content["predictions"] = " ".join(map(str, values))
            content["shape"] = run.predictions.shape
            write_json(self.folder / f"{key}.json", content)


class Contender(Protocol):
    def identity(self, spec: FeatureSpec) -> str:
        """Changes whenever `run` might give another result on the same rows and seed."""

    def run(self, train: Features, test: Features, seed: int) -> Run:
        """Learns from `train` alone, and predicts `test`."""


@dataclasses.dataclass(frozen=True)
class Outcome:
    """One data set's runs. `runs[head][seed][fold]` predicts the rows `test_rows[seed][fold]`."""

    features: Features
    test_rows: list[list[np.ndarray]]
    runs: dict[str, list[list[Run]]]
    reused: int


def check_folds(keys: np.ndarray, labels: np.ndarray, folds: int, source: str) -> None:
    check_fold_count(folds)
    label, count = distinct_texts(keys, labels).most_common()[-1]
    if count < folds:
        fewer = f"Use {count} folds, or add" if count > 1 else "Remove that class, or add"
        raise InputError(
            f"{folds} folds need at least {folds} rows with different texts in each class, but "
            f"the class {label!r} of {source} has {count}. {fewer} rows to it. Near copies, or a "
            "group, count as one text."
        )


def cross_validate(
    features: Features,
    contenders: Mapping[str, Contender],
    folds: int,
    seeds: Sequence[int],
    store: RunStore | None = None,
    name: str = "data",
) -> Outcome:
    """Each seed draws its own folds. Runs are saved in `store` as they end, and reused from it."""
    store = store or RunStore(None)
    identities = {head: item.identity(features.spec) for head, item in contenders.items()}
    test_rows: list[list[np.ndarray]] = []
    runs: dict[str, list[list[Run]]] = {head: [[] for _ in seeds] for head in contenders}
    data = features.digest()
    reused = 0
    with progress_bar(f"Comparing on {name}", len(seeds) * folds * len(runs), "run") as bar:
        for place, seed in enumerate(seeds):
            parts = features.fold_rows(folds, seed)
            test_rows.append([test for _, test in parts])
            for fold, (train, test) in enumerate(parts):
                for head, contender in contenders.items():
                    key = run_key(data, test, identities[head], seed)
                    if run := store.load(key, len(test)):
                        reused += 1
                        bar.total -= 1  # Counting it as done would shorten the time estimate.
                    else:
                        run = contender.run(features.take(train), features.take(test), seed)
                        store.save(key, run, RunName(name, head, seed, fold))
                        bar.update()
                    runs[head][place].append(run)
    return Outcome(features, test_rows, runs, reused)
