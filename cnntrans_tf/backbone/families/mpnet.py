"""MPNet: BERT with no segments, and an attention bias by distance that all its layers share."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from cnntrans_tf.backbone.architecture import Architecture
from cnntrans_tf.backbone.families.bert import Bert


class MPNet(Bert):
    name = "mpnet"
    parts: Mapping[str, str] = {
        **Bert.parts,
        "query": "attention.attn.q",
        "key": "attention.attn.k",
        "value": "attention.attn.v",
        "project": "attention.attn.o",
        "attention_norm": "attention.LayerNorm",
    }
    has_segments = False

    def architecture(self, config: dict[str, Any]) -> Architecture:
        buckets = config.get("relative_attention_num_buckets", 32)
        return dataclasses.replace(super().architecture(config), relative_buckets=buckets)

    def first_position(self, config: dict[str, Any]) -> int:
        return 2
