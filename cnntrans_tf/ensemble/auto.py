"""The `auto` head: a list of candidates, and the blend of those that are worth having."""

import dataclasses
import functools
import math

import numpy as np

from cnntrans_tf.backbone.declared import is_for_similarity
from cnntrans_tf.catalogue.entry import HeadEntry
from cnntrans_tf.catalogue.solved_heads import CENTROIDS, KERNEL, NGRAMS
from cnntrans_tf.catalogue.token_heads import TOKENS
from cnntrans_tf.ensemble.blending import fit_blend
from cnntrans_tf.ensemble.row_temperature import with_row_temperature
from cnntrans_tf.ensemble.self_training import self_train
from cnntrans_tf.ensemble.tuning_budget import HELD_SHARE, MAX_HELD, tuning_recipe
from cnntrans_tf.errors import DivergenceError
from cnntrans_tf.heads.fine_tuned import FineTuned
from cnntrans_tf.records.features import Features
from cnntrans_tf.runtime.budget import Clock
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.training.callbacks import Deadline
from cnntrans_tf.training.candidate import Candidate, Guidance
from cnntrans_tf.training.closed_form.kernel_trainer import KernelTrainer
from cnntrans_tf.training.record import Findings
from cnntrans_tf.training.scoring import predictions_for
from cnntrans_tf.training.trainer import Trainer, make_trainer

# The n-grams' work and memory grow with tokens times classes.
_MAX_NGRAM_WORK = 200_000_000
_MAX_NGRAM_CLASSES = 500
_FEW_ROWS = 1000


class AutoTrainer(KernelTrainer):
    """On features with no backbone, which have no tokens, it is the kernel alone."""

    @functools.cached_property
    def tuning(self) -> Trainer | None:
        if self.backbone is None:
            return None
        recipe = tuning_recipe(self.backbone, self.runtime, self.allowance, self.recipe)
        if recipe is None:
            return None
        return make_trainer(TOKENS, recipe, self.spec, self.backbone, self.runtime)

    def check_recipe(self) -> None:
        if self.tuning is None:
            super().check_recipe()

    @property
    def reads(self) -> tuple[str, ...]:
        names = [*super().reads, "ids"] if self.backbone else super().reads
        return tuple(dict.fromkeys([*names, *(self.tuning.reads if self.tuning else ())]))

    def run(self, train: Features, guidance: Guidance) -> Candidate:
        clock = Clock(self.allowance.seconds or math.inf)
        checkable = train.take(~train.lone_rows())
        fitted = fit_blend(self._solved(train, guidance), checkable).candidate()
        if guidance.has_side_information and CENTROIDS.name not in (fitted.findings.members or ()):
            log.warning("On left-out rows, class names and unlabelled texts add nothing here.")
        fitted = with_row_temperature(fitted, checkable)
        if guidance.unlabelled and fitted.findings.unlabelled and _can_self_train(train):
            fitted = self_train(fitted, train, guidance.unlabelled, self.runtime.seed)
        if self.tuning:
            if self.allowance.seconds:  # Blending and scoring take a few passes over held-out rows.
                deadline = Deadline(clock.left - 0.06 * clock.budget)
                guidance = dataclasses.replace(guidance, callbacks=[*guidance.callbacks, deadline])
            fitted = _with_tuned(fitted, self.tuning, train, guidance)
        return dataclasses.replace(
            fitted, name=self.entry.name, rows=len(train), seconds=clock.spent
        )

    def _solved(self, train: Features, guidance: Guidance) -> list[Candidate]:
        """The candidates that are solved in closed form, with the default first."""

        def solve(entry: HeadEntry) -> Candidate:
            trainer = make_trainer(entry, entry.default, self.spec, self.backbone, self.runtime)
            return trainer.run(train, guidance)

        wants_centroids = guidance.has_side_information or _suits_centroids(train)
        if wants_centroids and _are_mostly_lone(train):  # The others have nothing to learn from.
            return [solve(CENTROIDS)]
        candidates = [dataclasses.replace(super().run(train, guidance), name=KERNEL.name)]
        if self.backbone and _can_afford_ngrams(train):
            candidates.append(solve(NGRAMS))
        if wants_centroids:
            candidates.append(solve(CENTROIDS))
        return candidates


def _can_afford_ngrams(train: Features) -> bool:
    classes = train.spec.num_classes
    return classes <= _MAX_NGRAM_CLASSES and train.lengths().sum() * classes <= _MAX_NGRAM_WORK


def _suits_centroids(train: Features) -> bool:
    if train.backbone is None or train.spec.paired or not train.task.is_exclusive:
        return False
    return len(train) < _FEW_ROWS and is_for_similarity(train.backbone.checkpoint)


def _are_mostly_lone(train: Features) -> bool:
    return bool(train.lone_rows().mean() > 0.5)


def _can_self_train(train: Features) -> bool:
    """It needs few rows, and some of each class to check it on."""
    has_every_class = bool(train.task.counts(train.targets, train.spec.num_classes).all())
    return len(train) < _FEW_ROWS and has_every_class and not _are_mostly_lone(train)


def _with_tuned(
    frozen: Candidate, tuning: Trainer, train: Features, guidance: Guidance
) -> Candidate:
    """Fine-tunes, and blends that with `frozen` on rows that neither was trained on."""
    rival = frozen
    if guidance.validation is None:
        pool = frozen.predictions.rows
        held = pool.split(min(HELD_SHARE, MAX_HELD / len(pool)), tuning.runtime.seed)[1]
        train = train.take(~np.isin(train.rows, held.rows))
    else:
        held = guidance.validation.known()
        rival = dataclasses.replace(frozen, held_out=predictions_for(frozen.head, held))
    if not len(held):
        log.warning("There are too few rows to check fine-tuning on, so it is left out.")
        return frozen
    log.info("Fine-tuning %s layer(s).", tuning.recipe.fine_tune)
    try:
        tuned = tuning.run(train, dataclasses.replace(guidance, validation=held))
    except DivergenceError as error:
        log.warning("Fine-tuning is left out. %s", error)
        return frozen
    mixture = fit_blend([rival, dataclasses.replace(tuned, name="tuned")], held)
    whole = mixture.candidate() if isinstance(mixture.members[-1].head, FineTuned) else frozen
    return dataclasses.replace(
        whole,
        history=tuned.history,
        steps=tuned.steps,
        selected=True,  # The rows have chosen between the two, whichever won.
        findings=whole.findings | Findings(tuned_layers=tuning.recipe.fine_tune),
    )
