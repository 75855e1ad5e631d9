"""Warnings about a backbone that does not suit the texts, and prompts."""

import logging

import numpy as np
import pytest

import cnntrans_tf as ct
from cnntrans_tf.backbone.languages import is_english_only, is_foreign
from cnntrans_tf.backbone.tokenizers.vocabulary import Vocabulary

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
    assert ("covers only English. Try --backbone auto" in caplog.text) == (texts != ENGLISH)


@pytest.mark.parametrize(("prompt", "text"), [(None, "a pear"), ("", "a b c d e f g h")])
def test_what_a_checkpoint_declares(prompt, text, tmp_path, caplog):
    folder = tiny_bert.write(tmp_path / "declaring")
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 8}')
    (folder / "config_sentence_transformers.json").write_text('{"prompts": {"query": "q: "}}')
    with caplog.at_level(logging.INFO, "cnntrans_tf"):
        ct.extract([text], backbone=folder, prompt=prompt, features="ids")
    assert ("declares the prompt 'q: ', which is not in use" in caplog.text) == (prompt is None)
    (length,) = (r for r in caplog.records if "maximum length of 8 tokens, and 64" in r.message)
    assert length.levelname == ("INFO" if prompt is None else "WARNING")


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
