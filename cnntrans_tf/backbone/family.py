"""`Family`: a kind of checkpoint, with its layer and the converter of its weights."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Protocol, TypeVar

import numpy as np

from cnntrans_tf.backbone.architecture import Architecture
from cnntrans_tf.backbone.files import Json, UnsupportedError
from cnntrans_tf.backbone.weights import EMBEDDING_WEIGHTS, WORDS, Tensors, Weights, block_weights

if TYPE_CHECKING:
    from cnntrans_tf.backbone.checkpoint import Checkpoint

States = TypeVar("States")
_ACTIVATIONS = {"gelu": "gelu", "gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh"}


class BlockOps(Protocol[States]):
    """What each engine offers a block, on `[tokens, width]`. A `name` is that of some weights."""

    def attention(self, name: str, x: States) -> States:
        """Self-attention within each row. The linear layer has Q, K and V side by side."""

    def queried(self, x: States) -> States:
        """The tokens that `attention` gave an output for. An engine may leave unread ones out."""

    def linear(self, name: str, x: States) -> States: ...

    def activation(self, x: States) -> States: ...

    def add_and_norm(self, name: str, x: States, residual: States) -> States: ...


class Family:
    """A post-norm encoder with learned positions, as Hugging Face stores it.

    Attributes:
        name: The `model_type` in a checkpoint's config.json.
        layer: Hugging Face's name for a layer, and `parts` those for its parts, in our order.
        has_segments: Whether it has an embedding for each text of a pair, and `has_positions`
            one for each place in a row.
        classifier: Where a checkpoint that classifies has its two dense layers.
    """

    name: str
    layer = "encoder.layer"
    parts: Mapping[str, str] = {
        "query": "attention.self.query",
        "key": "attention.self.key",
        "value": "attention.self.value",
        "project": "attention.output.dense",
        "attention_norm": "attention.output.LayerNorm",
        "expand": "intermediate.dense",
        "contract": "output.dense",
        "output_norm": "output.LayerNorm",
    }
    has_segments = True
    has_positions = True
    classifier = ("classifier.dense", "classifier.out_proj")

    def block(self, ops: BlockOps[States], x: States) -> States:
        """One layer, for every engine and both exports."""
        attended = ops.linear("project", ops.attention("qkv", x))
        x = ops.add_and_norm("attention_norm", attended, ops.queried(x))
        wide = ops.activation(ops.linear("expand", x))
        return ops.add_and_norm("output_norm", ops.linear("contract", wide), x)

    def architecture(self, config: Json) -> Architecture:
        activation = config.get("hidden_act", "gelu")
        if activation not in _ACTIVATIONS:
            raise UnsupportedError(f"uses the activation {activation!r}")
        positions = config.get("position_embedding_type", "absolute")
        if positions != "absolute":
            raise UnsupportedError(f"uses {positions!r} positions")
        return Architecture(
            vocabulary_size=config["vocab_size"],
            num_layers=config["num_hidden_layers"],
            num_heads=config["num_attention_heads"],
            hidden_dim=config["hidden_size"],
            intermediate_dim=config["intermediate_size"],
            max_sequence_length=config["max_position_embeddings"] - self.first_position(config),
            activation=_ACTIVATIONS[activation],
            epsilon=config.get("layer_norm_eps", 1e-12),
            family=self.name,
        )

    def first_position(self, config: Json) -> int:
        """The row of the position table that a text's first token gets."""
        return 0

    def convert(self, checkpoint: "Checkpoint") -> Weights:
        """Float32 arrays with names such as `embeddings/ids` and `3/qkv/kernel`."""
        tensors = Tensors(checkpoint.folder)
        sizes = checkpoint.architecture
        positions = np.zeros((sizes.max_sequence_length, sizes.hidden_dim), np.float32)
        if self.has_positions:
            positions = tensors.read("embeddings.position_embeddings.weight")
        segments = np.zeros_like(positions[:1])
        if self.has_segments:
            segments = tensors.read("embeddings.token_type_embeddings.weight")
        tables = [tensors.read(WORDS), positions[-sizes.max_sequence_length :], segments]
        tables += tensors.layer("embeddings.LayerNorm")
        weights = dict(zip(EMBEDDING_WEIGHTS, tables, strict=True))
        for number in range(sizes.num_layers):
            parts = [tensors.layer(f"{self.layer}.{number}.{part}") for part in self.parts.values()]
            qkv = [np.concatenate(arrays, axis=-1) for arrays in zip(*parts[:3], strict=True)]
            values = [array for part in [qkv, *parts[3:]] for array in part]
            weights.update(zip(block_weights(number), values, strict=True))
        return weights

    def classify(self, checkpoint: "Checkpoint", cls: np.ndarray) -> np.ndarray:
        """The logits of the checkpoint's own classifier, from its last layer's [CLS] vectors."""
        first, second = map(Tensors(checkpoint.folder).layer, self.classifier)
        return self.classifier_activation(cls @ first[0] + first[1]) @ second[0] + second[1]

    def classifier_activation(self, x: np.ndarray) -> np.ndarray:
        return np.tanh(x)

    def convert_for_keras(self, checkpoint: "Checkpoint") -> Weights:
        """The same, where TensorFlow is loaded anyway."""
        return self.convert(checkpoint)
