"""A tiny random BERT in Hugging Face's layout, and its forward pass in NumPy."""

import json
import string

import numpy as np
from safetensors.numpy import load_file, save_file
from scipy.special import erf, softmax
from tokenizers import BertWordPieceTokenizer

LAYERS, HIDDEN, HEADS, WIDE, POSITIONS = 4, 32, 4, 48, 64
TOPICS = {
    "Fruit": ["apple", "pear", "plum", "lemon", "mango"],
    "NA": ["ohio", "texas", "quebec", "utah", "maine"],
    "tools & more": ["saw", "drill", "hammer", "nail", "file"],
}
FILLERS = ["the", "a", "one", "big", "old", "new", "my", "that"]
_LETTERS = string.ascii_letters + string.digits + "éσςοδ中文"
VOCABULARY = list(
    dict.fromkeys(
        [
            *["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"],
            *_LETTERS + string.punctuation,
            *[f"##{letter}" for letter in _LETTERS],
            *[word for words in [FILLERS, *TOPICS.values()] for word in words],
        ]
    )
)


def write(folder, seed=0, lowercase=True, **config):
    # RandomState's stream is frozen, and the stored fixtures depend on these weights.
    random = np.random.RandomState(seed)
    weights = {}

    def add(name, *shape, scale=0.1, mean=0):
        weights[name] = (mean + scale * random.randn(*shape)).astype(np.float32)

    def dense(name, inputs, units):
        add(f"{name}.weight", units, inputs, scale=inputs**-0.5)
        add(f"{name}.bias", units)

    def norm(name):
        add(f"{name}.LayerNorm.weight", HIDDEN, mean=1)
        add(f"{name}.LayerNorm.bias", HIDDEN)

    add("embeddings.word_embeddings.weight", len(VOCABULARY), HIDDEN, scale=1)
    add("embeddings.position_embeddings.weight", POSITIONS, HIDDEN)
    add("embeddings.token_type_embeddings.weight", 2, HIDDEN)
    norm("embeddings")
    for layer in range(LAYERS):
        name = f"encoder.layer.{layer}"
        for part in ("self.query", "self.key", "self.value", "output.dense"):
            dense(f"{name}.attention.{part}", HIDDEN, HIDDEN)
        norm(f"{name}.attention.output")
        dense(f"{name}.intermediate.dense", HIDDEN, WIDE)
        dense(f"{name}.output.dense", WIDE, HIDDEN)
        norm(f"{name}.output")
    dense("pooler.dense", HIDDEN, HIDDEN)

    folder.mkdir(parents=True, exist_ok=True)
    save_file(weights, folder / "model.safetensors")
    settings = {
        "model_type": "bert",
        "vocab_size": len(VOCABULARY),
        "num_hidden_layers": LAYERS,
        "num_attention_heads": HEADS,
        "hidden_size": HIDDEN,
        "intermediate_size": WIDE,
        "max_position_embeddings": POSITIONS,
    }
    (folder / "config.json").write_text(json.dumps({**settings, **config}))
    (folder / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": lowercase}))
    (folder / "vocab.txt").write_text("\n".join(VOCABULARY) + "\n", encoding="utf-8")
    return folder


def rows(count, seed=0):
    """Distinct texts whose words give their label away, sorted by label."""
    random = np.random.RandomState(seed)
    found = {}
    for label, words in TOPICS.items():
        target = len(found) + count // len(TOPICS)
        while len(found) < target:
            text = [random.choice(FILLERS), *random.choice(words, random.randint(3, 7))]
            found[" ".join(text)] = label
    return list(found), list(found.values())


def reference_tokenizer(folder, max_length=POSITIONS, lowercase=True):
    tokenizer = BertWordPieceTokenizer(str(folder / "vocab.txt"), lowercase=lowercase)
    tokenizer.enable_truncation(max_length)
    return tokenizer


def reference_states(folder, text, pair=None):
    """`[layers, tokens, hidden]` for one row, from any uncased checkpoint in this layout."""
    config = json.loads((folder / "config.json").read_text())
    encoding = reference_tokenizer(folder, config["max_position_embeddings"]).encode(text, pair)
    sizes = config["num_hidden_layers"], config["num_attention_heads"]
    return forward(load_file(folder / "model.safetensors"), encoding.ids, encoding.type_ids, *sizes)


def forward(
    weights, ids, segments, layers=LAYERS, num_heads=HEADS, first_position=0, bias=0, distances=None
):
    """`bias` is added to every layer's attention scores, `[heads, tokens, tokens]`.

    `distances` is the row of DeBERTa's table for each query and key.
    """
    weights = {name: value.astype(np.float64) for name, value in weights.items()}

    def dense(x, name):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-12)
        return x * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    x = norm(
        weights["embeddings.word_embeddings.weight"][ids]
        + weights["embeddings.position_embeddings.weight"][first_position:][: len(ids)]
        + weights["embeddings.token_type_embeddings.weight"][segments],
        "embeddings",
    )
    states = []
    for layer in range(layers):
        name = f"encoder.layer.{layer}"
        parts = [
            np.split(dense(x, f"{name}.attention.self.{part}"), num_heads, -1)
            for part in ("query", "key", "value")
        ]
        query, key, value = np.array(parts)
        scores = query @ key.mT
        if distances is not None:  # Equation 4 of the DeBERTa paper, with its code's indices.
            table = norm(weights["encoder.rel_embeddings.weight"], "encoder")[distances]
            far_query, far_key = (
                np.split(dense(table, f"{name}.attention.self.{part}"), num_heads, -1)
                for part in ("query", "key")
            )
            scores += np.einsum("hid,hijd->hij", query, far_key)
            scores += np.einsum("hjd,hijd->hij", key, far_query)
            scores /= 3**0.5
        heads = softmax(scores / query.shape[2] ** 0.5 + bias, -1) @ value
        attended = dense(np.hstack(heads), f"{name}.attention.output.dense")
        x = norm(x + attended, f"{name}.attention.output")
        wide = dense(x, f"{name}.intermediate.dense")
        wide *= (1 + erf(wide / 2**0.5)) / 2
        x = norm(x + dense(wide, f"{name}.output.dense"), f"{name}.output")
        states.append(x)
    return np.stack(states)


def write_sentence_encoder(folder, pooling="mean_tokens", **settings):
    """With sentence-transformers' files. `settings` go into config_sentence_transformers.json."""
    (write(folder) / "1_Pooling").mkdir()
    files = {
        "sentence_bert_config.json": {"max_seq_length": 8},
        "config_sentence_transformers.json": settings,
        "modules.json": [{"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}],
        "1_Pooling/config.json": {f"pooling_mode_{pooling}": True},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


def write_blind(folder):
    """A checkpoint to which every word is unknown."""
    tokens = [word if word.startswith("[") else f"zz{n}" for n, word in enumerate(VOCABULARY)]
    (write(folder) / "vocab.txt").write_text("\n".join(tokens) + "\n")
    return folder
