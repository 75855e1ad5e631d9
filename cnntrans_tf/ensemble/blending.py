"""`fit_blend`: weighing candidates on held-out rows, of which there may be few."""

import dataclasses
from collections.abc import Sequence

import keras
import numpy as np
import scipy

from cnntrans_tf.heads.blend import Blend
from cnntrans_tf.heads.fine_tuned import FineTuned
from cnntrans_tf.heads.inputs import input_names
from cnntrans_tf.metrics.calibration import Calibration, fit_temperature
from cnntrans_tf.records.features import Features
from cnntrans_tf.training.candidate import Candidate, HeldOut
from cnntrans_tf.training.record import Findings

_SHARES = np.linspace(0, 1, 11)
_PRIOR = scipy.special.log_softmax(-0.5 * ((_SHARES - 0.5) / 0.25) ** 2)
_MIN_INFLUENCE = 0.1  # A member that moves the logits less than this is not worth serving.
_MAX_SCORES = 1_000_000  # Rows times classes. One share and one temperature need no more.


@dataclasses.dataclass(frozen=True)
class Mixture:
    """Candidates whose logits are added up.

    Attributes:
        shares: Each member's part of the whole.
        weights: What its logits are multiplied by, `[members, classes]`.
        bias: What is added to their sum.
        held_out: The whole's predictions, for the rows that all members have.
    """

    members: tuple[Candidate, ...]
    shares: np.ndarray
    weights: np.ndarray
    bias: np.ndarray
    held_out: HeldOut

    def head(self) -> keras.Model:
        """One model, on the tuned layers of a member that has any."""
        heads = [member.head for member in self.members]
        parts = [head.head if isinstance(head, FineTuned) else head for head in heads]
        blend = Blend(self.held_out.rows.spec, parts)
        blend.get_layer("mix").set_weights([self.weights, self.bias])
        tuned = next((head for head in heads if isinstance(head, FineTuned)), None)
        return tuned.with_head(blend) if tuned else blend

    def candidate(self) -> Candidate:
        """The whole as one candidate. A lone member was calibrated already, and stays as it is."""
        names = []
        shares = []
        findings = Findings()
        for member, share in zip(self.members, self.shares.tolist(), strict=True):
            names += member.findings.members or [member.name]
            shares += [share * part for part in member.findings.shares or [1.0]]
            findings = member.findings | findings
        whole = self.members[0]
        if len(self.members) > 1:
            known = _known_classes(self.members, self.weights.shape[1])
            whole = dataclasses.replace(
                whole, head=self.head(), held_out=self.held_out, known_classes=known
            )
        return dataclasses.replace(
            whole, findings=findings | Findings(members=names, shares=shares)
        )


def fit_blend(candidates: Sequence[Candidate], rows: Features) -> Mixture:
    """Starts from the first candidate, and gives each of the others the share that it earns.

    Args:
        candidates: Their held-out predictions are for views of one extraction.
        rows: Those of that extraction to judge them on.
    """
    mixture = _alone(candidates[0], rows)
    for candidate in candidates[1:]:
        if _can_serve([*mixture.members, candidate]):
            mixture = _joined(mixture, _alone(candidate, rows), rows)
    return mixture


def earned_share(old: HeldOut, new: HeldOut, cost: float, rows: Features) -> float:
    """The posterior mean of `new`'s share beside `old`, so that few rows leave it near the prior's.

    It is 0 or 1 where one of the two would hardly move the logits.
    """
    old = old.among(new.rows)
    new = new.among(old.rows)
    first, second = (_temperature(each, rows).logits(each.logits) for each in (old, new))
    mixes = (_with_logits(old, (1 - share) * first + share * second) for share in _SHARES)
    prior = np.append(np.logaddexp(_PRIOR[0], np.log(cost)) if cost else _PRIOR[0], _PRIOR[1:])
    posterior = scipy.special.softmax(prior - [_temperature(mix, rows).loss for mix in mixes])
    share = float(posterior @ _SHARES)
    moves = (1 - share) * _spread(first), share * _spread(second)
    if min(moves) < _MIN_INFLUENCE * sum(moves):
        return float(np.argmax(moves))
    return share


def _alone(candidate: Candidate, rows: Features) -> Mixture:
    held = candidate.predictions
    fit = _temperature(held, rows)
    ones = np.ones(rows.spec.num_classes)
    whole = _with_logits(held, fit.logits(held.logits))
    return Mixture((candidate,), np.ones(1), fit.scale * ones[None], fit.bias * ones, whole)


def _joined(old: Mixture, new: Mixture, rows: Features) -> Mixture:
    share = earned_share(old.held_out, new.held_out, new.members[0].cost, rows)
    classes = rows.spec.num_classes
    # A class that only the new one knows of is left to it.
    is_new = _known_classes(new.members, classes) & ~_known_classes(old.members, classes)
    by_class = np.where(is_new, 1.0, share)
    if not by_class.any():
        return old
    if share == 1:
        return new
    first = old.held_out.among(new.held_out.rows)
    second = new.held_out.among(first.rows)
    logits = (1 - by_class) * first.logits + by_class * second.logits
    fit = _temperature(_with_logits(first, logits), rows)
    method = first.method if second.is_of_training_rows else second.method
    return Mixture(
        old.members + new.members,
        np.append((1 - share) * old.shares, share),
        fit.scale * np.vstack([(1 - by_class) * old.weights, by_class * new.weights]),
        fit.logits((1 - by_class) * old.bias + by_class * new.bias),
        dataclasses.replace(_with_logits(first, fit.logits(logits)), method=method),
    )


def _temperature(held: HeldOut, rows: Features) -> Calibration:
    held = held.among(rows.known())
    held = held.take(slice(None, None, 1 + held.probabilities.size // _MAX_SCORES))
    return fit_temperature(rows.task, held.logits, held.rows.indicators(), held.rows.weights)


def _with_logits(held: HeldOut, logits: np.ndarray) -> HeldOut:
    probabilities = held.rows.task.probabilities(logits).astype(np.float32)
    return dataclasses.replace(held, probabilities=probabilities)


def _spread(logits: np.ndarray) -> float:
    """How far they differ from row to row, apart from what a whole row or class shares."""
    centred = logits - logits.mean(axis=0)
    shared = centred.mean(axis=1, keepdims=True) if logits.shape[1] > 1 else 0
    return float(np.std(centred - shared))


def _known_classes(members: Sequence[Candidate], classes: int) -> np.ndarray:
    every = np.ones(classes, bool)
    return np.any([every if m.known_classes is None else m.known_classes for m in members], axis=0)


def _can_serve(members: Sequence[Candidate]) -> bool:
    """A model has one set of tuned layers, and the features that they make replace the frozen."""
    tuned = [member.head for member in members if isinstance(member.head, FineTuned)]
    frozen = [member.head for member in members if not isinstance(member.head, FineTuned)]
    read = {name for head in frozen for name in input_names(head)}
    return len(tuned) < 2 and not any(read & set(head.top.features) for head in tuned)
