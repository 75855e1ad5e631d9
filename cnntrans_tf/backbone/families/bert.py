"""BERT, in Hugging Face's layout or KerasHub's."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from cnntrans_tf.backbone.architecture import Architecture
from cnntrans_tf.backbone.files import UnsupportedError

_ACTIVATIONS = {"gelu": "gelu", "gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh"}


class Bert:
    name = "bert"  # The `model_type` in a checkpoint's config.json.
    # Hugging Face's names for a layer and its parts, which are in the order of a `Block`'s.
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
            max_sequence_length=config["max_position_embeddings"] - self.first_position(config),
            activation=_ACTIVATIONS[activation],
            epsilon=config.get("layer_norm_eps", 1e-12),
        )

    def first_position(self, config: dict[str, Any]) -> int:
        """The row of the position table that a text's first token gets."""
        return 0
