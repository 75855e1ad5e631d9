"""The kinds of checkpoint that load. Each says how it differs from the plain `Family`."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import scipy

import cnntrans_tf as ct
from cnntrans_tf.backbone.architecture import Architecture
from cnntrans_tf.backbone.family import Family
from cnntrans_tf.backbone.files import Json, UnsupportedError, load_json
from cnntrans_tf.backbone.weights import (
    RELATIVE_BIAS,
    Tensors,
    Weights,
    distance_weights,
    kept_on_disk,
)

if TYPE_CHECKING:
    from cnntrans_tf.backbone.checkpoint import Checkpoint


class Bert(Family):
    """In Hugging Face's layout or KerasHub's. Keras gets its weights through KerasNLP."""

    name = "bert"
    classifier = ("pooler.dense", "classifier")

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
    classifier = ("pre_classifier", "classifier")

    def classifier_activation(self, x: np.ndarray) -> np.ndarray:
        return np.maximum(x, 0)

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


class Camembert(Roberta):
    """Only its tokeniser differs."""

    name = "camembert"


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


class Deberta(Family):
    """Version 3. It knows tokens' places only by their distances, which attention scores.

    Each layer's own query and key layers project one table of distances. That does not depend on
    the text, so it is done here, once. Fine-tuning leaves the results as they are.
    """

    name = "deberta-v2"
    parts: Mapping[str, str] = {
        **Family.parts,
        "query": "attention.self.query_proj",
        "key": "attention.self.key_proj",
        "value": "attention.self.value_proj",
    }
    has_segments = False
    has_positions = False
    classifier = ("pooler.dense", "classifier")

    def classifier_activation(self, x: np.ndarray) -> np.ndarray:
        return x * scipy.special.ndtr(x)  # GELU.

    def architecture(self, config: Json) -> Architecture:
        terms = config.get("pos_att_type") or []
        usual = {
            "pos_att_type": set(terms.split("|") if isinstance(terms, str) else terms)
            == {"c2p", "p2c"},
            "relative_attention": config.get("relative_attention"),
            "share_att_key": config.get("share_att_key"),
            "norm_rel_ebd": config.get("norm_rel_ebd") == "layer_norm",
            "position_buckets": config.get("position_buckets", 0) > 0,
            "max_relative_positions": config.get("max_relative_positions", 0) < 1,
            "position_biased_input": not config.get("position_biased_input", True),
            "type_vocab_size": not config.get("type_vocab_size"),
            "conv_kernel_size": not config.get("conv_kernel_size"),
        }
        if odd := [name for name, is_usual in usual.items() if not is_usual]:
            raise UnsupportedError(f"differs from DeBERTa-v3 in {odd[0]}")
        plain = super().architecture({"layer_norm_eps": 1e-7, **config})
        return dataclasses.replace(plain, position_buckets=config["position_buckets"])

    def convert(self, checkpoint: "Checkpoint") -> Weights:
        sizes = checkpoint.architecture
        tensors = Tensors(checkpoint.folder)
        table = tensors.read("encoder.rel_embeddings.weight")
        gamma, beta = tensors.layer("encoder.LayerNorm")
        table = table - table.mean(axis=1, keepdims=True)
        table = gamma * table / np.sqrt(table.var(axis=1, keepdims=True) + sizes.epsilon) + beta
        weights = super().convert(checkpoint)
        both = slice(2 * sizes.hidden_dim)
        for number in range(sizes.num_layers):
            projected = table @ weights[f"{number}/qkv/kernel"][:, both]
            projected += weights[f"{number}/qkv/bias"][both]
            by_head = projected.reshape(len(table), 2, sizes.num_heads, -1).transpose(1, 2, 0, 3)
            weights.update(zip(distance_weights(number), by_head.copy(), strict=True))
        return weights


FAMILIES = {
    family.name: family()
    for family in (Bert, DistilBert, Roberta, XLMRoberta, Camembert, MPNet, Deberta)
}


def find_family(config: Json) -> Family:
    if config.get("class_name") == "BertBackbone":  # KerasHub's layout.
        return FAMILIES["bert"]
    name = config.get("model_type") or config.get("class_name", "")
    if name not in FAMILIES:
        raise UnsupportedError(f"has the architecture {name!r}")
    return FAMILIES[name]
