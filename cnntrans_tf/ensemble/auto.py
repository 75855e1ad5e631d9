"""The `auto` head: its candidates, their blend, and the fine-tuning that a budget affords."""

import dataclasses
import functools
import math

import numpy as np

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.declared import is_for_similarity
from cnntrans_tf.catalogue.entry import HeadEntry, Workload
from cnntrans_tf.catalogue.solved_heads import CENTROIDS, KERNEL, NGRAMS
from cnntrans_tf.catalogue.token_heads import TOKENS
from cnntrans_tf.ensemble.blending import fit_blend
from cnntrans_tf.ensemble.few_shot import few_shot_recipe, is_few_shot, with_few_shot_tuning
from cnntrans_tf.ensemble.row_temperature import with_row_temperature
from cnntrans_tf.ensemble.self_training import learn_guesses, self_train
from cnntrans_tf.errors import DivergenceError
from cnntrans_tf.heads.fine_tuned import FineTuned
from cnntrans_tf.recipe import Recipe, tuning_rate
from cnntrans_tf.records.features import Features
from cnntrans_tf.runtime import devices
from cnntrans_tf.runtime.budget import Clock, format_duration
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.training.callbacks import Deadline
from cnntrans_tf.training.candidate import Allowance, Candidate, Guidance
from cnntrans_tf.training.closed_form.boosting import boost
from cnntrans_tf.training.closed_form.kernel_trainer import KernelTrainer
from cnntrans_tf.training.record import Findings
from cnntrans_tf.training.scoring import predictions_for
from cnntrans_tf.training.trainer import Trainer, make_trainer

# The n-grams' work and memory grow with tokens times classes.
_MAX_NGRAM_WORK = 200_000_000
_MAX_NGRAM_CLASSES = 500
FEW_ROWS = 1000

HELD_SHARE = 0.15
MAX_HELD = 1000  # Of the rows, to check the tuned model on.
_TUNED_HEAD = {"conv_layers": 0, "pooling": "mean", "input_dropout": 0.1}
_SETUP_SECONDS = 17
_MIN_STEPS = 30


class AutoTrainer(KernelTrainer):
    """On features with no backbone, which have no tokens, it is the kernel alone."""

    @functools.cached_property
    def few_shot(self) -> Recipe | None:
        """How a budget is spent on a few rows of each class, if it is large enough for that."""
        backbone = self.backbone
        allowance = self.allowance
        if backbone is None or allowance.seconds is None or self.recipe.fine_tune:
            return None
        if not is_few_shot(self.spec, allowance.rows, backbone):
            return None
        work = Workload(backbone.checkpoint.architecture, allowance.rows, 0, allowance.length)
        return few_shot_recipe(self.recipe, work, _affordable(backbone, self.runtime, allowance))

    @functools.cached_property
    def tuning(self) -> Trainer | None:
        if self.backbone is None or self.few_shot:
            return None
        recipe = tuning_recipe(self.backbone, self.runtime, self.allowance, self.recipe)
        if recipe is None:
            return None
        return make_trainer(TOKENS, recipe, self.spec, self.backbone, self.runtime)

    def check_recipe(self) -> None:
        if not (self.tuning or self.few_shot):
            super().check_recipe()

    @property
    def reads(self) -> tuple[str, ...]:
        names = [*super().reads, "ids"] if self.backbone else super().reads
        return tuple(dict.fromkeys([*names, *(self.tuning.reads if self.tuning else ())]))

    def run(self, train: Features, guidance: Guidance) -> Candidate:
        clock = Clock(self.allowance.seconds or math.inf)
        checkable = train.take(~train.lone_rows())
        candidates = self._solved(train, guidance)
        if guidance.guessed:
            candidates.append(learn_guesses(guidance.guessed, train, self.runtime.seed))
        fitted = fit_blend(candidates, checkable).candidate()
        has_helped = fitted.findings.guessed or CENTROIDS.name in (fitted.findings.members or ())
        if guidance.has_side_information and not has_helped:
            log.warning("On left-out rows, class names and unlabelled texts add nothing here.")
        fitted = with_row_temperature(fitted, checkable)
        if guidance.unlabelled and fitted.findings.unlabelled and _can_self_train(train):
            fitted = self_train(fitted, train, guidance.unlabelled, self.runtime.seed)
        if self.allowance.seconds:  # Blending and scoring take a few passes over held-out rows.
            deadline = Deadline(clock.left - 0.06 * clock.budget)
            guidance = dataclasses.replace(guidance, callbacks=[*guidance.callbacks, deadline])
        try:
            if self.few_shot:
                fitted = with_few_shot_tuning(fitted, self.few_shot, train, guidance)
            elif self.tuning:
                fitted = _with_tuned(fitted, self.tuning, train, guidance)
        except DivergenceError as error:
            log.warning("Fine-tuning is left out. %s", error)
        if train.encoding:
            fitted = _with_columns(fitted, train, self.runtime.seed)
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
    return len(train) < FEW_ROWS and is_for_similarity(train.backbone.checkpoint)


def _are_mostly_lone(train: Features) -> bool:
    return bool(train.lone_rows().mean() > 0.5)


def _can_self_train(train: Features) -> bool:
    """It needs few rows, and some of each class to check it on."""
    has_every_class = bool(train.task.counts(train.targets, train.spec.num_classes).all())
    return len(train) < FEW_ROWS and has_every_class and not _are_mostly_lone(train)


def _with_columns(text: Candidate, train: Features, seed: int) -> Candidate:
    """Blends trees on the extra columns in, and finds what the score loses without each column."""
    columns, shuffled = boost(train, seed)
    own = columns.predictions
    rows = text.predictions.rows
    if rows.origin is not train.origin:  # They are the user's own validation rows.
        columns = dataclasses.replace(columns, held_out=predictions_for(columns.head, rows))
    mixture = fit_blend([text, columns], rows)
    gains = dict.fromkeys(shuffled, 0.0)
    if mixture.members[-1] is columns:
        task = train.task
        # Only the trees themselves have left-out predictions for rows outside the blend's.
        whole = mixture.held_out if rows.origin is train.origin else own
        weights = mixture.weights[-1] if whole is not own else 1.0
        places = np.intersect1d(own.rows.rows, whole.rows.rows, return_indices=True)[1]
        whole = whole.among(own.rows)
        truth = whole.rows.indicators()
        for name, logits in shuffled.items():
            without = whole.logits + weights * (logits - own.logits)[places]
            gains[name] = float(
                task.hits(whole.logits, truth).mean() - task.hits(without, truth).mean()
            )
    else:
        log.info("On left-out rows, the extra columns add nothing to the text.")
    blended = mixture.candidate()
    return dataclasses.replace(
        text,
        head=blended.head,
        held_out=blended.held_out,
        findings=blended.findings | Findings(columns=gains),
    )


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
    tuned = tuning.run(train, dataclasses.replace(guidance, validation=held))
    mixture = fit_blend([rival, dataclasses.replace(tuned, name="tuned")], held)
    whole = mixture.candidate() if isinstance(mixture.members[-1].head, FineTuned) else frozen
    return dataclasses.replace(
        whole,
        history=tuned.history,
        steps=tuned.steps,
        selected=True,  # The rows have chosen between the two, whichever won.
        findings=whole.findings | Findings(tuned_layers=tuning.recipe.fine_tune),
    )


def tuning_recipe(
    backbone: Backbone, runtime: Runtime, allowance: Allowance, asked: Recipe
) -> Recipe | None:
    """How to fine-tune beside the frozen heads: as `asked`, or as deep as the budget allows."""
    sizes = backbone.checkpoint.architecture
    rows = allowance.rows
    if allowance.seconds is None:
        return _recipe(asked.fine_tune, sizes.hidden_dim, asked) if asked.fine_tune else None
    if backbone.windows > 1 and not asked.fine_tune:
        log.warning("Windows cannot be fine-tuned, so the budget is not used.")
        return None
    left = _affordable(backbone, runtime, allowance)
    held = round(min(HELD_SHARE * rows, MAX_HELD))
    work = Workload(sizes, rows - held, held, allowance.length)
    fallback = None
    depths: list[int | str] = ["all", *(n for n in (8, 6, 4, 3, 2, 1) if n < sizes.num_layers)]
    for layers in [asked.fine_tune] if asked.fine_tune else depths:
        recipe = _recipe(layers, sizes.hidden_dim, asked)
        steps, batch_size = recipe.plan(work.train_rows)
        scoring, whole = (TOKENS.cost(recipe.updated({"steps": n}), work) for n in (1, steps + 1))
        affordable = int(steps * (left - scoring) / (whole - scoring))
        shortened = recipe.updated({"steps": max(1, min(steps, affordable))})
        # Three passes with fewer layers do better than a glimpse with more.
        if affordable >= min(steps, max(_MIN_STEPS, 3 * work.train_rows // batch_size), 1000):
            return shortened
        if affordable >= _MIN_STEPS or asked.fine_tune:
            fallback = shortened
    if fallback is None:
        log.warning(
            "A budget of %s leaves no time to fine-tune.", format_duration(allowance.seconds)
        )
    return fallback


def _affordable(backbone: Backbone, runtime: Runtime, allowance: Allowance) -> float:
    """The multiplications that the budget leaves for fine-tuning."""
    assert allowance.seconds is not None
    # Every worker must plan the same run, at the speed of the slowest.
    speed, solving_speed = (
        min(runtime.placement.gather(devices.multiplications_per_second(solved)))
        for solved in (False, True)
    )
    work = Workload(backbone.checkpoint.architecture, allowance.rows, 0, allowance.length)
    solving = KERNEL.cost(KERNEL.default, work)
    return (allowance.seconds - _SETUP_SECONDS - solving / solving_speed) * speed


def _recipe(layers: int | str, hidden_dim: int, asked: Recipe) -> Recipe:
    rate = asked.backbone_learning_rate or tuning_rate(layers, hidden_dim)
    return dataclasses.replace(
        asked, fine_tune=layers, backbone_learning_rate=rate, head_options=_TUNED_HEAD
    )
