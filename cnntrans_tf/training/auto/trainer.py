"""The `auto` head: the blend of those heads that held-out rows say are worth having."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np

from cnntrans_tf.catalogue.solved_heads import NGRAMS
from cnntrans_tf.catalogue.token_heads import TOKENS
from cnntrans_tf.errors import DivergenceError
from cnntrans_tf.heads import Blend
from cnntrans_tf.heads.inputs import predict
from cnntrans_tf.metrics.calibration import Calibration, fit_calibration
from cnntrans_tf.records import Features, FeatureSpec
from cnntrans_tf.runtime.budget import Clock
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.training.auto.few_labels import add_centroids, wants_centroids, wants_self_training
from cnntrans_tf.training.auto.many_classes import recalibrate
from cnntrans_tf.training.auto.self_training import self_train
from cnntrans_tf.training.auto.tuning_plan import HELD_SHARE, MAX_HELD, tuning_recipe
from cnntrans_tf.training.callbacks import Deadline
from cnntrans_tf.training.closed_form.hints import Hints
from cnntrans_tf.training.closed_form.kernel_trainer import KernelTrainer
from cnntrans_tf.training.closed_form.targets import telling_rows
from cnntrans_tf.training.result import FitResult, HeldOut
from cnntrans_tf.training.trainer import Trainer, plan_training, train_head

# The n-grams' work and memory grow with tokens times classes.
_MAX_NGRAM_WORK = 200_000_000
_MAX_NGRAM_CLASSES = 500
# By Akaike's rule, a weight must gain 1 in log loss to pay for itself. This asks for a little more.
_GAIN = 1.5


class AutoTrainer(KernelTrainer):
    """On features with no backbone, which have no tokens, it is the kernel alone."""

    def check_recipe(self) -> None:
        self.tuning: Trainer | None = None
        if self.backbone and (recipe := tuning_recipe(self.backbone, self.allowance, self.recipe)):
            self.tuning = plan_training(TOKENS, recipe, self.spec, self.backbone, self.seed)
        else:
            super().check_recipe()

    @property
    def reads(self) -> tuple[str, ...]:
        names = [*super().reads, "ids"] if self.backbone else super().reads
        return tuple(dict.fromkeys([*names, *(self.tuning.reads if self.tuning else ())]))

    def run(self, train: Features, validation: Features | None = None, **kwargs: Any) -> FitResult:
        clock = Clock(self.allowance.seconds or math.inf)
        result = super().run(train)
        if self.backbone:
            result = self._add_ngrams(result, train)
        if wants_centroids(train, hints := kwargs.pop("hints", None) or Hints()):
            result = add_centroids(result, train, hints, self.seed)
        result = recalibrate(result, train)
        if hints.unlabelled and wants_self_training(result, train):
            result = self_train(result, train, hints.unlabelled, self.seed)
        if self.tuning:
            if self.allowance.seconds:  # Blending and scoring take a few passes over held-out rows.
                deadline = Deadline(clock.left - 0.06 * clock.budget)
                kwargs["callbacks"] = [*(kwargs.get("callbacks") or []), deadline]
            result = _add_tuned(result, self.tuning, train, validation, **kwargs)
        return dataclasses.replace(result, seconds=clock.spent)

    def _add_ngrams(self, kernel: FitResult, train: Features) -> FitResult:
        """The kernel, the n-grams or both."""
        members, classes = {"kernel": kernel}, train.spec.num_classes
        if classes <= _MAX_NGRAM_CLASSES and train.lengths().sum() * classes <= _MAX_NGRAM_WORK:
            members["ngrams"] = train_head(NGRAMS, None, train, self.seed)
        held = {name: member.held_out for name, member in members.items() if member.held_out}
        rows = held["kernel"].rows
        telling = telling_rows(train, rows)
        choice = select({name: own.probabilities for name, own in held.items()}, rows, telling)
        notes = {**choice.notes, "kernel": kernel.notes}
        if len(choice.names) == 1:
            return dataclasses.replace(members[choice.names[0]], notes=notes)
        head = choice.blend(train.spec, [member.head for member in members.values()])
        held_out = HeldOut(rows, choice.probabilities, "leave-one-out")
        return dataclasses.replace(kernel, head=head, held_out=held_out, notes=notes)


def _add_tuned(
    frozen: FitResult, tuning: Trainer, train: Features, validation: Features | None, **kwargs: Any
) -> FitResult:
    """Fine-tunes, and keeps that if it helps `frozen` on rows that neither was trained on."""
    assert frozen.held_out is not None
    if validation is None:
        pool = frozen.held_out.rows
        held = pool.split(min(HELD_SHARE, MAX_HELD / len(pool)), tuning.seed)[1]
        before = frozen.held_out.probabilities[np.isin(pool.rows, held.rows)]
        train = train.take(~np.isin(train.rows, held.rows))
    else:
        held = validation.known()
        before = predict(frozen.head, held)
    if not len(held):
        log.warning("There are too few rows to check fine-tuning on, so it is left out.")
        return frozen
    log.info("Fine-tuning %s layer(s).", tuning.recipe.fine_tune)
    try:
        tuned = tuning.run(train, held, **kwargs)
    except DivergenceError as error:
        log.warning("Fine-tuning is left out. %s", error)
        return frozen
    choice = select({"frozen": before, "tuned": predict(tuned.head, held)}, held)
    facts = {**choice.notes, "layers": tuning.recipe.fine_tune, "rows": len(held)}
    notes = {**frozen.notes, "tuning": facts}
    # The rows have chosen between the two, whichever won.
    result = dataclasses.replace(
        frozen, history=tuned.history, steps=tuned.steps, selected=True, notes=notes
    )
    if "tuned" not in choice.names:
        return result
    head, notes["members"] = tuned.head, ["tuned"]
    if "frozen" in choice.names:
        head = tuned.head.with_head(choice.blend(train.spec, [frozen.head, tuned.head.head]))
        notes["members"] = [*frozen.notes["members"], "tuned"]
    held_out = HeldOut(held, choice.probabilities, "validation")
    return dataclasses.replace(result, head=head, validation=held, held_out=held_out)


class Choice(NamedTuple):
    """The chosen members, how they are weighted, and the probabilities that they give."""

    names: list[str]
    calibration: Calibration
    probabilities: np.ndarray
    notes: dict[str, Any]

    def blend(self, spec: FeatureSpec, members: Sequence[keras.Model]) -> Blend:
        head = Blend(spec, members)
        head.get_layer("mix").set_weights([self.calibration.weights, self.calibration.bias])
        return head


def select(
    candidates: dict[str, np.ndarray], rows: Features, telling: np.ndarray | slice = slice(None)
) -> Choice:
    """Of the first, the second or both, the choice with the least log loss for its complexity.

    Only the `telling` rows count.
    """
    task, choices = rows.task, [[name] for name in candidates]
    if len(candidates) > 1:
        choices.append(list(candidates))
    scores = [[task.logits(candidates[name]) for name in names] for names in choices]
    told = rows.take(telling)
    fits = [
        fit_calibration(task, [s[telling] for s in each], told.targets, False, 1, told.weights)
        for each in scores
    ]
    # The first is the default, so the second must also pay to replace it.
    price = _GAIN * (rows.spec.num_classes if task.multi_label else 1)
    best = int(np.argmin([fits[0].loss, *(fit.loss + price for fit in fits[1:])]))
    names, fit = choices[best], fits[best]
    probabilities = fit.probabilities(scores[best]) if len(names) > 1 else candidates[names[0]]
    losses = {"+".join(each): f.loss / len(rows) for each, f in zip(choices, fits, strict=True)}
    return Choice(names, fit, probabilities, {"members": names, "log_loss": losses})
