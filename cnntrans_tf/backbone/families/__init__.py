"""The kinds of checkpoint that load. Each is BERT, or says how it differs from BERT."""

from typing import Any

from cnntrans_tf.backbone.families.bert import Bert
from cnntrans_tf.backbone.families.distilbert import DistilBert
from cnntrans_tf.backbone.families.mpnet import MPNet
from cnntrans_tf.backbone.families.roberta import Roberta, XLMRoberta
from cnntrans_tf.backbone.files import UnsupportedError

FAMILIES = {each.name: each for each in (Bert(), DistilBert(), Roberta(), XLMRoberta(), MPNet())}


def find_family(config: dict[str, Any]) -> Bert:
    if config.get("class_name") == "BertBackbone":  # KerasHub's layout.
        return FAMILIES["bert"]
    name = config.get("model_type") or config.get("class_name", "")
    if name not in FAMILIES:
        raise UnsupportedError(f"has the architecture {name!r}")
    return FAMILIES[name]
