"""What the trainers of solved heads share."""

from collections.abc import Mapping
from typing import Any

import keras

from cnntrans_tf.errors import InputError
from cnntrans_tf.recipe import Recipe
from cnntrans_tf.runtime.budget import Clock
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.training.building import build_head
from cnntrans_tf.training.result import FitResult, HeldOut
from cnntrans_tf.training.trainer import Trainer


class ClosedFormTrainer(Trainer):
    """Its `head` is a blank, and `run` gives a new one of the size that the rows call for."""

    def build(self) -> keras.Model:
        self.check_recipe()
        return build_head(self.entry, self.spec, Recipe(head_options=self.head_options()))

    def head_options(self) -> Mapping[str, Any]:
        return self.recipe.head_options

    def check_recipe(self) -> None:
        name, default = self.entry.name, vars(self.entry.default)
        if self.recipe.fine_tune:
            raise InputError(f"The head {name!r} has no gradient to fine-tune by. Use --head auto.")
        changed = [field for field, value in vars(self.recipe).items() if value != default[field]]
        if ignored := [field for field in changed if field != "head_options"]:
            log.warning(
                "The head %r is solved in one go, and ignores %s.", name, ", ".join(ignored)
            )


def solved(
    head: keras.Model, held_out: HeldOut, rows: int, clock: Clock, **notes: Any
) -> FitResult:
    return FitResult(head, {}, 0, clock.spent, rows, None, False, held_out, notes)
