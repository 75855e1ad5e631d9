"""The kinds of checkpoint that load. Each says how it differs from the plain `Family`."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING

import cnntrans_tf as ct
from cnntrans_tf.backbone.architecture import Architecture
from cnntrans_tf.backbone.family import Family
from cnntrans_tf.backbone.files import Json, UnsupportedError, load_json
from cnntrans_tf.backbone.weights import RELATIVE_BIAS, Tensors, Weights, kept_on_disk

if TYPE_CHECKING:
    from cnntrans_tf.backbone.checkpoint import Checkpoint


class Bert(Family):
    """In Hugging Face's layout or KerasHub's. Keras gets its weights through KerasNLP."""

    name = "bert"

    def architecture(self, config: Json) -> Architecture:
        if "class_name" not in config:
            return super().architecture(config)
        fields = {field.name for field in dataclasses.fields(Architecture)}
        return Architecture(**{k: v for k, v in config["config"].items() if k in fields})

    def convert(self, checkpoint: "Checkpoint") -> Weights:
        if "class_name" in load_json(checkpoint.folder / "config.json"):
            return self.convert_for_keras(checkpoint)
        return super().convert(checkpoint)

    def convert_for_keras(self, checkpoint: "Checkpoint") -> Weights:
        # KerasNLP takes seconds to load, and so is needed only the first time.
        return kept_on_disk(checkpoint, "float32", lambda whole: ct.backbone.presets.convert(whole))


class DistilBert(Family):
    """BERT under other names, and with no segments."""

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

    def architecture(self, config: Json) -> Architecture:
        names = {
            "num_hidden_layers": "n_layers",
            "num_attention_heads": "n_heads",
            "hidden_size": "dim",
            "intermediate_size": "hidden_dim",
            "hidden_act": "activation",
        }
        return super().architecture(config | {name: config[own] for name, own in names.items()})


class Roberta(Family):
    """Its positions count on from the padding token's id."""

    name = "roberta"

    def first_position(self, config: Json) -> int:
        return config.get("pad_token_id", 1) + 1


class XLMRoberta(Roberta):
    """Only its tokeniser differs."""

    name = "xlm-roberta"


class MPNet(Family):
    """It has no segments, and an attention bias by distance that all its layers share."""

    name = "mpnet"
    parts: Mapping[str, str] = {
        **Family.parts,
        "query": "attention.attn.q",
        "key": "attention.attn.k",
        "value": "attention.attn.v",
        "project": "attention.attn.o",
        "attention_norm": "attention.LayerNorm",
    }
    has_segments = False

    def architecture(self, config: Json) -> Architecture:
        buckets = config.get("relative_attention_num_buckets", 32)
        return dataclasses.replace(super().architecture(config), relative_buckets=buckets)

    def first_position(self, config: Json) -> int:
        return 2

    def convert(self, checkpoint: "Checkpoint") -> Weights:
        bias = Tensors(checkpoint.folder).read("encoder.relative_attention_bias.weight")
        return super().convert(checkpoint) | {RELATIVE_BIAS: bias}


FAMILIES = {each.name: each for each in (Bert(), DistilBert(), Roberta(), XLMRoberta(), MPNet())}


def find_family(config: Json) -> Family:
    if config.get("class_name") == "BertBackbone":  # KerasHub's layout.
        return FAMILIES["bert"]
    name = config.get("model_type") or config.get("class_name", "")
    if name not in FAMILIES:
        raise UnsupportedError(f"has the architecture {name!r}")
    return FAMILIES[name]
