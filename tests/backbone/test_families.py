"""DistilBERT and RoBERTa."""

import json

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings, strategies as st
from safetensors.numpy import load_file, save_file
from tokenizers import AddedToken, ByteLevelBPETokenizer, processors

import cnntrans_tf as ct

import tiny_bert
from helpers import backbone_of, serve

pytestmark = pytest.mark.slow

SPECIALS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
PIECES = [*SPECIALS, *"aab '’.1\n\t\u00a0é中👍\x00", "  ", "'s", "'ll", " the", "aaaa", "pear"]
DISTILLED = {
    "encoder.layer": "transformer.layer",
    "self.query": "q_lin",
    "self.key": "k_lin",
    "self.value": "v_lin",
    "attention.output.dense": "attention.out_lin",
    "attention.output.LayerNorm": "sa_layer_norm",
    "intermediate.dense": "ffn.lin1",
    "output.dense": "ffn.lin2",
    "output.LayerNorm": "output_layer_norm",
}


@pytest.fixture(scope="module")
def roberta(tmp_path_factory):
    """Its folder, and its reference tokeniser."""
    folder, tokenizer = tmp_path_factory.mktemp("roberta"), ByteLevelBPETokenizer()
    random = np.random.default_rng(0)
    texts = ["".join(random.choice(PIECES[5:], 12)) for _ in range(300)] + tiny_bert.rows(90)[0]
    specials = [AddedToken(token, lstrip=token == "<mask>") for token in SPECIALS]
    tokenizer.train_from_iterator(texts, 450, show_progress=False, special_tokens=specials)
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    size = tokenizer.get_vocab_size()
    tiny_bert.write(folder, model_type="roberta", vocab_size=size, hidden_dropout_prob=0.1)
    (folder / "vocab.txt").unlink()
    tokenizer.save_model(str(folder))
    weights = load_file(folder / "model.safetensors")
    weights["embeddings.word_embeddings.weight"] = np.float32(random.normal(size=(size, 32)))
    weights["embeddings.token_type_embeddings.weight"] = np.float32(random.normal(size=(1, 32)))
    save_file({f"roberta.{k}": v for k, v in weights.items()}, folder / "model.safetensors")
    return folder, tokenizer, weights


@settings(max_examples=40)
@given(
    st.lists(
        st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8"), max_size=25).map("".join),
        min_size=6,
        max_size=6,
    ),
    st.sampled_from([9, 62]),
)
def test_byte_pairs_give_the_references_ids(roberta, texts, length):
    folder, reference, _ = roberta
    reference.enable_truncation(length)
    tokenizer = backbone_of(folder, length).engine.tokenizer
    for columns in ([texts], [texts[:3], texts[3:]]):
        tokens = tokenizer.traced(*map(tf.constant, columns))
        rows = tf.RaggedTensor.from_row_lengths(tokens.ids, tokens.lengths).to_list()
        assert rows == [reference.encode(*row).ids for row in zip(*columns, strict=True)]


def test_roberta_against_numpy_and_in_service(roberta, corpus, tmp_path):
    folder, reference, weights = roberta
    reference.no_truncation()
    pairs = [("my pear", "Old  saw's 👍"), ("", "")]
    features = ct.extract(pairs, backbone=folder, precision="float32")
    for pair, values in zip(pairs, features.to_numpy("mean"), strict=True):
        ids = reference.encode(*pair).ids
        states = tiny_bert.forward(weights, ids, [0] * len(ids), first_position=2)
        np.testing.assert_allclose(values, states.mean(axis=1), atol=3e-3)
    classifier = ct.TextClassifier("kernel", folder, layers=1).fit(*corpus)
    texts = ["my pear", "", "Naïve 中文 👍 <mask> \x00", "saw " * 200]
    outputs = serve(classifier.export(tmp_path), texts)
    np.testing.assert_allclose(outputs["probabilities"], classifier.predict_proba(texts), atol=5e-3)


def test_distilbert_against_numpy(tmp_path):
    folder = tiny_bert.write(tmp_path / "distilled")
    weights, renamed = load_file(folder / "model.safetensors"), {}
    weights["embeddings.token_type_embeddings.weight"] *= 0
    for name, value in weights.items():
        for old, new in DISTILLED.items():
            name = name.replace(old, new)
        if "token_type" not in name:
            renamed[f"distilbert.{name}"] = value
    save_file(renamed, folder / "model.safetensors")
    config = {"model_type": "distilbert", "vocab_size": len(tiny_bert.VOCABULARY), "dropout": 0.1}
    config.update(
        n_layers=4, n_heads=4, dim=32, hidden_dim=48, activation="gelu", max_position_embeddings=64
    )
    (folder / "config.json").write_text(json.dumps(config))
    encoding = tiny_bert.reference_tokenizer(folder).encode("my pear", "old saw")
    expected = tiny_bert.forward(weights, encoding.ids, encoding.type_ids)[:, 0]
    features = ct.extract([("my pear", "old saw")], backbone=folder, precision="float32")
    np.testing.assert_allclose(features.to_numpy()[0], expected, atol=3e-3)
