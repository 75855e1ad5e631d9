"""What every built-in head has in common."""

from collections.abc import Mapping

import keras
from keras import KerasTensor

from cnntrans_tf.errors import InputError
from cnntrans_tf.heads.inputs import Inputs, adapt
from cnntrans_tf.layers.sizes import Config
from cnntrans_tf.records import Features, FeatureSpec

Spec = FeatureSpec | Config


class SpecModel(keras.Model):
    """A Functional model that is built at once from a spec and its constructor's `options`.

    It ends `logits` with the task's activation.
    """

    def __init__(
        self,
        spec: FeatureSpec,
        inputs: Mapping[str, KerasTensor],
        logits: KerasTensor,
        options: Config,
        name: str | None = None,
        trainable: bool = True,
    ) -> None:
        # Keras's cross-entropy finds the logits behind this activation, and so stays stable.
        last = keras.layers.Activation(spec.task.activation, dtype="float32", name="probabilities")
        first = next(iter(inputs.values()))
        given = first if len(inputs) == 1 else dict(inputs)
        super().__init__(inputs=given, outputs=last(logits), name=name, trainable=trainable)
        self.spec = spec
        self.options = options

    def call(
        self, inputs: Inputs, training: bool | None = None, mask: Inputs | None = None
    ) -> KerasTensor:
        """A head of one feature takes it bare, or in a dictionary under its name."""
        if isinstance(inputs, dict) and len(self.inputs) == 1:
            inputs = inputs[self.input.name]
            mask = None
        return super().call(inputs, training, mask)

    def adapt(self, features: Features) -> None:
        """Fits the standardisation to the training `Features`. Call it before a plain `fit`."""
        adapt(self, features)

    def get_config(self) -> Config:
        spec = self.spec.get_config()
        return {"spec": spec, **self.options, "name": self.name, "trainable": self.trainable}


def checked_spec(spec: Spec) -> FeatureSpec:
    spec = FeatureSpec(**spec) if isinstance(spec, dict) else spec
    if spec.task.has_classes and spec.num_classes < 2:
        raise InputError(
            f"A head needs at least two classes, but the spec has {spec.classes}. "
            "Pass labels of two classes or more to `extract`."
        )
    return spec


def feature_input(spec: FeatureSpec, name: str) -> KerasTensor:
    feature = spec.feature(name)
    return keras.Input(feature.shape(spec.hidden_dim), dtype=feature.dtype, name=name)
