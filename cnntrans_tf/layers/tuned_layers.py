"""A trainable copy of the backbone's top layers."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import keras
from keras import KerasTensor, ops

import cnntrans_tf as ct
from cnntrans_tf.backbone.architecture import Architecture
from cnntrans_tf.backbone.feature_names import POOLINGS, Feature, tuning_sources
from cnntrans_tf.errors import InputError
from cnntrans_tf.layers.sizes import Config

_SCOPE = "tuned_backbone"
# Matches the paths of this layer's weights, which have a learning rate of their own.
WEIGHT_PATTERN = rf"(.*/)?{_SCOPE}/.*"
_TUNABLE = (*POOLINGS, "tokens")


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class TunedLayers(keras.layers.Layer):
    """Makes `features` with its own copy of the top `count` layers, from the frozen ones below.

    It takes a dictionary with `sources`. Tuning every layer starts from `ids`, and includes the
    embeddings. Otherwise it starts from the token states of the layer below, and a stack keeps
    the frozen layers' vectors under the tuned ones. Like the backbone, it needs TensorFlow.

    A call in training leaves the top layer's token means in `embeddings`, for a loss to take.
    """

    def __init__(
        self,
        architecture: Architecture | Config,
        count: int,
        features: Sequence[str],
        dropout: float = 0.1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        if isinstance(architecture, dict):
            architecture = Architecture(**architecture)
        if not 1 <= count <= architecture.num_layers:
            raise InputError(
                f"Cannot fine-tune {count} layers: the backbone has {architecture.num_layers}. "
                "Give that number at most, or all."
            )
        if not features or set(features) - set(_TUNABLE):
            raise InputError(f"Fine-tuning gives the features {_TUNABLE}, not {tuple(features)}.")
        self.architecture = architecture
        self.count = count
        self.features = tuple(features)
        self.dropout = dropout
        self.depth = architecture.num_layers - count
        self.stacks = tuple(name for name in features if name != "tokens")
        with keras.name_scope(_SCOPE):
            make = ct.engines.keras_encoder.Encoder
            self.encoder = make(architecture, self.depth, dropout, dtype=self.dtype_policy)
        self.embeddings: KerasTensor | None = None
        self.built = True

    @property
    def sources(self) -> list[str]:
        return tuning_sources(self.depth, self.stacks)

    def call(
        self, inputs: dict[str, KerasTensor], training: bool = False
    ) -> dict[str, KerasTensor]:
        source = self.sources[0]
        packing = ct.engines.packing
        packed, lengths = packing.pack_rows(inputs[source], self._feature(source).padding)
        tokens = (
            {"states": packed} if self.depth else {"ids": packed[:, 0], "segments": packed[:, 1]}
        )
        stacks = tuple(dict.fromkeys([*self.stacks, "mean"])) if training else self.stacks
        outputs = self.encoder(tokens | {"lengths": lengths}, stacks=stacks, training=training)
        if training:
            self.embeddings = outputs["mean"][:, -1]
        result = {name: outputs[name] for name in self.stacks}
        for name in self.stacks if self.depth else ():
            result[name] = ops.concatenate([inputs[f"{name}_{self.depth}"], result[name]], axis=1)
        if "tokens" in self.features:
            result["tokens"] = packing.pad_rows(outputs["states"][-1], lengths)
        return result

    def compute_output_spec(self, inputs: object, training: bool = False) -> dict[str, KerasTensor]:
        hidden = self.architecture.hidden_dim
        return {
            name: keras.KerasTensor((None, *self._feature(name).shape(hidden)), "float32")
            for name in self.features
        }

    def get_config(self) -> Config:
        return {
            **super().get_config(),
            "architecture": dataclasses.asdict(self.architecture),
            "count": self.count,
            "features": list(self.features),
            "dropout": self.dropout,
        }

    def _feature(self, name: str) -> Feature:
        return Feature.parse(name, self.architecture.num_layers)
