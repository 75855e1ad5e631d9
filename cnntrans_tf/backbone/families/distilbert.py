"""DistilBERT: BERT under other names, and with no segments."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cnntrans_tf.backbone.architecture import Architecture
from cnntrans_tf.backbone.families.bert import Bert

if TYPE_CHECKING:
    from keras_hub.models import Backbone

_NAMES = {
    "num_hidden_layers": "n_layers",
    "num_attention_heads": "n_heads",
    "hidden_size": "dim",
    "intermediate_size": "hidden_dim",
    "hidden_act": "activation",
}


class DistilBert(Bert):
    keras_class = "DistilBertBackbone"

    def architecture(self, config: dict[str, Any]) -> Architecture:
        return super().architecture(config | {name: config[own] for name, own in _NAMES.items()})

    def positions_and_segments(self, source: "Backbone", files: list[Path]) -> list[np.ndarray]:
        (positions,) = source.embeddings.position_embedding.get_weights()
        return [positions, np.zeros_like(positions[:2])]
