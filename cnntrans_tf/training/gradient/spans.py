"""Training a span of a run's epochs at a time, as Hyperband asks for."""

import dataclasses
import weakref
from pathlib import Path
from typing import NamedTuple

import keras

from cnntrans_tf.heads import inputs
from cnntrans_tf.recipe import VALIDATIONS, Recipe
from cnntrans_tf.records.features import Features
from cnntrans_tf.training.callbacks import Logs
from cnntrans_tf.training.candidate import Guidance
from cnntrans_tf.training.gradient.fitting import GradientRun
from cnntrans_tf.training.gradient.optimizers import rewind, set_rates
from cnntrans_tf.training.gradient.run_state import RunState, read_state

# What each optimiser's head was compiled for, apart from its rates.
_traced: weakref.WeakKeyDictionary[object, str] = weakref.WeakKeyDictionary()


class StateFiles(NamedTuple):
    """Where one span finds the state of the one before it, and where it leaves its own."""

    before: Path | None = None
    after: Path | None = None


class SpanResult(NamedTuple):
    """The head has the weights of the `kept_epoch`, counted from 1, and is not calibrated."""

    history: dict[str, list[float]]
    kept_epoch: int
    steps: int


def fit_span(
    head: keras.Model,
    train: Features,
    guidance: Guidance,
    recipe: Recipe,
    seed: int,
    epochs: range,
    files: StateFiles | None = None,
) -> SpanResult:
    """Runs those `epochs` of the recipe's `VALIDATIONS`. Any past that stretch the run.

    After the first epoch, the head goes on from its weights and its optimiser's state. A head
    that has run a span keeps its traced step for others, also at other rates.
    """
    run = GradientRun.prepare(head, train, guidance.validation, recipe, seed, exact_steps=False)
    plan = run.plan._replace(steps=max(epochs.stop, VALIDATIONS) * run.plan.interval)
    run = dataclasses.replace(run, plan=plan, monitor="val_calibrated_brier")
    if not epochs.start:
        inputs.adapt(head, run.rows)
    is_traced = _compile_once(run, is_new=not epochs.start)
    handover = [_Handover(RunState(run), files)] if files else []
    # Seeding empties TensorFlow's cache of optimised graphs, and each layer has its own seed.
    history = run.train([*guidance.callbacks, *handover], epochs, guidance.progress, not is_traced)
    kept = run.stopping.best_epoch + 1 if run.stopping else epochs.start + len(history["loss"])
    return SpanResult(history, kept, run.counter.steps - epochs.start * plan.interval)


def _compile_once(run: GradientRun, is_new: bool) -> bool:
    """Says whether the head's traced step will do."""
    head = run.head
    settings = repr((run.recipe.without_rates(), run.plan.steps, run.plan.per_call))
    if _traced.get(getattr(head, "optimizer", None) or head) == settings:
        set_rates(head.optimizer, run.recipe)
        if is_new:
            rewind(head.optimizer)
        return True
    state = None if is_new else head.optimizer.variables
    run.compile()
    _traced[head.optimizer] = settings
    if state:
        # Not `set_weights`, which fails on a parameter group that has no weights in this head.
        for variable, earlier in zip(head.optimizer.variables, state, strict=True):
            variable.assign(earlier.numpy())
    return False


class _Handover(keras.callbacks.Callback):
    """Goes last among the callbacks. It saves before early stopping puts the best weights back."""

    def __init__(self, state: RunState, files: StateFiles) -> None:
        super().__init__()
        self.state = state
        self.files = files

    def on_train_begin(self, logs: Logs = None) -> None:
        if self.files.before:
            self.state.restore(read_state(self.files.before))

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        is_last = self.model.stop_training or epoch + 1 >= self.params["epochs"]
        if self.files.after and is_last:
            self.state.write(self.files.after)
