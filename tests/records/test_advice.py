"""Warnings about a backbone that does not suit the texts, and prompts."""

import numpy as np
import pytest

import cnntrans_tf as ct
from cnntrans_tf.backbone.vocabulary import Vocabulary
from cnntrans_tf.records.advice import is_english_only, is_foreign

import tiny_bert
from helpers import serve

ENGLISH = ["Where is my parcel?", "refund pls", "The app closes as soon as I open it", "ok", "404"]
RUSSIAN = ["Где моя посылка?", "Приложение закрывается сразу после запуска", "Верните деньги"]
SPANISH = [
    "¿Dónde está mi paquete?",
    "La aplicación se cierra en cuanto la abro",
    "No me gusta nada",
]


@pytest.mark.parametrize(
    ("texts", "foreign"),
    [
        (ENGLISH, False),
        (["1 2", "👍", ""], False),
        (ENGLISH * 6 + SPANISH[:1], False),
        (RUSSIAN, True),
        (SPANISH, True),
        (ENGLISH + SPANISH, True),
    ],
)
def test_english_or_not(texts, foreign):
    assert is_foreign(texts) == foreign


def test_a_vocabulary_for_another_language_is_not_english_only(minilm):
    assert is_english_only(minilm.vocabulary)
    for texts in (RUSSIAN, SPANISH):
        words = tuple(" ".join(texts).split())
        assert not is_english_only(Vocabulary(words, minilm.vocabulary.rules))


@pytest.mark.parametrize("texts", [ENGLISH, RUSSIAN, SPANISH])
def test_a_language_that_the_backbone_does_not_cover(texts, minilm, caplog):
    ct.extract(texts, backbone=minilm.name, features="ids")
    assert ("covers only English. Try backbone='auto'" in caplog.text) == (texts != ENGLISH)


@pytest.mark.parametrize("text", ["a pear", "a b c d e f g h"])
def test_a_declared_length_is_named_only_if_a_row_passes_it(text, tmp_path, caplog):
    caplog.set_level("INFO", "cnntrans_tf")
    ct.extract([text], backbone=tiny_bert.write_sentence_encoder(tmp_path / "b"), features="ids")
    assert ("maximum length of 8 tokens, and 64" in caplog.text) == (text != "a pear")


@pytest.mark.parametrize(("prompt", "read"), [(None, "old: a pear"), ("", "a pear")])
def test_a_declared_prompt_is_used(prompt, read, tmp_path):
    settings = {"prompts": {"passage": "new: ", "query": "old: "}, "default_prompt_name": "query"}
    folder = tiny_bert.write_sentence_encoder(tmp_path / "b", **settings)
    found = ct.extract(["a pear"], backbone=folder, prompt=prompt, precision="float32").to_numpy()
    np.testing.assert_allclose(found[0], tiny_bert.reference_states(folder, read)[:, 0], atol=3e-3)


@pytest.mark.parametrize("pooling", ["cls_token", "mean_tokens"])
def test_class_names_are_compared_by_the_declared_pooling(pooling, tmp_path, monkeypatch):
    monkeypatch.setattr("cnntrans_tf.training.closed_form.centroid_trainer._TEMPLATES", ["{}"])
    folder = tiny_bert.write_sentence_encoder(tmp_path / "b", pooling)
    names, texts = ["apple", "saw"], tiny_bert.rows(12)[0]
    model = ct.TextClassifier(backbone=folder, classes=names, precision="float32").fit()
    states = [tiny_bert.reference_states(folder, text)[-1] for text in [*names, *texts]]
    vectors = np.array([s[0] if pooling == "cls_token" else s.mean(0) for s in states])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    odds = np.log(model.predict_proba(texts)) @ [1, -1]
    assert np.corrcoef(odds, vectors[2:] @ (vectors[0] - vectors[1]))[0, 1] > 0.999


def test_a_prompt_goes_before_each_text_and_has_its_own_cache(bert):
    settings, pair = {"backbone": bert, "precision": "float32"}, ("my pear", "a saw")
    ct.extract([pair], **settings)
    for prompt in ("old: ", "new: "):
        expected = tiny_bert.reference_states(bert, *(prompt + text for text in pair))[:, 0]
        found = ct.extract([pair], prompt=prompt, **settings).to_numpy()[0]
        np.testing.assert_allclose(found, expected, atol=3e-3)


@pytest.mark.slow
def test_a_prompt_goes_into_the_model_and_the_export(cnntrans, data, bert, corpus, tmp_path):
    model, (texts, labels), new = tmp_path / "model", corpus, ["my saw", "a plum", "one"]
    options = ["--backbone", bert, "--head", "kernel", "--precision", "float32", "--layers", 1]
    cnntrans("train", data, "--out", model, "--prompt", "texas: ", *options)
    by_hand = ct.TextClassifier("kernel", bert, precision="float32", layers=1)
    by_hand.fit([f"texas: {text}" for text in texts], labels)
    expected = by_hand.predict_proba([f"texas: {text}" for text in new])
    loaded = ct.TextClassifier.load(model)
    assert loaded.prompt == "texas: "
    np.testing.assert_allclose(loaded.predict_proba(new), expected, atol=5e-3)
    served = serve(loaded.export(tmp_path / "serving"), new)["probabilities"]
    np.testing.assert_allclose(served, expected, atol=5e-3)
