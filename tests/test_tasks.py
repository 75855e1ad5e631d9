"""Several labels, long texts, groups and abstaining, through every command."""

import csv
import json

import numpy as np
import pytest
import tiny_bert
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import MultiLabelBinarizer
from test_auto import served

import cnntrans_tf as ct
from cnntrans_tf.data import as_examples, read_examples
from cnntrans_tf.data.label_cells import read_labels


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


@pytest.mark.parametrize(
    ("cells", "told", "expected"),
    [
        (["joy", "love", "Joy, love"], None, [("joy",), ("love",), ("joy", "love")]),
        (["a|b", "a", "b"], None, [("a", "b"), ("a",), ("b",)]),
        ([["a", "b"], [], ["a"]], None, [("a", "b"), (), ("a",)]),
        (["['a', \"it's\"]", "['a']"], None, [("a", "it's"), ("a",)]),
        ([["a"], ["b"]], None, ["a", "b"]),
        (["Arts, Culture", "Sport"], None, ["Arts, Culture", "Sport"]),
        (["sport", "sport|tennis", "sport|golf"], None, ["sport", "sport|tennis", "sport|golf"]),
        (["1", "1,5", "5", "4,5"], None, ["1", "1,5", "5", "4,5"]),
        (["x,y", "z"], True, [("x", "y"), ("z",)]),
        (["a", "b", "a,b"], False, ["a", "b", "a,b"]),
    ],
)
def test_label_cells(cells, told, expected):
    assert read_labels(cells, told, "file").tolist() == expected


def test_several_labels_in_every_command(cnntrans, write_csv, bert, tmp_path):
    files = []
    for name, (texts, labels) in {"train.csv": tagged(150), "test.csv": tagged(40, 1)}.items():
        files.append(write_csv(name, text=texts, label=[",".join(row) for row in labels]))
    model, page = tmp_path / "model", tmp_path / "page.html"
    result = cnntrans(
        "train", files[0], "--test", files[1], "--out", model, "--backbone", bert, "--report", page
    )
    assert "reading several labels in a row" in cnntrans.stderr
    assert result["test"]["micro_f1"] > 0.95
    assert "Micro-F1" in page.read_text()
    assert cnntrans("evaluate", model, files[1])["micro_f1"] == result["test"]["micro_f1"]
    rows = cnntrans("predict", model, files[1])["predictions"]
    assert (
        np.mean([row["prediction"] == row["label"] for row in rows]) == result["test"]["accuracy"]
    )
    outputs = served(ct.TextClassifier.load(model), tmp_path / "serving", texts)
    assert [label.decode() for label in outputs["label"]] == [row["prediction"] for row in rows]
    assert outputs["chosen"].sum() == sum(len(row["prediction"].split(",")) for row in rows)
    for command in ("compare", "search"):
        error = cnntrans(command, files[0], "--out", tmp_path / command, status=2)["error"]
        assert "needs one label in each row" in error


def test_several_labels_in_python(settings_for_bert):
    texts, labels = tagged(150)
    options = {"steps": 96, "learning_rate": 0.02, "conv_layers": 0}
    classifier = ct.TextClassifier("tokens", options=options, **settings_for_bert).fit(
        texts, labels
    )
    assert classifier.evaluate(*tagged(40, 1))["micro_f1"] > 0.8
    assert classifier.predict_proba(texts).sum(axis=1).max() > 1.3
    assert isinstance(classifier.predict(texts[:1])[0], list)
    matrix = MultiLabelBinarizer().fit_transform(labels)
    estimator = ct.TextClassifier("ngrams", **settings_for_bert)
    assert cross_val_score(estimator, texts, matrix, cv=2, scoring="f1_micro").min() > 0.9


def test_windows_pool_their_parts(bert):
    words = ["saw", "pear", "utah", "a", "old"] * 3
    parts = [" ".join(words[start : start + 6]) for start in (0, 6, 12)]
    texts = [" ".join(words), "my pear", "", parts[0]]
    options = {"backbone": bert, "max_length": 8, "precision": "float32"}
    features = ct.extract(texts, **options, long_texts="windows", features=["tokens", "max"])
    states = [tiny_bert.reference_states(bert, part) for part in parts]
    joined = np.concatenate(states, axis=1)
    expected = {
        "cls": np.average([part[:, 0] for part in states], axis=0, weights=[8, 8, 5]),
        "mean": joined.mean(axis=1),
        "max": joined.max(axis=1),
        "tokens": joined[-1],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(features.to_numpy(name)[0], values, atol=3e-3)
    cut = ct.extract(texts, **options)
    assert (features.report.truncated, cut.report.truncated, cut.report.computed) == (0, 1, 4)
    np.testing.assert_allclose(features.to_numpy()[1:], cut.to_numpy()[1:], atol=2e-3)
    assert ct.extract(["a " * 385], **options, long_texts="windows").report.truncated == 1
    with pytest.raises(ct.InputError, match="Windows are for single texts"):
        ct.extract([("a", "b")], **options, long_texts="windows")


def test_windows_see_the_end_of_a_text(corpus, bert, tmp_path):
    texts = [f"{'the ' * 6}{text}" for text in corpus[0]]
    classifier = ct.TextClassifier("kernel", bert, max_length=8, long_texts="windows")
    classifier.fit(texts, corpus[1]).save(tmp_path / "model")
    assert classifier.scores_["validation"]["accuracy"] > 0.9
    loaded = ct.TextClassifier.load(tmp_path / "model")
    outputs = served(loaded, tmp_path / "serving", [*texts, ""])
    np.testing.assert_allclose(
        outputs["probabilities"], classifier.predict_proba([*texts, ""]), atol=5e-3
    )
    with pytest.raises(ct.InputError, match="Windows cannot be fine-tuned"):
        classifier.set_params(head="softmax", fine_tune=1).fit(texts, corpus[1])


def test_groups_stay_on_one_side(write_csv, corpus, settings_for_bert, cnntrans, tmp_path):
    threads = [f"t{row % 20}" for row in range(120)]
    path = write_csv("data.csv", text=corpus[0], label=corpus[1], thread=threads)
    features = ct.extract(path, columns=ct.Columns(group="thread"), **settings_for_bert)
    for kept, held in [features.split(0.2), *features.folds(4)]:
        assert len(held)
        assert not {threads[row] for row in kept.rows} & {threads[row] for row in held.rows}
    assert cnntrans("inspect", path, "--group", "thread")["groups"] == 20
    options = ["--backbone", settings_for_bert["backbone"], "--head", "ngrams", "--group", "thread"]
    cnntrans("train", path, "--test", path, "--out", tmp_path / "model", *options)
    assert "120 of the 120 rows of" in cnntrans.stderr
    assert "share a group with training rows" in cnntrans.stderr
    # A repeated text joins its groups, and a row with no group is alone.
    units = as_examples(list("abacde")).with_groups([1, 1, 2, 2, None, float("nan")]).units
    assert len(set(units[:4])) == 1 and len(set(units)) == 3
    with pytest.raises(ct.InputError, match="one text or one group"):
        ct.TextClassifier(**settings_for_bert).fit(*corpus, groups=[0] * 120)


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
    assert classifier.predict(texts).tolist() == ["Fruit", None, "NA"]
    outputs, (labels, chances) = (
        served(classifier, tmp_path / "serving", texts, top_k=2),
        classifier.predict_top(texts, 2),
    )
    assert outputs["label"].tolist() == [b"Fruit", b"", b"NA"]
    assert (
        outputs["top_labels"].astype(str).tolist()
        == labels.tolist()
        == [[r["top_1"], r["top_2"]] for r in rows]
    )
    np.testing.assert_allclose(outputs["top_probabilities"], chances, atol=1e-5)
    for option, message in [("--top-k=0", "top_k must"), ("--min-confidence=60", "from 0 to 1")]:
        assert message in cnntrans("predict", model, new, option, status=2)["error"]


def test_json_lists(tmp_path):
    path = tmp_path / "data.jsonl"
    path.write_text('{"text": "a", "labels": [1, 2]}\n{"text": "b", "labels": []}\n{"text": "c"}\n')
    examples = read_examples(path)
    assert (examples.labels.tolist(), examples.skipped) == ([("1", "2"), ()], (3,))
