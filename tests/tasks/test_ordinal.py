import numpy as np
import pytest
import sklearn.metrics
from hypothesis import given, strategies as st

import cnntrans_tf as ct
from cnntrans_tf.tasks.ordinal import ORDINAL

import tiny_bert
from helpers import run_onnx, serve

TEXTS, TOPICS = tiny_bert.rows(120)
STEPS = np.unique(TOPICS, return_inverse=True)[1]
WORDS = ["low", "medium", "high"]


@given(st.lists(st.integers(1, 9), min_size=2, max_size=7))
def test_the_answer_has_the_least_expected_error(counts):
    steps = np.arange(len(counts))
    errors = np.abs(steps - steps[:, None]) @ counts
    probabilities = np.float32([counts]) / sum(counts)
    (chosen,) = ORDINAL.choose(ORDINAL.decision(len(counts)), probabilities)
    assert errors[chosen] == errors.min()


def test_stars_stay_classes_and_are_scored_by_distance_too(settings_for_bert):
    stars = 1 + STEPS + np.random.default_rng(0).integers(3, size=120)
    classifier = ct.TextClassifier("kernel", **settings_for_bert).fit(TEXTS[::2], stars[::2])
    predicted = classifier.predict(TEXTS[1::2])
    scores = classifier.evaluate(TEXTS[1::2], stars[1::2])
    kappa = sklearn.metrics.cohen_kappa_score(
        stars[1::2], predicted, labels=range(1, 6), weights="quadratic"
    )
    assert scores["mae"] == pytest.approx(np.abs(predicted - stars[1::2]).mean())
    assert scores["within_one"] == pytest.approx(np.mean(np.abs(predicted - stars[1::2]) <= 1))
    assert scores["quadratic_kappa"] == pytest.approx(kappa)


def test_words_take_the_order_that_is_given(cnntrans, write_csv, bert, tmp_path):
    data = write_csv("a.csv", text=TEXTS, label=np.take(WORDS, STEPS))
    command = ["train", data, "--backbone", bert, "--out", tmp_path / "model", "--task", "ordinal"]
    assert "--order low,medium,high" in cnntrans(*command, status=2)["error"]
    assert "'high'" in cnntrans(*command, "--order", "low,medium", status=2)["error"]
    cnntrans(*command, "--order", ",".join(WORDS))
    classifier = ct.TextClassifier.load(tmp_path / "model")
    assert list(classifier.classes_) == WORDS
    assert classifier.score(data) > 0.95
    texts = TEXTS[::40]
    expected = classifier.predict_proba(texts) @ [1, 2, 3]
    (row,) = cnntrans("predict", tmp_path / "model", "--input", texts[0])["predictions"]
    assert row["expected"] == pytest.approx(expected[0], abs=1e-3)
    saved = serve(classifier.export(tmp_path / "tf"), texts)
    assert [label.decode() for label in saved["label"]] == list(classifier.predict(texts))
    for outputs in (saved, run_onnx(classifier.export(tmp_path / "onnx", format="onnx"), texts)):
        np.testing.assert_allclose(outputs["expected"].ravel(), expected, atol=1e-3)


def test_numbers_are_ordered_by_value_and_not_by_spelling(settings_for_bert):
    classifier = ct.TextClassifier("kernel", task="ordinal", **settings_for_bert)
    assert list(classifier.fit(TEXTS, np.take(["9", "10", "-2"], STEPS)).classes_) == [
        "-2",
        "9",
        "10",
    ]
