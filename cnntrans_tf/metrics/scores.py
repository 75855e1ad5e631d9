"""Scoring predictions."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypedDict, cast

import numpy as np

from cnntrans_tf.data import Examples
from cnntrans_tf.data.labels import Label, class_numbers
from cnntrans_tf.metrics.calibration import calibration_error
from cnntrans_tf.metrics.intervals import accuracy_interval, f1_interval
from cnntrans_tf.metrics.numbers import are_ratings, score_errors, score_ratings
from cnntrans_tf.tasks.agreement import Agreement
from cnntrans_tf.tasks.decision import REASONS, Decision, Outputs
from cnntrans_tf.tasks.ordinal import ORDINAL, levels_of
from cnntrans_tf.tasks.task import UNSEEN, Task


class ClassScores(TypedDict):
    precision: float
    recall: float
    f1: float
    rows: int


class Answered(TypedDict):
    """The `share` of rows that reach a `min_confidence`, and the accuracy among them."""

    min_confidence: float
    share: float
    accuracy: float | None


class OffTopic(TypedDict):
    """Of so many `rows` with the unknown label, the share `caught`. The others' is `given_up`."""

    rows: int
    caught: float | None
    given_up: float | None


class Scores(TypedDict, total=False):
    """What `evaluate` gives. `docs/how-to/scores.md` explains each."""

    accuracy: float
    macro_f1: float
    micro_f1: float
    rows: int
    accuracy_interval: list[float]
    macro_f1_interval: list[float]
    micro_f1_interval: list[float]
    unseen_label_rows: int
    never_predicted: list[str]
    per_class: dict[str, ClassScores]
    calibration_error: float
    answered: Answered
    unanswered: dict[str, int]
    off_topic: OffTopic
    coverage: list[Answered]
    top_k: int
    top_k_accuracy: float
    rows_also_in_training: int
    unseen: "Scores | None"
    method: str
    used_for_selection: bool
    within_one: float
    quadratic_kappa: float
    pearson: float
    spearman: float
    mae: float
    rmse: float
    r2: float
    pearson_interval: list[float]
    spearman_interval: list[float]
    mae_interval: list[float]
    rmse_interval: list[float]
    r2_interval: list[float]
    interval_coverage: float | None


class HeldOutScores(TypedDict):
    validation: Scores | None
    test: Scores | None


class Unknown(NamedTuple):
    """The label that stands for no answer: its `number` among the `classes`, which may be one more
    than the model has, and the `truth` over those."""

    classes: list[Label]
    number: int
    truth: np.ndarray


def classes_with(label: Label | None, classes: Sequence[Label]) -> list[Label]:
    is_new = label is not None and class_numbers([label], classes)[0] == UNSEEN
    return [*classes, label] if is_new and label is not None else list(classes)


@dataclasses.dataclass(frozen=True)
class Forecast:
    """A model's `probabilities` for some rows, beside their `truth` as the task encodes it.

    Rows with the same value in `groups` are not independent evidence.
    """

    task: Task
    decision: Decision
    truth: np.ndarray
    probabilities: np.ndarray
    groups: np.ndarray | None = None
    novelty: np.ndarray | None = None
    unknown: Unknown | None = None

    def with_unknown(self, rows: Examples, classes: Sequence[Label], label: Label) -> "Forecast":
        """Its `rows` with that label are right if they get no answer, and the others are not."""
        classes = classes_with(label, classes)
        number = int(class_numbers([label], classes)[0])
        return dataclasses.replace(self, unknown=Unknown(classes, number, rows.targets(classes)))

    @property
    def outputs(self) -> Outputs:
        return Outputs(self.probabilities, self.novelty)

    @property
    def chosen(self) -> np.ndarray:
        return self.task.choose(self.decision, self.probabilities)

    @property
    def answers(self) -> np.ndarray:
        return self.task.answer(self.decision, self.outputs)

    def judged(self) -> Agreement:
        """What it is scored by. Only beside an `unknown` label does a withheld answer count."""
        if self.unknown is None:
            return self.agreement()
        classes, number, truth = self.unknown
        chosen = self.task.withheld_as(self.answers, number, len(classes))
        return self.task.agreement(truth, chosen, len(classes))

    def agreement(self, chosen: np.ndarray | None = None) -> Agreement:
        chosen = self.chosen if chosen is None else chosen
        return self.task.agreement(self.truth, chosen, self.probabilities.shape[1])

    def outcomes(self) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities that calibration is judged on, and whether each came true."""
        return self.task.forecasts(self.probabilities, self.chosen, self.truth)


def score_agreement(
    agreement: Agreement, classes: Sequence[Label], groups: np.ndarray | None = None
) -> Scores:
    """Rows with a label that the model does not have are errors, and one more class in macro-F1."""
    hits, true, chosen = (
        matrix.sum(axis=0, dtype=int).tolist()
        for matrix in (agreement.hits, agreement.true, agreement.chosen)
    )
    per_class = {
        str(name): ClassScores(
            precision=hits[number] / max(chosen[number], 1),
            recall=hits[number] / max(true[number], 1),
            f1=2 * hits[number] / (true[number] + chosen[number]),
            rows=true[number],
        )
        for number, name in enumerate(classes)
        if true[number] or chosen[number]
    }
    return Scores(
        accuracy=agreement.score("accuracy"),
        macro_f1=agreement.score("macro-f1"),
        micro_f1=agreement.score("micro-f1"),
        rows=len(agreement.right),
        accuracy_interval=accuracy_interval(agreement.right, groups),
        macro_f1_interval=f1_interval(agreement, "macro-f1", groups),
        micro_f1_interval=f1_interval(agreement, "micro-f1", groups),
        unseen_label_rows=true[-1],
        never_predicted=[str(c) for n, c in enumerate(classes) if true[n] and not chosen[n]],
        per_class=per_class,
    )


def score_forecast(forecast: Forecast, classes: Sequence[Label], top_k: int = 1) -> Scores:
    """The labels' scores, the calibration error, and what withholding or `top_k` adds."""
    agreement = forecast.agreement()
    if not forecast.task.has_classes:
        return _score_numbers(forecast)
    names = forecast.unknown.classes if forecast.unknown else classes
    result = score_agreement(forecast.judged(), names, forecast.groups)
    result["calibration_error"] = calibration_error(*forecast.outcomes())
    are_ordered = forecast.task == ORDINAL or (forecast.task.is_exclusive and are_ratings(classes))
    if are_ordered and np.any(forecast.truth != UNSEEN):
        ratings = score_ratings(forecast.truth, forecast.chosen, levels_of(classes))
        result.update(cast(Scores, ratings))
    if forecast.decision.withholds:
        result.update(_withholding(forecast))
    if top_k > 1:
        ranked = forecast.decision.ranked(forecast.probabilities, top_k)
        hits = agreement.true[np.arange(len(ranked))[:, None], ranked]
        result["top_k"] = top_k
        result["top_k_accuracy"] = float(np.mean(hits.sum(axis=1) > 0))
    return result


def _score_numbers(forecast: Forecast) -> Scores:
    result = cast(Scores, score_errors(forecast.agreement(), forecast.groups))
    radius = forecast.decision.radius
    errors = np.abs(forecast.probabilities - forecast.truth)
    result["interval_coverage"] = None if radius is None else float(np.mean(errors <= radius))
    if forecast.decision.withholds:
        reasons = forecast.task.reasons(forecast.decision, forecast.outputs)
        result["answered"] = Answered(min_confidence=0, share=np.mean(reasons == 0), accuracy=None)
        result["unanswered"] = count_reasons(reasons)
    return result


def _withholding(forecast: Forecast) -> Scores:
    def mean(values: np.ndarray) -> float | None:
        return float(values.mean()) if len(values) else None

    sure = forecast.agreement(forecast.answers)
    given = sure.chosen[:, :-1].sum(axis=1) > 0
    reasons = forecast.task.reasons(forecast.decision, forecast.outputs)
    result = Scores(
        answered=Answered(
            min_confidence=forecast.decision.min_confidence,
            share=float(given.mean()),
            accuracy=mean(sure.right[given]),
        ),
        unanswered=count_reasons(reasons),
    )
    if forecast.unknown:
        classes, number, truth = forecast.unknown
        is_off = forecast.task.indicators(truth, len(classes))[:, number] > 0
        result["off_topic"] = OffTopic(
            rows=int(is_off.sum()), caught=mean(~given[is_off]), given_up=mean(~given[~is_off])
        )
    return result


def count_reasons(reasons: np.ndarray) -> dict[str, int]:
    """How many rows have no answer, for each reason that occurs."""
    return {REASONS[n]: count for n, count in enumerate(np.bincount(reasons).tolist()) if n * count}


def score_apart(score: Callable[[np.ndarray], Scores], seen: np.ndarray) -> Scores:
    """The `score` of all rows. If training has `seen` only some, `unseen` has that of the others.

    `score` takes a mask of rows.
    """
    result = score(np.ones(len(seen), bool))
    result["rows_also_in_training"] = int(seen.sum())
    result["unseen"] = score(~seen) if seen.any() and not seen.all() else None
    return result
