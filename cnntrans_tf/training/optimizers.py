"""Adam in one or two parameter groups."""

from typing import Any

import keras
import tensorflow as tf

from cnntrans_tf.layers.cnn_cls import WEIGHT_PATTERN
from cnntrans_tf.recipe import Recipe
from cnntrans_tf.training.schedules import learning_rate


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class FusedAdam(keras.optimizers.Adam):
    """Keras's Adam, with each weight's update in one op and so in one pass over memory."""

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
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
class GroupedOptimizer(keras.optimizers.MultiOptimizer):
    """A `MultiOptimizer` that shows its default group's rate. TensorBoard's callback needs one."""

    @property
    def learning_rate(self) -> Any:
        return self._optimizer_map.default_optimizer.learning_rate

    @learning_rate.setter
    def learning_rate(self, value: Any) -> None:
        self._optimizer_map.default_optimizer.learning_rate = value


def make_optimizer(recipe: Recipe, steps: int) -> keras.optimizers.Optimizer:
    """Adam on the recipe's schedule. With `cnn_learning_rate`, CNN[CLS] has an Adam of its own."""
    main = FusedAdam(
        learning_rate(recipe, steps),
        beta_2=recipe.beta_2,
        epsilon=recipe.epsilon,
        weight_decay=recipe.weight_decay or None,
    )
    main.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
    if recipe.cnn_learning_rate is None:
        return main
    convolutions = FusedAdam(float(recipe.cnn_learning_rate), epsilon=1e-8)
    return GroupedOptimizer(keras.optimizers.OptimizerMap(main, {WEIGHT_PATTERN: convolutions}))
