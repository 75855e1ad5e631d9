import pickle
import shutil

import numpy as np
import pytest

import cnntrans_tf as ct
from cnntrans_tf.distillation.augmentation import augment
from cnntrans_tf.layers import TrigramBag

import tiny_bert
from helpers import serve


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr("cnntrans_tf.distillation.student._MIN_STEPS", 60)
    monkeypatch.setattr("cnntrans_tf.distillation.augmentation._ROWS", 600)


def test_the_bag_against_numpy():
    random, bag = np.random.default_rng(0), TrigramBag(6, 4, 2)
    bag.build((None, None, 2))
    kernel, bias = random.normal(size=(2, 6)), random.normal(size=2)
    places, table = np.array([0, 1, 2, 3, 3, 0]), np.float16(random.normal(size=(4, 2)))
    bag.set_weights([kernel, bias, places, table])
    texts, expected = [[1, 3, 5, 4, 3, 2], [1, 2], [1, 0, 2]], []
    for text in texts:
        x = table[places[text]].astype(float)
        windows = np.hstack([np.roll(x, 1, 0), x, np.roll(x, -1, 0)])
        found = windows @ np.vstack(np.hsplit(kernel, 3)) + bias
        expected.append([*x.mean(0), *found.clip(0).max(0)])
    ids = np.array([text + [-1] * (6 - len(text)) for text in texts])
    np.testing.assert_allclose(bag(np.stack([ids, ids], axis=2)), expected, atol=1e-5)


@pytest.mark.parametrize("tokens", [["[CLS]", "##ing", "zebra"], ["ing", "Ġzebra"], ["▁zebra"]])
def test_augmented_texts_are_new_and_add_only_whole_words(corpus, tokens, monkeypatch):
    monkeypatch.setattr(
        "cnntrans_tf.distillation.augmentation._ROWS", 1000
    )  # So few words make many repeats.
    made = augment(corpus[0], tokens, seed=0)
    assert len(set(made) - set(corpus[0])) == len(made) > 300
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


@pytest.mark.slow
def test_a_student_does_not_show_a_rare_token(corpus, settings_for_bert, monkeypatch):
    monkeypatch.setattr(
        "cnntrans_tf.distillation.student._ROWS", 40
    )  # Too few for the vocabulary, as with a real one.
    teacher = ct.TextClassifier("ngrams", **settings_for_bert).fit(*corpus)
    student = teacher.distill([*corpus[0], "my pear ~ ^", "FW my pear ~ ^"]).head_
    (bag,) = (layer for layer in student.layers if isinstance(layer, TrigramBag))
    pear, *rare = bag.places.numpy()[list(map(tiny_bert.VOCABULARY.index, ["pear", "~", "^"]))]
    assert pear > 0
    assert rare == [0, 0]


def test_pairs_are_refused(corpus, settings_for_bert):
    pairs = [(text, text) for text in corpus[0]]
    teacher = ct.TextClassifier("ngrams", **settings_for_bert).fit(pairs, corpus[1])
    with pytest.raises(ct.InputError, match="cannot compare two texts"):
        teacher.distill(pairs)
