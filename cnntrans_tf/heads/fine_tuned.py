"""A head on backbone layers that train with it."""

from collections.abc import Callable, Sequence

import keras
import numpy as np
from keras import KerasTensor

import cnntrans_tf as ct
from cnntrans_tf.backbone.architecture import Architecture
from cnntrans_tf.backbone.checkpoint import Checkpoint
from cnntrans_tf.backbone.feature_names import Feature, Tuning
from cnntrans_tf.heads.inputs import Inputs, as_inputs, input_names
from cnntrans_tf.layers import TunedLayers
from cnntrans_tf.layers.sizes import Config


@keras.saving.register_keras_serializable(package="cnntrans_tf")
class FineTuned(keras.Model):
    """`TunedLayers`, then `head`. It reads frozen features, and so is itself a head.

    The constructor leaves the layers' weights to be loaded. To train one, use `from_checkpoint`.

    Args:
        head: Any head.
        architecture: The backbone's sizes.
        count: How many layers are tuned, from the top.
        features: Those of the head's inputs that the tuned layers make. By default, all.

    Attributes:
        embedding_loss: From a batch's targets and the tuned embeddings to a term of the loss.
    """

    def __init__(
        self,
        head: keras.Model | Config,
        architecture: Architecture | Config,
        count: int,
        features: Sequence[str] | None = None,
        *,
        name: str | None = None,
        trainable: bool = True,
    ) -> None:
        if isinstance(head, dict):
            head = keras.saving.deserialize_keras_object(head)
        names = input_names(head)
        top = TunedLayers(architecture, count, features or names, dtype=head.dtype_policy)
        inputs = {}
        for source in [*top.sources, *(name for name in names if name not in top.features)]:
            feature = Feature.parse(source, top.architecture.num_layers)
            shape = feature.shape(top.architecture.hidden_dim)
            inputs[source] = keras.Input(shape, dtype=feature.dtype, name=source)
        made = top({source: inputs[source] for source in top.sources})
        outputs = head(as_inputs(head, {**inputs, **made}))
        super().__init__(inputs=inputs, outputs=outputs, name=name, trainable=trainable)
        self.head = head
        self.top = top
        self.spec = getattr(head, "spec", None)
        self.embedding_loss: Callable[[KerasTensor, KerasTensor], KerasTensor] | None = None

    @classmethod
    def from_checkpoint(
        cls, head: keras.Model, checkpoint: Checkpoint, layers: int | str = "all"
    ) -> "FineTuned":
        """`head` on a copy of the checkpoint's top `layers`, or of `all` of it."""
        count = checkpoint.architecture.num_layers if isinstance(layers, str) else layers
        model = cls(head, checkpoint.architecture, count)
        ct.engines.keras_encoder.load_for_tuning(model.top.encoder, checkpoint)
        return model

    @property
    def tuning(self) -> Tuning:
        return Tuning(count=self.top.count, features=list(self.top.features))

    def tuned_variables(self) -> dict[str, keras.Variable]:
        """By names such as `block_11/qkv/kernel`, which do not depend on how it was built."""
        encoder = self.top.encoder
        names = {
            id(weight): f"{block.name}/{layer.name}/{weight.name}"
            for block in encoder.blocks
            for layer in block._flatten_layers(include_self=False)
            for weight in layer.weights
        }
        return {names.get(id(w), f"embeddings/{w.name}"): w for w in encoder.weights}

    def tuned_weights(self) -> dict[str, np.ndarray]:
        return {name: variable.numpy() for name, variable in self.tuned_variables().items()}

    def with_head(self, head: keras.Model) -> "FineTuned":
        """Another head on a copy of the tuned layers. It may read frozen features besides."""
        model = FineTuned(head, self.top.architecture, self.top.count, self.top.features)
        model.top.set_weights(self.top.get_weights())
        return model

    def compute_loss(
        self,
        x: Inputs | None = None,
        y: KerasTensor | None = None,
        y_pred: KerasTensor | None = None,
        sample_weight: KerasTensor | None = None,
        training: bool = True,
    ) -> KerasTensor:
        loss = super().compute_loss(x, y, y_pred, sample_weight, training)
        embeddings = self.top.embeddings
        self.top.embeddings = None
        if training and self.embedding_loss and embeddings is not None:
            # Keras sums the replicas' losses.
            replicas = self.distribute_strategy.num_replicas_in_sync
            loss += self.embedding_loss(y, embeddings) / replicas
        return loss

    def get_config(self) -> Config:
        top = self.top.get_config()
        return {
            "head": keras.saving.serialize_keras_object(self.head),
            **{key: top[key] for key in ("architecture", "count", "features")},
            "name": self.name,
            "trainable": self.trainable,
        }
