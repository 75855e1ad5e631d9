import numpy as np
import pytest

import cnntrans_tf as ct
from cnntrans_tf.explanation import Explanation
from cnntrans_tf.explanation.deletion import find_words, word_weights
from cnntrans_tf.tasks import SINGLE_LABEL


def linear(effects, calls=None):
    def predict(rows):
        if calls is not None:
            calls.append(len(rows))
        joined = map(" ".join, zip(*rows.text_columns, strict=True))
        shift = np.array([sum(effects.get(word, 0) for word in text.split()) for text in joined])
        return np.stack([0.5 + shift, 0.5 - shift], axis=1)

    return predict


def test_a_linear_models_weights_are_recovered_in_both_texts():
    texts = ["a good and very", "slow film it is"]
    words = [find_words(text, 99) for text in texts]
    weights = word_weights(texts, words, linear({"good": 0.2, "slow": -0.1}), SINGLE_LABEL)
    np.testing.assert_allclose(weights[:, 0], [0, 0.2, 0, 0, -0.1, 0, 0, 0], atol=0.01)
    np.testing.assert_allclose(weights[:, 1], -weights[:, 0], atol=1e-6)


def test_a_long_text_costs_few_passes():
    text, calls = "so " * 3000 + "good " + "so " * 1000, []
    model = linear({"good": 0.3}, calls)
    weights = word_weights([text], [find_words(text, 9999)], model, SINGLE_LABEL)[:, 0]
    assert sum(calls) <= 64
    assert weights[3000] == weights.max() > 0


@pytest.mark.parametrize(
    ("text", "words"),
    [("«नमस्ते» 👍🏽, ok?", ["नमस्ते", "👍🏽", "ok"]), ("卡片。ok", ["卡", "片", "ok"]), (" ...", [])],
)
def test_words_in_any_script(text, words):
    assert [text[start:end] for start, end in find_words(text, 9)] == words


def test_the_command(cnntrans, light_model, data, corpus, tmp_path):
    inputs = ["--input", "my old, lemon!", "--input", "", "--input", corpus[0][50]]
    page = tmp_path / "why.html"
    result = cnntrans("explain", light_model, *inputs, "--examples", data, "--report", page)
    first, empty, known = result["explanations"]
    top = max(first["words"], key=lambda word: word["weight"])
    assert (first["prediction"], top["start"], top["end"], empty["words"]) == ("Fruit", 8, 13, [])
    nearest = known["neighbours"][0]
    assert (nearest["text"], nearest["label"]) == (corpus[0][50], corpus[1][50])
    assert (nearest["line"], nearest["similarity"]) == (52, pytest.approx(1, abs=1e-3))
    assert ">lemon</mark>" in page.read_text()


def test_several_labels_have_a_list_each(corpus, settings_for_bert):
    texts, labels = corpus
    both = [f"{a} {b}" for a, b in zip(texts, texts[::-1], strict=True)]
    tags = [[label] for label in labels] + list(map(list, zip(labels, labels[::-1], strict=True)))
    classifier = ct.TextClassifier("ngrams", **settings_for_bert).fit(texts + both, tags)
    (found,) = classifier.explain(["lemon pear plum hammer drill nail"])
    tops = {
        name: max(words, key=lambda w: w["weight"])["start"] for name, words in found.labels.items()
    }
    assert tops["Fruit"] < 16 <= tops["tools & more"]


def test_text_stays_text():
    text = "<b>\x1b[2J</b> x"
    words = [{"field": "text", "start": 0, "end": 11, "word": text[:11], "weight": 1.0}]
    near = [{"text": text, "label": text, "line": 2}]
    found = Explanation({"text": text}, text, 0.5, text, words, neighbours=near)
    assert "<b>" not in found._repr_html_()
    assert "\x1b" not in found.to_text()
    assert found.to_text(colour=True).count("\x1b") == 2
