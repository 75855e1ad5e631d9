"""`Scope`: what a model keeps of its training rows, to tell texts that are unlike them.

A text is its token means, averaged over the layers. Two signs of a stranger are combined:

- **Far.** Its Mahalanobis distance from the nearest class's centre, under the covariance within
  classes (Lee and others, 2018). It finds other subjects, and needs no classes.
- **Between.** That distance over its distance from the centre of all rows (after Ren and others,
  2021), with how little the model's best class stands out, and half of the first sign. It finds a
  new class among many known ones.
"""

import dataclasses
import functools
from types import ModuleType
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from cnntrans_tf.data.labels import Label
from cnntrans_tf.records.features import Features
from cnntrans_tf.tasks.decision import Decision, Outputs
from cnntrans_tf.tasks.task import UNSEEN, Task
from cnntrans_tf.training.candidate import HeldOut

MIN_ROWS = 20  # Left out, to set a limit by.
_MAX_ROWS = 20_000
_FOLDS = 20
_BETWEEN = (0.5, 1.0, 1.0)  # What each of `Spread.signs` counts in the second sign.
_RIDGE = 0.3  # Of the mean variance within classes.
DEFAULT_SHARE = 0.05  # The two signs are set on one scale where they give up this much together.
UNUSUAL_SHARE = 0.3  # Of ordinary rows. `drift` counts these for each class.


def text_vectors(stack: np.ndarray, ops: ModuleType = np) -> np.ndarray:
    """From `[rows, layers, hidden]` to unit vectors."""

    def unit(x: np.ndarray) -> np.ndarray:
        return x / ops.sqrt(ops.sum(x * x, axis=-1, keepdims=True) + 1e-12)

    return unit(ops.sum(unit(stack), axis=1))


class Spread(NamedTuple):
    """Where classes lie. `whitening` makes the covariance within them the identity.

    After that, `centres` are `[hidden, classes]`, and `between` takes from a row's squared length
    what the spread of the centres explains.
    """

    mean: np.ndarray
    whitening: np.ndarray
    centres: np.ndarray
    between: np.ndarray

    @classmethod
    def of(cls, products: np.ndarray, sums: np.ndarray, counts: np.ndarray) -> "Spread":
        """From the rows' summed outer products, and each class's sum and count."""
        centres = sums[counts > 0] / counts[counts > 0, None]
        shares = counts[counts > 0] / counts.sum()
        within = products / counts.sum() - (centres.T * shares) @ centres
        ridge = _RIDGE * np.diag(within).mean() + 1e-6
        whitening = np.linalg.inv(np.linalg.cholesky(within + ridge * np.eye(len(within)))).T
        mean = shares @ centres
        centres = (centres - mean) @ whitening
        _, sizes, directions = np.linalg.svd(np.sqrt(shares)[:, None] * centres, False)
        between = directions.T * sizes / np.sqrt(1 + sizes**2)
        parts = (mean, whitening, centres.T, between)
        return cls(*(np.ascontiguousarray(part, np.float32) for part in parts))

    def signs(
        self, vectors: np.ndarray, probabilities: np.ndarray, ops: ModuleType = np
    ) -> list[np.ndarray]:
        """The distance's logarithm, the ratio, and how far the mean logit is below the greatest."""
        x = ops.matmul(vectors - self.mean, self.whitening)
        length = ops.sum(x * x, axis=1)
        offsets = ops.matmul(x, self.centres) * -2.0 + np.square(self.centres).sum(axis=0)
        nearest = ops.maximum(length + ops.min(offsets, axis=1), 1e-6)
        explained = ops.matmul(x, self.between)
        overall = ops.maximum(length - ops.sum(explained * explained, axis=1), 1e-6)
        surprise = -ops.log(ops.maximum(probabilities, 1e-12))
        doubt = ops.min(surprise, axis=1) - ops.mean(surprise, axis=1)
        return [ops.log(nearest), nearest / overall, doubt]


@dataclasses.dataclass(frozen=True)
class Scope:
    """It holds no row, only sums over them.

    Attributes:
        weights: A row for each sign of a stranger: its factors for `Spread.signs`, and its offset.
        ordinary: The novelty of ordinary left-out rows, in rising order.
        left_out: That of all left-out rows, which is infinite if they were taken for off-topic.
        counts: How many of those were given each class: of all, and of the unusual ones.
        confidence: Its mean on them, and its variance.
    """

    spread: Spread
    weights: np.ndarray
    ordinary: np.ndarray
    left_out: np.ndarray
    counts: np.ndarray
    confidence: np.ndarray

    def novelty(
        self, stack: np.ndarray, probabilities: np.ndarray, ops: ModuleType = np
    ) -> np.ndarray:
        """About 0 for a typical row, and above 1 for one in twenty. `stack` has the token means."""
        signs = self.spread.signs(text_vectors(stack, ops), probabilities, ops)
        return _combined(signs, self.weights, ops)

    def limit(self, share: float) -> float:
        """The novelty that this share of new, ordinary texts will pass."""
        return _limit(self.ordinary, share)

    def applied_to(self, rule: Decision, share: float) -> Decision:
        limit = self.limit(share) if share else None
        return dataclasses.replace(rule, out_of_scope=share, max_novelty=limit)

    def to_bytes(self) -> bytes:
        own = {name: value for name, value in vars(self).items() if name != "spread"}
        return safetensors.numpy.save(own | self.spread._asdict())

    @classmethod
    def from_bytes(cls, content: bytes) -> "Scope":
        arrays = safetensors.numpy.load(content)
        return cls(Spread(*(arrays.pop(name) for name in Spread._fields)), **arrays)


class Sample(NamedTuple):
    """Rows as `text_vectors`. Rows that share one of the `groups` are left out together."""

    vectors: np.ndarray
    groups: np.ndarray


def fit_scope(
    task: Task,
    rule: Decision,
    train: Sample,
    classes: np.ndarray,
    held: Sample,
    probabilities: np.ndarray,
    is_ordinary: np.ndarray,
) -> tuple[Scope, np.ndarray]:
    """The scope, and the novelty of the `held` rows, each without its own group among the others.

    Args:
        classes: A number for each training row. Those with `UNSEEN` are no part of the scope.
        probabilities: For the `held` rows, from a model that had not seen them.
        is_ordinary: Marks those of them that set the limits.
    """
    spread, signs = _left_out_signs(train, classes, held, probabilities)
    weights = _weigh_signs(signs[is_ordinary], spread.centres.shape[1])
    novelty = _combined(list(signs.T), weights, np)
    ordinary = np.sort(novelty[is_ordinary])
    census = Census.of(task, rule, Outputs(probabilities, novelty), _limit(ordinary, UNUSUAL_SHARE))
    confidence = np.array([census.confidence.mean(), census.confidence.var()])
    return Scope(
        spread, weights, ordinary, np.sort(census.novelty), census.counts, confidence
    ), novelty


class Census(NamedTuple):
    """Some rows, as a `Scope` records its left-out ones."""

    novelty: np.ndarray
    counts: np.ndarray
    confidence: np.ndarray

    @classmethod
    def of(cls, task: Task, rule: Decision, outputs: Outputs, unusual: float) -> "Census":
        probabilities, novelty, *_ = outputs
        assert novelty is not None
        marks = task.picked(rule, probabilities)
        if rule.unknown is not None:
            novelty = np.where(marks[:, rule.unknown], np.inf, novelty)
        counts = np.array([marks.sum(axis=0), marks[novelty > unusual].sum(axis=0)])
        return cls(
            novelty, counts, task.confidence(probabilities, task.choose(rule, probabilities))
        )


def _left_out_signs(
    train: Sample, classes: np.ndarray, held: Sample, probabilities: np.ndarray
) -> tuple[Spread, np.ndarray]:
    groups = np.unique(np.concatenate([train.groups, held.groups]), return_inverse=True)[1]
    own, theirs = np.split(groups % _FOLDS, [len(train.groups)])
    theirs[~np.isin(held.groups, train.groups)] = _FOLDS  # Nothing need be left out for these.

    def moments(rows: np.ndarray) -> list[np.ndarray]:
        rows = rows & (classes != UNSEEN)
        x = train.vectors[rows].astype(float)
        sums = np.zeros((classes.max() + 1, x.shape[1]))
        np.add.at(sums, classes[rows], x)
        return [x.T @ x, sums, np.bincount(classes[rows], minlength=len(sums))]

    whole = moments(own >= 0)
    signs = np.empty((len(theirs), 3), np.float32)
    for fold in np.unique(theirs):
        rest = [total - part for total, part in zip(whole, moments(own == fold), strict=True)]
        spread = Spread.of(*(rest if rest[2].any() else whole))
        rows = theirs == fold
        signs[rows] = np.transpose(spread.signs(held.vectors[rows], probabilities[rows]))
    return Spread.of(*whole), signs


def _weigh_signs(signs: np.ndarray, classes: int) -> np.ndarray:
    """The more classes there are, the more of the ordinary rows the second sign may give up."""

    def scaled(factors: np.ndarray, share: float) -> np.ndarray:
        middle, high = np.quantile(signs @ factors, [0.5, 1 - share])
        return np.append(factors, -middle) / max(high - middle, 1e-3)

    units = np.eye(3)
    part = max(0, classes - 2) / (classes + 3)
    weights = [scaled(units[0], (1 - part) * DEFAULT_SHARE)]
    if part:
        between = np.dot(_BETWEEN, [scaled(unit, DEFAULT_SHARE) for unit in units])
        weights.append(scaled(between[:-1], part * DEFAULT_SHARE))
    return np.array(weights, np.float32)


def _combined(signs: list[np.ndarray], weights: np.ndarray, ops: ModuleType) -> np.ndarray:
    sums = [signs[0] * a + signs[1] * b + signs[2] * c + offset for a, b, c, offset in weights]
    return functools.reduce(ops.maximum, sums)


def _limit(ordinary: np.ndarray, share: float) -> float:
    return float(np.quantile(ordinary, 1 - share, method="weibull"))


def scope_of(
    train: Features, held: HeldOut, rule: Decision, unknown_label: Label | None = None
) -> tuple[Scope | None, HeldOut]:
    """For a head on these features, with the `held` rows' novelty. Too few of those give none."""
    is_ordinary = ~held.has_label(unknown_label)
    if is_ordinary.sum() < MIN_ROWS:
        return None, held
    rows = train.take(np.random.default_rng(0).permutation(len(train))[:_MAX_ROWS])
    classes = rows.targets.copy() if rows.task.is_exclusive else np.zeros(len(rows), int)
    if rule.unknown is not None:
        classes[rows.indicators()[:, rule.unknown] > 0] = UNSEEN
    own = rows.split_groups
    theirs = held.rows.split_groups
    if held.rows.origin is not train.origin:  # The user's own validation rows share no group.
        own = np.zeros(len(own))
        theirs = np.ones(len(theirs))
    sample = Sample(vectors_of(rows), own)
    scored = Sample(vectors_of(held.rows), theirs)
    scope, novelty = fit_scope(
        rows.task, rule, sample, classes, scored, held.probabilities, is_ordinary
    )
    return scope, dataclasses.replace(held, novelty=novelty)


def with_novelty(held: HeldOut, scope: Scope) -> HeldOut:
    """For rows that had no part in the scope."""
    novelty = np.empty(len(held.rows), np.float32)
    for places, batch in held.rows.batches(["mean"]):
        stack = batch["mean"].astype(np.float32)
        novelty[places] = scope.novelty(stack, held.probabilities[places])
    return dataclasses.replace(held, novelty=novelty)


def vectors_of(rows: Features) -> np.ndarray:
    vectors = np.empty((len(rows), rows.spec.hidden_dim), np.float32)
    for places, batch in rows.batches(["mean"]):
        vectors[places] = text_vectors(batch["mean"].astype(np.float32))
    return vectors
