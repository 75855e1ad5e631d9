"""Learning-rate schedules, for any of Keras's backends."""

import keras
from keras import KerasTensor
from keras.optimizers import schedules
from keras.optimizers.schedules import CosineDecay, LearningRateSchedule

from cnntrans_tf.layers.sizes import Config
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

    def get_config(self) -> Config:
        return {"peak": self.peak, "warmup_steps": self.warmup_steps}


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class Scaled(LearningRateSchedule):
    """`shape` times `peak`, which is a variable: a traced step can then run at another rate."""

    def __init__(self, shape: LearningRateSchedule | Config, peak: float) -> None:
        self.shape = schedules.deserialize(shape) if isinstance(shape, dict) else shape
        self.peak = keras.Variable(float(peak), dtype="float32", trainable=False, autocast=False)

    def __call__(self, step: KerasTensor) -> KerasTensor:
        return self.peak * self.shape(step)

    def get_config(self) -> Config:
        return {"shape": schedules.serialize(self.shape), "peak": float(self.peak.numpy())}


def learning_rate(recipe: Recipe, steps: int) -> float | Scaled:
    """The main group's rate, or its schedule, for a run of `steps`."""
    if recipe.schedule == "constant":
        return float(recipe.learning_rate)
    warmup = max(1, round(recipe.warmup * steps))
    if recipe.schedule == "inverse-sqrt":
        return Scaled(InverseSquareRoot(1.0, warmup), recipe.learning_rate)
    shape = CosineDecay(1 / warmup, max(1, steps - warmup), warmup_target=1.0, warmup_steps=warmup)
    return Scaled(shape, recipe.learning_rate)
