"""BERT, in Hugging Face's layout or KerasHub's."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cnntrans_tf.backbone.architecture import Architecture
from cnntrans_tf.backbone.tokenizers.vocabulary import Vocabulary, read_word_pieces

if TYPE_CHECKING:
    from keras_hub.models import Backbone

_ACTIVATIONS = {"gelu": "gelu", "gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh"}


class UnsupportedError(Exception):
    """Says what a sound checkpoint has or uses that does not load."""


class Bert:
    keras_class = "BertBackbone"  # KerasNLP's model, which reads the weights.
    first_position = 0

    def architecture(self, config: dict[str, Any]) -> Architecture:
        if "class_name" in config:
            fields = {field.name for field in dataclasses.fields(Architecture)}
            return Architecture(**{k: v for k, v in config["config"].items() if k in fields})
        if (activation := config.get("hidden_act", "gelu")) not in _ACTIVATIONS:
            raise UnsupportedError(f"uses the activation {activation!r}")
        if (positions := config.get("position_embedding_type", "absolute")) != "absolute":
            raise UnsupportedError(f"uses {positions!r} positions")
        return Architecture(
            vocabulary_size=config["vocab_size"],
            num_layers=config["num_hidden_layers"],
            num_heads=config["num_attention_heads"],
            hidden_dim=config["hidden_size"],
            intermediate_dim=config["intermediate_size"],
            max_sequence_length=config["max_position_embeddings"] - self.first_position,
            activation=_ACTIVATIONS[activation],
            epsilon=config.get("layer_norm_eps", 1e-12),
        )

    def vocabulary(self, folder: Path) -> Vocabulary:
        return read_word_pieces(folder)

    def positions_and_segments(self, source: "Backbone", files: list[Path]) -> list[np.ndarray]:
        """The two embedding tables, from KerasNLP's model or from the files of weights."""
        return [*source.position_embedding.get_weights(), *source.segment_embedding.get_weights()]
