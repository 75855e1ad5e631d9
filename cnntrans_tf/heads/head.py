"""The base of the heads that are trained by gradient."""

from collections.abc import Callable, Sequence

import keras
from keras import KerasTensor

from cnntrans_tf.errors import InputError
from cnntrans_tf.heads.spec_model import Spec, SpecModel, checked_spec, feature_input
from cnntrans_tf.layers import LastLayer, LayerSubset, Standardization
from cnntrans_tf.layers.sizes import Config
from cnntrans_tf.layers.target_scale import TargetScale

Body = Callable[[KerasTensor, keras.DTypePolicy], KerasTensor]


class Head(SpecModel):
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
        options: Config,
        reads: str = "stack",
        *,
        layers: str | Sequence[int] = "all",
        name: str | None = None,
        dtype: str | keras.DTypePolicy | None = None,
        trainable: bool = True,
    ) -> None:
        spec = checked_spec(spec)
        if options.get("standardize", False) not in (True, False):
            raise InputError(f"standardize must be true or false, not {options['standardize']!r}.")
        policy = keras.dtype_policies.get(dtype)
        feature = "tokens" if reads == "tokens" else "cls"
        x = inputs = feature_input(spec, feature)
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
        if not spec.task.has_classes:
            logits = TargetScale(name="units")(logits)
        super().__init__(spec, {feature: inputs}, logits, options, name, trainable)
        self.dtype_policy = policy

    def get_config(self) -> Config:
        return {**super().get_config(), "dtype": self.dtype_policy.name}
