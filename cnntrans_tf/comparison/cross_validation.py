"""Every head on the same folds, for each seed."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from cnntrans_tf.comparison.runs import Run, RunName, RunStore, run_key
from cnntrans_tf.data.checks import distinct_texts
from cnntrans_tf.errors import InputError
from cnntrans_tf.records import Features, FeatureSpec
from cnntrans_tf.runtime.progress import progress_bar
from cnntrans_tf.splits.stratified import check_fold_count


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
