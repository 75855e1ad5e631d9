"""The kinds of checkpoint that load. Each is BERT, or says how it differs from BERT."""

from typing import Any

from cnntrans_tf.backbone.families.bert import Bert, UnsupportedError
from cnntrans_tf.backbone.families.distilbert import DistilBert
from cnntrans_tf.backbone.families.roberta import Roberta

# By the `model_type` in a checkpoint's config.json.
FAMILIES = {"bert": Bert(), "distilbert": DistilBert(), "roberta": Roberta()}


def find_family(config: dict[str, Any]) -> Bert:
    name = config.get("model_type") or config.get("class_name", "")
    if name not in (*FAMILIES, Bert.keras_class):
        raise UnsupportedError(f"has the architecture {name!r}")
    return FAMILIES.get(name, FAMILIES["bert"])
