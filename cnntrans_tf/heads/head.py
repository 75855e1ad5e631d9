"""The base of the built-in heads."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import keras

from cnntrans_tf.errors import InputError
from cnntrans_tf.heads.inputs import adapt
from cnntrans_tf.layers import LastLayer, LayerSubset, Standardization
from cnntrans_tf.records import Features, FeatureSpec

Spec = FeatureSpec | dict[str, Any]
Body = Callable[[keras.KerasTensor, keras.DTypePolicy], keras.KerasTensor]


class Head(keras.Model):
    """A Functional model from one feature to float32 probabilities, built at once.

    A subclass passes its `body`, a function from the prepared input and a dtype policy to one
    vector for each row, and its constructor's arguments as `options`. Among those,
    `standardize` scales the input once `adapt` has seen the training rows, and `input_dropout`
    drops a share of it. `reads` is `stack`, `last` for the top of the stack, or `tokens`.

    `layers` keeps only some of the stack, as `LayerSubset` does. The other keywords are Keras's.
    """

    def __init__(
        self,
        spec: Spec,
        body: Body,
        options: dict[str, Any],
        reads: str = "stack",
        *,
        layers: str | Sequence[int] = "all",
        name: str | None = None,
        dtype: Any = None,
        trainable: bool = True,
    ) -> None:
        spec = FeatureSpec(**spec) if isinstance(spec, dict) else spec
        if spec.num_classes < 2:
            raise InputError(
                f"A head needs at least two classes, but the spec has {spec.classes}. "
                "Pass labels of two classes or more to `extract`."
            )
        if options.get("standardize", False) not in (True, False):
            raise InputError(f"standardize must be true or false, not {options['standardize']!r}.")
        policy = keras.dtype_policies.get(dtype)
        feature = "tokens" if reads == "tokens" else "cls"
        shape = spec.feature(feature).shape(spec.hidden_dim)
        x = inputs = keras.Input(shape, dtype="float32", name=feature)
        if reads == "tokens":
            if layers != "all":
                raise InputError("A token head reads the last layer alone, and takes no `layers`.")
            x = keras.layers.Masking(dtype="float32", name="masking")(x)
        elif layers != "all":
            options = {**options, "layers": layers}
            x = LayerSubset(layers, dtype="float32", name="subset")(x)
        if reads == "last":
            x = LastLayer(dtype="float32", name="last_layer")(x)
        if options.get("standardize"):
            x = Standardization(dtype=policy, name="standardization")(x)
        if options["input_dropout"]:
            x = keras.layers.Dropout(options["input_dropout"], dtype=policy, name="drop")(x)
        logits = keras.layers.Dense(spec.num_classes, dtype=policy, name="logits")(body(x, policy))
        # Keras's cross-entropy finds the logits behind this activation, and so stays stable.
        outputs = keras.layers.Activation("softmax", dtype="float32", name="probabilities")(logits)
        super().__init__(inputs=inputs, outputs=outputs, name=name, trainable=trainable)
        self.dtype_policy = policy
        self.spec = spec
        self.options = options

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        """Takes the feature, or a dictionary that has it under its name."""
        if isinstance(inputs, dict):
            inputs, mask = inputs[self.input.name], None
        return super().call(inputs, training, mask)

    def adapt(self, features: Features) -> None:
        """Fits the standardisation to the training `Features`. Call it before a plain `fit`."""
        adapt(self, features)

    def get_config(self) -> dict[str, Any]:
        spec = {**dataclasses.asdict(self.spec), "classes": list(self.spec.classes)}
        keywords = {"name": self.name, "dtype": self.dtype_policy.name, "trainable": self.trainable}
        return {"spec": spec, **self.options, **keywords}
