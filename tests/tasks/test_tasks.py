"""Several labels, class weights and abstaining, through every command."""

import csv
import json

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import MultiLabelBinarizer

import cnntrans_tf as ct

import tiny_bert
from helpers import serve

pytestmark = pytest.mark.slow


def tagged(count, seed=0):
    random = np.random.default_rng(seed)
    labels = [
        sorted(random.choice(list(tiny_bert.TOPICS), random.integers(1, 3), replace=False).tolist())
        for _ in range(count)
    ]
    texts = [
        " ".join(w for name in row for w in random.choice(tiny_bert.TOPICS[name], 4))
        for row in labels
    ]
    return texts, labels


def test_several_labels_in_every_command(cnntrans, write_csv, bert, tmp_path):
    files = []
    for name, (texts, labels) in {"train.csv": tagged(150), "test.csv": tagged(40, 1)}.items():
        files.append(write_csv(name, text=texts, label=[",".join(row) for row in labels]))
    model, page = tmp_path / "model", tmp_path / "page.html"
    result = cnntrans(
        "train",
        files[0],
        "--test",
        files[1],
        "--out",
        model,
        "--backbone",
        bert,
        "--report",
        page,
        "--layers",
        2,
    )
    assert "reading several labels in a row" in cnntrans.stderr
    assert result["test"]["micro_f1"] > 0.95
    assert "Micro-F1" in page.read_text()
    assert cnntrans("evaluate", model, files[1])["micro_f1"] == result["test"]["micro_f1"]
    rows = cnntrans("predict", model, files[1])["predictions"]
    right = [row["prediction"] == row["label"].split(",") for row in rows]
    assert np.mean(right) == result["test"]["accuracy"]
    outputs = serve(ct.TextClassifier.load(model).export(tmp_path / "serving"), texts)
    assert list(map(json.loads, outputs["label"])) == [row["prediction"] for row in rows]
    assert outputs["chosen"].sum() == sum(len(row["prediction"]) for row in rows)


def test_a_comma_in_one_of_several_labels_comes_back(settings_for_bert, write_csv, tmp_path):
    texts, labels = tagged(150)
    names = {"Fruit": "Food, drink", "NA": 'N "A"', "tools & more": "a|b; c"}
    labels = [[names[label] for label in row] for row in labels]
    model = ct.TextClassifier("ngrams", **settings_for_bert).fit(texts, labels)
    expected = [tuple(row) for row in model.predict(texts)]
    assert ("Food, drink",) in expected
    for name in ("a.csv", "a.jsonl", "a.parquet", "a.xlsx"):
        model.predict_file(write_csv("new.csv", text=texts), tmp_path / name)
        read = ct.read_examples(tmp_path / name, ct.Columns(label="prediction"))
        assert read.labels.tolist() == expected
    served = serve(model.export(tmp_path / "serving"), texts)["label"]
    assert [tuple(json.loads(cell)) for cell in served] == expected


def test_exact_labels_keeps_spellings_apart(cnntrans, write_csv, corpus, bert, tmp_path):
    names = {"Fruit": "US", "NA": "us", "tools & more": "them"}
    data = write_csv("a.csv", text=corpus[0], label=[names[label] for label in corpus[1]])
    assert len(cnntrans("inspect", data)["classes"]) == 2
    assert "--exact-labels" in cnntrans.stderr
    options = ["--backbone", bert, "--head", "ngrams", "--exact-labels"]
    cnntrans("train", data, "--out", tmp_path / "m", *options)
    scores = cnntrans("evaluate", tmp_path / "m", data)  # The model remembers.
    assert (sorted(scores["per_class"]), scores["accuracy"]) == (["US", "them", "us"], 1)


def test_several_labels_in_python(settings_for_bert):
    texts, labels = tagged(150)
    options = {"steps": 96, "learning_rate": 0.02, "conv_layers": 0, "pooling": "max"}
    classifier = ct.TextClassifier("tokens", options=options, **settings_for_bert).fit(
        texts, labels
    )
    assert classifier.evaluate(*tagged(40, 1))["micro_f1"] > 0.8
    assert classifier.predict_proba(texts).sum(axis=1).max() > 1.3
    assert isinstance(classifier.predict(texts[:1])[0], list)
    matrix = MultiLabelBinarizer().fit_transform(labels)
    estimator = ct.TextClassifier("ngrams", **settings_for_bert)
    assert cross_val_score(estimator, texts, matrix, cv=2, scoring="f1_micro").min() > 0.9


def test_weights_a_floor_and_top_k(cnntrans, data, write_csv, bert, tmp_path):
    model = tmp_path / "model"
    options = ["--head", "ngrams", "--class-weight", "NA=50", "--min-confidence", 0.95]
    cnntrans("train", data, "--out", model, "--backbone", bert, *options)
    assert json.loads((model / "model.json").read_text())["decision"]["weights"] == [1, 50, 1]
    texts = ["my pear plum lemon apple", "my", "utah ohio maine texas"]
    new = write_csv("new.csv", text=texts, label=["Fruit", "Fruit", "NA"])
    cnntrans("predict", model, new, "--top-k", 2, "--out", tmp_path / "out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").open()))
    assert [row["prediction"] for row in rows] == ["Fruit", "", "NA"]
    score = cnntrans("evaluate", model, new, "--top-k", 3)
    assert (score["answered"]["share"], score["answered"]["accuracy"], score["top_k_accuracy"]) == (
        2 / 3,
        1,
        1,
    )
    assert "answered" not in cnntrans("evaluate", model, new, "--min-confidence", 0)
    classifier = ct.TextClassifier.load(model)
    assert classifier.predict(texts).tolist() == ["Fruit", "", "NA"]
    outputs, (labels, chances) = (
        serve(classifier.export(tmp_path / "serving", top_k=2), texts),
        classifier.predict_top(texts, 2),
    )
    assert outputs["label"].tolist() == [b"Fruit", b"", b"NA"]
    assert (
        outputs["top_labels"].astype(str).tolist()
        == labels.tolist()
        == [[r["top_1"], r["top_2"]] for r in rows]
    )
    np.testing.assert_allclose(outputs["top_probabilities"], chances, atol=1e-5)
    for option, message in [("--top-k=0", "--top-k must"), ("--min-confidence=60", "from 0 to 1")]:
        assert message in cnntrans("predict", model, new, option, status=2)["error"]
