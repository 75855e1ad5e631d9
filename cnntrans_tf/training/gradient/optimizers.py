"""Adam, in a parameter group for each learning rate."""

import dataclasses
from typing import Any

import keras
import tensorflow as tf

from cnntrans_tf.layers import cnn_cls, tuned_layers
from cnntrans_tf.layers.sizes import Config
from cnntrans_tf.recipe import Recipe, tuning_rate
from cnntrans_tf.training.gradient.schedules import Scaled, learning_rate


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class FusedAdam(keras.optimizers.Adam):
    """Keras's Adam, with each weight's update in one op and so in one pass over memory.

    The weight decay is multiplied by `decay_factor` at every step.
    """

    def __init__(self, *args: Any, decay_factor: float = 1.0, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.decay_factor = decay_factor

    @property
    def weight_decay(self) -> float | tf.Tensor | None:
        if self._first_decay is None or self.decay_factor == 1:
            return self._first_decay
        return self._first_decay * self.decay_factor ** tf.cast(self.iterations, tf.float32)

    @weight_decay.setter
    def weight_decay(self, value: float | None) -> None:
        self._first_decay = value

    def set_peak(self, rate: float) -> None:
        held = self._learning_rate
        (held.peak if isinstance(held, Scaled) else held).assign(rate)

    def get_config(self) -> Config:
        own = {"weight_decay": self._first_decay, "decay_factor": self.decay_factor}
        return {**super().get_config(), **own}

    def update_step(
        self, gradient: tf.Tensor, variable: tf.Variable, learning_rate: tf.Tensor
    ) -> None:
        if self.amsgrad:
            super().update_step(gradient, variable, learning_rate)
            return
        index = self._get_variable_index(variable)
        step = tf.cast(self.iterations + 1, variable.dtype)
        beta_1, beta_2, epsilon = (
            tf.constant(value, variable.dtype) for value in (self.beta_1, self.beta_2, self.epsilon)
        )
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self._momentums[index].value.handle,
            v=self._velocities[index].value.handle,
            beta1_power=beta_1**step,
            beta2_power=beta_2**step,
            lr=tf.cast(learning_rate, variable.dtype),
            beta1=beta_1,
            beta2=beta_2,
            epsilon=epsilon,
            grad=tf.convert_to_tensor(gradient),
        )


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class ReplicatedLossScale(keras.optimizers.LossScaleOptimizer):
    """Skips a step if any replica's gradients overflow. Keras's asks the first replica alone."""

    def check_finite(self, grads: list[tf.Tensor | None]) -> tf.Tensor:
        overflow = 1 - tf.cast(super().check_finite(grads), tf.float32)
        return tf.distribute.get_replica_context().all_reduce("SUM", overflow) == 0


def make_optimizer(recipe: Recipe, steps: int) -> keras.optimizers.Optimizer:
    """Adam on the recipe's schedule. CNN[CLS] and tuned layers may each have their own."""
    main = _scheduled(recipe, steps, "main")
    groups = {}
    if recipe.cnn_learning_rate is not None:
        rate = float(recipe.cnn_learning_rate)
        groups[cnn_cls.WEIGHT_PATTERN] = FusedAdam(rate, epsilon=1e-8, name="cnn")
    if recipe.fine_tune:
        gentle = dataclasses.replace(recipe, learning_rate=_backbone_rate(recipe))
        groups[tuned_layers.WEIGHT_PATTERN] = _scheduled(gentle, steps, "backbone")
    if not groups:
        return main
    return keras.optimizers.MultiOptimizer(keras.optimizers.OptimizerMap(main, groups))


def set_rates(optimizer: keras.optimizers.Optimizer, recipe: Recipe) -> None:
    """Gives a `make_optimizer` the `RATES` of another recipe, with no need to trace again."""
    optimizer = getattr(optimizer, "inner_optimizer", optimizer)  # Under a loss scale.
    rates = {"main": recipe.learning_rate, "backbone": _backbone_rate(recipe)}
    for group in getattr(optimizer, "optimizers", [optimizer]):
        if group.name in rates:
            group.set_peak(rates[group.name])


def rewind(optimizer: keras.optimizers.Optimizer) -> None:
    """Back to before the first step. The rates stay, and so does a loss scale."""
    for variable in optimizer.variables:
        if variable.shape or variable.name == "iteration":
            variable.assign(tf.zeros(variable.shape, variable.dtype))


def _backbone_rate(recipe: Recipe) -> float:
    return recipe.backbone_learning_rate or tuning_rate(recipe.fine_tune)


def _scheduled(recipe: Recipe, steps: int, name: str) -> FusedAdam:
    optimizer = FusedAdam(
        learning_rate(recipe, steps),
        beta_2=recipe.beta_2,
        epsilon=recipe.epsilon,
        weight_decay=recipe.weight_decay or None,
        decay_factor=recipe.weight_decay_fall ** (-1 / steps),
        name=name,
    )
    optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
    return optimizer
