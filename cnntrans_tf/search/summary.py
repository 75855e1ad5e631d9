"""What a search has found, for its JSON, its page and its leaderboard."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import msgspec

from cnntrans_tf.data.table import Table
from cnntrans_tf.metrics.scores import Scores
from cnntrans_tf.recipe import Options
from cnntrans_tf.reports.tables import save_table
from cnntrans_tf.search.ranking import Confirmation
from cnntrans_tf.search.space import Space
from cnntrans_tf.search.trial import Trial
from cnntrans_tf.storage.outputs import OutputFile
from cnntrans_tf.tasks.task import Task
from cnntrans_tf.training.record import BackboneScore, BlendMember

_MAX_VALUES = 8


class Entry(msgspec.Struct, frozen=True, kw_only=True):
    """A row of the leaderboard: a `trial`, or a model that the trials are set against.

    `seconds` includes the trials that it was promoted from.
    """

    trial: int | None = None
    head: str
    accuracy: float | None = None
    brier: float | None = None
    epochs: int | None = None
    rows: int | None = None
    parameters: int | None = None
    seconds: float = 0.0
    ended: float | None = None
    latency: float | None = None
    promoted_from: int | None = None
    failure: str | None = None
    options: Options
    backbone: str | None = None

    def updated(self, **changes: object) -> Self:
        return msgspec.structs.replace(self, **changes)

    def scores(self, task: Task) -> str:
        return f"{task.titles[0]} {self.accuracy:.1%}, {task.titles[2]} {self.brier:.3f}"

    @property
    def model(self) -> str:
        layers = self.options["fine_tune"]
        return f"{self.head}, tuning {layers} layer(s)" if layers else self.head


class Best(Entry, frozen=True, kw_only=True):
    """The saved model's entry, or that of its weightiest trial."""

    is_baseline: bool


class Gain(msgspec.Struct, frozen=True):
    """The validation scores after one more `choice`, from the baseline to the whole blend."""

    choice: str
    accuracy: float | None
    brier: float | None
    latency: float | None


class Setting(msgspec.Struct, frozen=True):
    """The best score that each value of a `field` has reached."""

    field: str
    brier: dict[str, float]


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    """`frozen` is the default head on the search's backbone. `best` is None until the end.

    `titles` say what each `accuracy` and `brier` is, since a regressor has others in their places.
    """

    titles: tuple[str, str]
    trials: int
    failed: int
    baseline: Entry
    frozen: Entry | None
    leaderboard: list[Entry]
    choices: list[Setting]
    space: str
    tuner: str | None
    backbone: str
    backbones: list[BackboneScore]
    rows: dict[str, int]
    budget: float
    seconds: float
    setup_seconds: float
    folder: str
    report: str
    best: Best | None = None
    blend: list[BlendMember] = []
    gains: list[Gain] = []
    confirmation: Confirmation | None = None
    validation: Scores | None = None
    test: Scores | None = None
    path: str | None = None


def leaderboard(trials: Sequence[Trial], space: Space) -> list[Entry]:
    """Those that have ended, best first."""
    by_name = {trial.name: trial for trial in trials}

    def seconds(trial: Trial) -> float:
        return trial.result.seconds + (seconds(by_name[trial.parent]) if trial.parent else 0)

    def entry(trial: Trial) -> Entry:
        head, options = space.configuration(trial.values)
        result = trial.result
        return Entry(
            trial=trial.number,
            head=head,
            accuracy=result.accuracy,
            brier=result.brier,
            epochs=None if result.failure else result.epochs,
            rows=result.rows or None,
            parameters=result.parameters or None,
            seconds=seconds(trial),
            ended=result.ended,
            latency=result.latency,
            promoted_from=int(trial.parent) if trial.parent else None,
            failure=result.failure,
            options=options,
        )

    return [entry(trial) for trial in sorted(trials, key=lambda trial: trial.rank)]


def write_leaderboard(entries: list[Entry], path: Path) -> None:
    columns = [name for name in Entry.__struct_fields__ if name != "backbone"]
    rows = [{name: getattr(entry, name) for name in columns} for entry in entries]
    save_table(Table.of(str(path), "csv", columns, rows), OutputFile(path, overwrite=True))


def settings_tried(entries: Sequence[Entry]) -> list[Setting]:
    """The head, and each option of the best one that had a few values."""
    best: dict[str, dict[str, float]] = {}
    for entry in entries:  # The first to have a value is its best.
        if entry.brier is None:
            break
        options = entry.options if entry.head == entries[0].head else {}
        for field, value in {"head": entry.head, **options}.items():
            text = f"{value:.2g}" if isinstance(value, float) else str(value)
            best.setdefault(field, {}).setdefault(text, entry.brier)
    return [
        Setting(field, values) for field, values in best.items() if 1 < len(values) <= _MAX_VALUES
    ]
