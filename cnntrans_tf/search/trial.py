"""A search's trials, with what each one cost and scored."""

import math
from pathlib import Path
from typing import Self

import msgspec

from cnntrans_tf.recipe import VALIDATIONS, Options

TrialValues = Options  # KerasTuner's hyperparameters, with Hyperband's own under `tuner/`.


class TrialResult(msgspec.Struct, frozen=True, kw_only=True):
    """Its predictions and weights are in its folder.

    Attributes:
        seconds: All of its time. Within that, `build_seconds` are part of the `setup_seconds`
            before its first step, and it spent `scoring_seconds` on each of two sets of rows.
        epochs: How far into its run it came, and `kept_epoch` the one that it was scored at.
        ended: The search's clock at its end.
    """

    seconds: float = 0.0
    build_seconds: float = 0.0
    setup_seconds: float = 0.0
    scoring_seconds: float = 0.0
    epochs: int = 0
    kept_epoch: int = 0
    steps: int = 0
    rows: int = 0
    parameters: int = 0
    latency: float | None = None
    brier: float | None = None
    accuracy: float | None = None
    ended: float = 0.0
    failure: str | None = None

    def updated(self, **changes: object) -> Self:
        return msgspec.structs.replace(self, **changes)


class Trial(msgspec.Struct, frozen=True):
    """`name` is KerasTuner's id. The `result` is blank until it has ended."""

    name: str
    values: TrialValues
    result: TrialResult = TrialResult()

    @property
    def number(self) -> int:
        return int(self.name)

    @property
    def parent(self) -> str | None:
        """The trial that it was promoted from."""
        return self.values.get("tuner/trial_id")

    @property
    def epochs(self) -> range:
        """Those of its run that it is to do."""
        first = self.values.get("tuner/initial_epoch", 0)
        return range(first, self.values.get("tuner/epochs", VALIDATIONS))

    @property
    def rank(self) -> tuple[float, int]:
        """The least is the best."""
        return math.inf if self.result.brier is None else self.result.brier, self.number

    def run_seconds(self, epochs: float) -> float:
        """The time to set it up and run so many epochs, at the speed that it has shown."""
        result = self.result
        training = result.seconds - result.setup_seconds - 2 * result.scoring_seconds
        each = max(training, 0) / (result.epochs - self.epochs.start)
        return result.setup_seconds + epochs * each

    def refit_seconds(self, rows: int, epochs: float) -> float:
        """An estimate. Solving grows with the square of the rows."""
        growth = rows / self.result.rows
        if not self.result.steps:
            return self.result.seconds * growth**2
        return self.result.build_seconds + self.run_seconds(epochs) * growth


def trial_folder(search: Path, name: str) -> Path:
    """KerasTuner's. All in it that is named `checkpoint` goes once the trial can no longer win."""
    return search / "trials" / f"trial_{name}"
