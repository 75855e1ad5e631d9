"""RoBERTa: BERT with positions that count on from the padding token's id."""

from typing import Any

from cnntrans_tf.backbone.families.bert import Bert


class Roberta(Bert):
    name = "roberta"

    def first_position(self, config: dict[str, Any]) -> int:
        return config.get("pad_token_id", 1) + 1


class XLMRoberta(Roberta):
    """Only its tokeniser differs."""

    name = "xlm-roberta"
