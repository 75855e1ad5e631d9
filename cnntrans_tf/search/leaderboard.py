"""The trials as plain rows, best first."""

from collections.abc import Mapping
from pathlib import Path

from cnntrans_tf.data.table import Row, Table
from cnntrans_tf.data.writing import save_table
from cnntrans_tf.search.keras_tuner.durable_oracles import OBJECTIVE, Trial, fact
from cnntrans_tf.search.space import Space
from cnntrans_tf.storage.outputs import OutputFile


def describe(trial: Trial, trials: Mapping[str, Trial], space: Space) -> Row:
    """`seconds` includes the trials that this one was promoted from."""
    head, options = space.configuration(trial.hyperparameters.values)
    parent = trial.hyperparameters.values.get("tuner/trial_id")
    earlier = describe(trials[parent], trials, space)["seconds"] if parent else 0
    done = trial.status == "COMPLETED"
    return {
        "trial": int(trial.trial_id),
        "head": head,
        "accuracy": fact(trial, "val_accuracy"),
        "brier": fact(trial, OBJECTIVE) if done else None,
        "epochs": int(fact(trial, "epochs")) if done else None,
        "rows": int(rows) if (rows := fact(trial, "rows")) else None,
        "parameters": int(fact(trial, "parameters")) if done else None,
        "seconds": earlier + (fact(trial, "seconds") or 0),
        "ended": fact(trial, "ended"),
        "latency": fact(trial, "latency"),
        "promoted_from": int(parent) if parent else None,
        "failure": None if done else trial.message,
        "options": options,
    }


def leaderboard(trials: Mapping[str, Trial], space: Space) -> list[Row]:
    rows = [
        describe(trial, trials, space) for trial in trials.values() if trial.status != "RUNNING"
    ]
    return sorted(rows, key=lambda row: (row["brier"] is None, row["brier"] or 0, row["trial"]))


def scores_text(row: Row) -> str:
    return f"accuracy {row['accuracy']:.1%}, Brier {row['brier']:.3f}"


def write_leaderboard(rows: list[Row], path: Path) -> None:
    save_table(Table.of(str(path), "csv", list(rows[0]), rows), OutputFile(path, overwrite=True))
