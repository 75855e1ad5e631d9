"""Tiny random checkpoints of every family, under the names that Transformers gives their parts."""

import json
import math
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load_file, save_file
from tokenizers import (
    AddedToken,
    ByteLevelBPETokenizer,
    Tokenizer,
    models,
    normalizers,
    pre_tokenizers,
    processors,
)

import tiny_bert

SPECIALS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
PIECES = [*SPECIALS, *"aab '’.1\n\t\u00a0é中👍\x00", "  ", "'s", "'ll", " the", "aaaa", "pear"]
POSITIONS = 200  # Past the distance at which MPNet's buckets end.
_ADDED = [AddedToken(token, lstrip=token == "<mask>", special=True) for token in SPECIALS]
_RENAMED = {
    "distilbert": {
        "encoder.layer": "transformer.layer",
        "self.query": "q_lin",
        "self.key": "k_lin",
        "self.value": "v_lin",
        "attention.output.dense": "attention.out_lin",
        "attention.output.LayerNorm": "sa_layer_norm",
        "intermediate.dense": "ffn.lin1",
        "output.dense": "ffn.lin2",
        "output.LayerNorm": "output_layer_norm",
    },
    "mpnet": {
        "self.query": "attn.q",
        "self.key": "attn.k",
        "self.value": "attn.v",
        "attention.output.dense": "attention.attn.o",
        "attention.output.LayerNorm": "attention.LayerNorm",
    },
    "deberta-v2": {f"self.{part}": f"self.{part}_proj" for part in ("query", "key", "value")},
}
_BUCKETS = 16
_DEBERTA = {
    "pos_att_type": ["p2c", "c2p"],
    "relative_attention": True,
    "share_att_key": True,
    "norm_rel_ebd": "layer_norm",
    "position_buckets": _BUCKETS,
    "position_biased_input": False,
    "type_vocab_size": 0,
}
_DISTILLED = {"n_layers": 4, "n_heads": 4, "dim": 32, "hidden_dim": 48, "activation": "gelu"}


class Tiny(NamedTuple):
    folder: object
    family: str
    tokenizer: Tokenizer
    weights: dict  # Under BERT's names.

    def states(self, text, pair=None):
        """`[layers, tokens, hidden]`, from NumPy."""
        row = self.tokenizer.encode(text, pair)
        table = self.weights["embeddings.token_type_embeddings.weight"]
        segments = np.minimum(row.type_ids, len(table) - 1)
        if self.family == "deberta-v2":
            places = range(len(row.ids))
            rows = [[_BUCKETS + _log_bucket(query - key) for key in places] for query in places]
            rows = np.clip(rows, 0, 2 * _BUCKETS - 1)
            return tiny_bert.forward(self.weights, row.ids, segments, distances=rows)
        first = 0 if self.family in ("bert", "distilbert") else 2
        bias = 0
        if self.family == "mpnet":
            places = range(len(row.ids))
            buckets = [[_bucket(key - query) for key in places] for query in places]
            bias = self.weights["encoder.relative_attention_bias.weight"].T[:, buckets]
        return tiny_bert.forward(self.weights, row.ids, segments, first_position=first, bias=bias)


def write(folder, family, tokens="word pieces", prefix="", segments=None):
    """It has no pooler. With a `prefix`, it has a task head."""
    random = np.random.default_rng(0)
    tiny_bert.write(folder)
    tokenizer = {"word pieces": word_pieces, "byte pairs": byte_pairs, "unigram": unigram}[tokens]()
    tokenizer.save(str(folder / "tokenizer.json"))
    for name in ("vocab.txt", "tokenizer_config.json"):
        (folder / name).unlink()
    size, segments = tokenizer.get_vocab_size(), segments or (2 if family == "bert" else 1)
    weights = {
        k: v for k, v in load_file(folder / "model.safetensors").items() if "pooler" not in k
    }
    for name, rows in {"word": size, "position": POSITIONS, "token_type": segments}.items():
        scale = 1 if name == "word" else 0 if name == "token_type" and family in _RENAMED else 0.2
        weights[f"embeddings.{name}_embeddings.weight"] = scale * random.normal(size=(rows, 32))
    if family == "mpnet":
        weights["encoder.relative_attention_bias.weight"] = 2 * random.normal(size=(32, 4))
    if family == "deberta-v2":
        weights["embeddings.position_embeddings.weight"] *= 0
        weights["encoder.rel_embeddings.weight"] = random.normal(size=(2 * _BUCKETS, 32))
        weights["encoder.LayerNorm.weight"] = random.normal(1, 0.2, size=32)
        weights["encoder.LayerNorm.bias"] = random.normal(0, 0.2, size=32)

    saved = {"classifier.dense.weight": np.ones((3, 32), np.float32)} if prefix else {}
    for name, value in weights.items():
        for old, new in _RENAMED.get(family, {}).items():
            name = name.replace(old, new)
        if value.any():
            saved[prefix + name] = np.float32(value)
    save_file(saved, folder / "model.safetensors")
    config = json.loads((folder / "config.json").read_text())
    config = _DISTILLED if family == "distilbert" else config | {"type_vocab_size": segments}
    config |= _DEBERTA if family == "deberta-v2" else {}
    sizes = {"model_type": family, "vocab_size": size, "max_position_embeddings": POSITIONS}
    (folder / "config.json").write_text(json.dumps(config | sizes))
    return Tiny(folder, family, tokenizer, weights)


def word_pieces(lowercase=True):
    ids = {token: number for number, token in enumerate(tiny_bert.VOCABULARY)}
    tokenizer = Tokenizer(models.WordPiece(ids, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=lowercase)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.add_special_tokens(tiny_bert.VOCABULARY[:5])
    return tokenizer


def byte_pairs():
    random, trained = np.random.default_rng(0), ByteLevelBPETokenizer()
    texts = ["".join(random.choice(PIECES[5:], 12)) for _ in range(300)] + tiny_bert.rows(90)[0]
    trained.train_from_iterator(texts, 450, show_progress=False, special_tokens=_ADDED)
    trained.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return Tokenizer.from_str(trained.to_str())


def unigram():
    """Its scores are whole numbers, so that many splits tie."""
    words = [f"▁{word}" for word in tiny_bert.VOCABULARY[5:] if word.isalpha()]
    pieces = [*words, *"▁abeprs'.1é中", "aa", "aaa", "ab", "..", "...", "pear", "'s"]
    scores = -np.random.default_rng(0).integers(2, 6, len(pieces)).astype(float)
    vocabulary = [*((token, 0.0) for token in SPECIALS), *zip(pieces, scores, strict=True)]
    tokenizer = Tokenizer(models.Unigram(vocabulary, unk_id=3))
    tokenizer.normalizer = normalizers.NFKC()
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    tokenizer.add_special_tokens(_ADDED)
    return tokenizer


def _log_bucket(offset):
    """DeBERTa's rule: half of the buckets hold one distance each, and the rest ever more."""
    near = _BUCKETS // 2
    if abs(offset) <= near:
        return offset
    far = math.ceil(math.log(abs(offset) / near) / math.log((POSITIONS - 1) / near) * (near - 1))
    return (near + far) * (1 if offset > 0 else -1)


def _bucket(offset):
    """T5's rule for 32 buckets, which MPNet took over."""
    side, distance = 16 * (offset > 0), abs(offset)
    return side + (distance if distance < 8 else min(15, 8 + int(2 * math.log2(distance / 8))))
