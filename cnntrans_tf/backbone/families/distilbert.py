"""DistilBERT: BERT under other names, and with no segments."""

from collections.abc import Mapping
from typing import Any

from cnntrans_tf.backbone.architecture import Architecture
from cnntrans_tf.backbone.families.bert import Bert

_NAMES = {
    "num_hidden_layers": "n_layers",
    "num_attention_heads": "n_heads",
    "hidden_size": "dim",
    "intermediate_size": "hidden_dim",
    "hidden_act": "activation",
}


class DistilBert(Bert):
    name = "distilbert"
    layer = "transformer.layer"
    parts: Mapping[str, str] = {
        "query": "attention.q_lin",
        "key": "attention.k_lin",
        "value": "attention.v_lin",
        "project": "attention.out_lin",
        "attention_norm": "sa_layer_norm",
        "expand": "ffn.lin1",
        "contract": "ffn.lin2",
        "output_norm": "output_layer_norm",
    }
    has_segments = False

    def architecture(self, config: dict[str, Any]) -> Architecture:
        return super().architecture(config | {name: config[own] for name, own in _NAMES.items()})
