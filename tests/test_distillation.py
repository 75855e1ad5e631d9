import pickle
import shutil

import numpy as np
import pytest

import cnntrans_tf as ct
from cnntrans_tf.distillation import augmenting, fitting
from cnntrans_tf.layers import TokenTable, TrigramPooling

import tiny_bert
from helpers import serve


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(fitting, "_MIN_STEPS", 60)
    monkeypatch.setattr(augmenting, "_ROWS", 600)


def test_the_students_layers_by_hand():
    ids = np.array([[1, 2, 3], [2, -1, -1]])[..., None].repeat(2, axis=2)
    table, pooling = TokenTable(4, 3, 1), TrigramPooling()
    pooling(table(ids), ids)
    table.set_weights([np.array([1, 1, 2, 0]), np.float16([[3], [10], [20]])])
    pooling.set_weights([np.array([[2], [-1], [1]]), np.array([1])])
    # The first text's windows give 11, 4 and 38. The second's gives -19, and its padding nothing.
    np.testing.assert_allclose(pooling(table(ids), ids), [[11, 38], [20, 0]], 1e-6)


@pytest.mark.parametrize("tokens", [["[CLS]", "##ing", "zebra"], ["ing", "Ġzebra"], ["▁zebra"]])
def test_augmented_texts_are_new_and_add_only_whole_words(corpus, tokens):
    made = augmenting.augment(corpus[0], tokens, seed=0)
    assert len(set(made) - set(corpus[0])) == len(made) > 200
    assert set(" ".join(made).split()) - set(" ".join(corpus[0]).split()) == {"zebra"}


@pytest.mark.slow
def test_a_student_stands_alone(cnntrans, bert, data, write_csv, tmp_path):
    backbone, small = shutil.copytree(bert, tmp_path / "bert"), tmp_path / "small"
    cnntrans("train", data, "--backbone", backbone, "--out", tmp_path / "large")
    texts, labels = tiny_bert.rows(60, seed=4)
    test = write_csv("test.csv", text=texts, label=labels)
    result = cnntrans("distill", tmp_path / "large", data, "--out", small, "--test", test)
    assert result["test"]["accuracy"] > result["teacher_test"]["accuracy"] - 0.05 > 0.85
    assert result["student"]["bytes"] < result["teacher"]["bytes"]

    shutil.rmtree(backbone)
    scores = cnntrans("evaluate", small, test, "--report", tmp_path / "page.html")
    assert scores["accuracy"] == result["test"]["accuracy"]
    (why,) = cnntrans("explain", small, "--input", "my lemon", "--examples", data)["explanations"]
    assert why["prediction"] == why["neighbours"][0]["label"] == "Fruit"
    student = pickle.loads(pickle.dumps(ct.TextClassifier.load(small)))
    served = serve(student.export(tmp_path / "served"), ["", *texts])["probabilities"]
    np.testing.assert_allclose(served, student.predict_proba(["", *texts]), atol=1e-5)
    with pytest.raises(ct.InputError, match="student already"):
        student.distill(texts)


@pytest.mark.slow
def test_a_student_with_several_labels(corpus, settings_for_bert):
    labels = [[label] for label in corpus[1]]
    teacher = ct.TextClassifier("ngrams", **settings_for_bert).fit(corpus[0], labels)
    assert teacher.distill(corpus[0]).score(corpus[0], labels) > 0.9


def test_pairs_are_refused(corpus, settings_for_bert):
    pairs = [(text, text) for text in corpus[0]]
    teacher = ct.TextClassifier("ngrams", **settings_for_bert).fit(pairs, corpus[1])
    with pytest.raises(ct.InputError, match="cannot compare two texts"):
        teacher.distill(pairs)
