"""Several heads as one."""

from collections.abc import Sequence
from typing import Any

import keras

from cnntrans_tf.heads.inputs import as_inputs, input_names
from cnntrans_tf.heads.spec_model import Spec, SpecModel, checked_spec, feature_input
from cnntrans_tf.layers import LogitBlend, RowTemperature
from cnntrans_tf.layers.sizes import Config


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class Blend(SpecModel):
    """`LogitBlend` of the `members`, which it shares and does not copy.

    `temperature` is the factor and the power of a `RowTemperature` to follow it.
    """

    def __init__(
        self,
        spec: Spec,
        members: Sequence[keras.Model | Config],
        temperature: Sequence[float] | None = None,
        **kwargs: Any,
    ) -> None:
        spec = checked_spec(spec)
        load = keras.saving.deserialize_keras_object
        heads = [load(member) if isinstance(member, dict) else member for member in members]
        names = dict.fromkeys(name for head in heads for name in input_names(head))
        inputs = {name: feature_input(spec, name) for name in names}
        outputs = [head(as_inputs(head, inputs)) for head in heads]
        logits = LogitBlend(spec.task.name, name="mix")(outputs)
        if temperature:
            logits = RowTemperature(*temperature)(logits)
        super().__init__(spec, inputs, logits, {"temperature": temperature}, **kwargs)
        self.members = heads

    def get_config(self) -> Config:
        members = [keras.saving.serialize_keras_object(head) for head in self.members]
        return {**super().get_config(), "members": members}
