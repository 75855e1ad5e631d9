"""The trainer of every head that has a gradient."""

import dataclasses
import math
from collections.abc import Sequence

import keras

from cnntrans_tf.records.features import Features
from cnntrans_tf.records.store import FeatureStore
from cnntrans_tf.runtime.placement import Placement
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.storage.hashing import digest
from cnntrans_tf.training.callbacks import Deadline
from cnntrans_tf.training.candidate import Candidate, Guidance
from cnntrans_tf.training.gradient.fitting import GradientRun
from cnntrans_tf.training.gradient.run_state import Backup, RunState
from cnntrans_tf.training.trainer import Trainer, build_head


class GradientTrainer(Trainer):
    """A long run is backed up in the cache as it goes, and the same call resumes it."""

    def build(self) -> keras.Model:
        return build_head(self.entry, self.spec, self.recipe, self.backbone, self.runtime)

    def run(self, train: Features, guidance: Guidance) -> Candidate:
        deadline = Deadline(self.allowance.seconds or math.inf)
        callbacks = [*guidance.callbacks, deadline]
        seed = self.runtime.seed
        run = GradientRun.prepare(self.head, train, guidance.validation, self.recipe, seed)
        run.start()
        if train.origin:
            history = _train_with_backup(run, train.origin.store, callbacks, guidance.progress)
        else:
            history = run.train(callbacks, progress=guidance.progress)
        fitted = run.finish(history)
        if deadline.reached:
            log.warning("The budget ran out after %d steps, before the recipe's end.", fitted.steps)
        return dataclasses.replace(fitted, name=self.entry.name)


def _train_with_backup(
    run: GradientRun,
    store: FeatureStore,
    callbacks: Sequence[keras.callbacks.Callback],
    progress: bool,
) -> dict[str, list[float]]:
    state = RunState(run)
    shapes = [type(run.head).__name__, *(tuple(variable.shape) for variable in state.variables)]
    rows = [part.digest() for part in (run.rows, run.validation) if part]
    path = store.backup_path(digest([rows, vars(run.recipe), run.seed, shapes]))
    placement = Placement(run.head.distribute_strategy)
    saved = Backup.read(path, placement)
    backup = Backup(path, state, placement, saved)
    run.train([*callbacks, backup], range(saved.epoch if saved else 0, run.plan.epochs), progress)
    return backup.history
