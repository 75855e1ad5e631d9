"""Weighing models against each other on held-out rows, of which there may be few."""

from typing import NamedTuple

import numpy as np
import scipy

from cnntrans_tf.records import Features
from cnntrans_tf.search.predictions import Predictions

_SHARES = np.linspace(0, 0.9, 10)
_MIN_SHARE = 0.15  # Below it, a member is not worth its time in serving.
# The prior odds against a member that reads the same frozen features as those before it.
_DOUBT = 20.0


class Mix(NamedTuple):
    """`weights` multiply the members' logits. `shares` are their parts of the blend."""

    weights: dict[str, float]
    shares: dict[str, float]
    predictions: Predictions


def start_mix(name: str, member: Predictions, rows: Features) -> Mix:
    """One member, at the temperature that suits those of the `rows` that it has."""
    own = member.among(rows)
    sharpness, _ = _sharpest(own.task.logits(member.on(own)), own)
    logits = sharpness * own.task.logits(member.probabilities)
    return Mix(
        {name: sharpness}, {name: 1.0}, Predictions(member.rows, own.task.probabilities(logits))
    )


def add_member(mix: Mix, name: str, member: Predictions, rows: Features, is_tuned: bool) -> Mix:
    """The new member gets its posterior mean share, so few rows leave it near the prior's.

    A tuned model has seen something new, and so starts from an even prior over all shares.
    """
    task, alone = rows.task, start_mix(name, member, rows)
    both, *places = np.intersect1d(mix.predictions.rows, member.rows, return_indices=True)
    old = task.logits(mix.predictions.probabilities[places[0]])
    new = task.logits(alone.predictions.probabilities[places[1]])
    rows = member.among(mix.predictions.among(rows))
    held = np.searchsorted(both, rows.rows)

    def fit(share: float) -> tuple[float, float]:
        return _sharpest((1 - share) * old[held] + share * new[held], rows)

    evidence = -np.array([fit(share)[1] for share in _SHARES])
    # One that says little does no harm at any share, but it would still have to be served.
    own, blind = fit(1)[1], _sharpest(0 * old[held], rows)[1]
    if own > max(-evidence[0], (blind - evidence[0]) / 2):
        return mix
    if not is_tuned:
        evidence[0] += np.log(_DOUBT * len(_SHARES))
    share = float(scipy.special.softmax(evidence) @ _SHARES)
    if share < _MIN_SHARE:
        return mix
    sharpness, _ = fit(share)
    weights = {key: sharpness * (1 - share) * weight for key, weight in mix.weights.items()}
    shares = {key: (1 - share) * before for key, before in mix.shares.items()}
    probabilities = task.probabilities(sharpness * ((1 - share) * old + share * new))
    return Mix(
        {**weights, name: sharpness * share * alone.weights[name]},
        {**shares, name: share},
        Predictions(both, probabilities),
    )


def _sharpest(logits: np.ndarray, rows: Features) -> tuple[float, float]:
    """The best factor for the logits, and the summed log loss. A weak prior holds it near 1."""

    def loss(power: float) -> float:
        probabilities = rows.task.probabilities(np.exp(power) * logits.astype(float))
        return float(rows.task.log_losses(probabilities, rows.targets).sum()) + power**2 / 2

    best = scipy.optimize.minimize_scalar(loss, bounds=(-3, 5), options={"xatol": 0.01})
    return float(np.exp(best.x)), float(best.fun)
