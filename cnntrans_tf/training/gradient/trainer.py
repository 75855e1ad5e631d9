"""The trainer of every head that has a gradient."""

import math
from typing import Any

import keras

from cnntrans_tf.records import Features
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.training.building import build_head
from cnntrans_tf.training.callbacks import Deadline
from cnntrans_tf.training.gradient.fitting import fit
from cnntrans_tf.training.result import FitResult
from cnntrans_tf.training.trainer import Trainer


class GradientTrainer(Trainer):
    def build(self) -> keras.Model:
        return build_head(
            self.entry, self.spec, self.recipe, self.seed, self.backbone, self.placement
        )

    def run(self, train: Features, validation: Features | None = None, **kwargs: Any) -> FitResult:
        deadline = Deadline(self.allowance.seconds or math.inf)
        kwargs["callbacks"] = [*(kwargs.get("callbacks") or []), deadline]
        result = fit(
            self.head, train, validation, recipe=self.recipe, seed=self.seed, backup=True, **kwargs
        )
        if deadline.reached:
            log.warning("The budget ran out after %d steps, before the recipe's end.", result.steps)
        return result
