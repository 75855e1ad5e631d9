"""Learning-rate schedules."""

from typing import Any

import keras
from keras import KerasTensor
from keras.optimizers.schedules import CosineDecay, LearningRateSchedule

from cnntrans_tf.recipe import Recipe


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class InverseSquareRoot(LearningRateSchedule):
    """`peak * min(t / warmup_steps, sqrt(warmup_steps / t))`, where the first update has t = 1."""

    def __init__(self, peak: float, warmup_steps: int) -> None:
        self.peak = peak
        self.warmup_steps = warmup_steps

    def __call__(self, step: KerasTensor) -> KerasTensor:
        progress = (keras.ops.cast(step, "float32") + 1) / self.warmup_steps
        return self.peak * keras.ops.minimum(progress, keras.ops.rsqrt(progress))

    def get_config(self) -> dict[str, Any]:
        return {"peak": self.peak, "warmup_steps": self.warmup_steps}


def learning_rate(recipe: Recipe, steps: int) -> float | LearningRateSchedule:
    """The main group's rate, or its schedule, for a run of `steps`."""
    peak = float(recipe.learning_rate)
    if recipe.schedule == "constant":
        return peak
    warmup = max(1, round(recipe.warmup * steps))
    if recipe.schedule == "inverse-sqrt":
        return InverseSquareRoot(peak, warmup)
    return CosineDecay(
        peak / warmup, max(1, steps - warmup), warmup_target=peak, warmup_steps=warmup
    )
