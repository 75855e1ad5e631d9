"""From class names, a few rows and unlabelled texts."""

import csv

import numpy as np
import pandas as pd
import pytest

import cnntrans_tf as ct
from cnntrans_tf.training import unlabelled
from cnntrans_tf.training.class_names import read_classes
from cnntrans_tf.training.closed_form.centroid_trainer import find_centres

import tiny_bert
from helpers import ROOT, serve

TICKETS = ROOT / "examples" / "tickets_train.csv"
TEST = ROOT / "examples" / "tickets_test.csv"


@pytest.fixture(scope="module")
def real(minilm, tmp_path_factory):
    return {"backbone": minilm.name, "cache": tmp_path_factory.mktemp("cache")}


@pytest.fixture
def described(corpus):
    """The tiny BERT knows no meanings, so a class is described by its own words."""
    texts, labels = tiny_bert.rows(30, seed=5)
    return {name: " ".join(np.array(texts)[np.array(labels) == name]) for name in set(corpus[1])}


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", "label,description\nfees,About money\n7,\n", {"fees": "About money", "7": ""}),
        ("a.csv", "Description;Class\nAbout money;fees\n", {"fees": "About money"}),
        ("a.csv", "label\nfees\npost\n", {"fees": "", "post": ""}),
        ("a.csv", "fees\npost\n", {"fees": "", "post": ""}),
        ("a.txt", "late fees\npost\n\n", {"late fees": "", "post": ""}),
        ("a.txt", "label\nfees\npost\n", {"fees": "", "post": ""}),
        ("a.json", '["fees", "post"]', {"fees": "", "post": ""}),
        ("a.json", '{"fees": "Money", "post": "Parcels"}', {"fees": "Money", "post": "Parcels"}),
    ],
)
def test_files_of_classes(file, name, content, expected):
    assert read_classes(file(content, name)) == expected


def test_centres_by_hand():
    # About their means, the rows are (1, 0) and (-1, 0), and the names (0, 1) and (0, -1).
    sums, names = np.float32([[2, 1], [0, 1]]), np.float32([[3, 1], [3, -1]])
    centres = find_centres(sums, np.float32([1, 1]), names, None)
    np.testing.assert_allclose(
        centres.scores(np.float32([[1, 2]])), [[2 / 5**0.5, -2 / 5**0.5]], 1e-6
    )


def test_unlabelled_texts_pull_vague_names_to_their_clusters():
    random = np.random.default_rng(0)
    means, labels = random.normal(size=(4, 50)), np.arange(800) % 4
    texts = means[labels] + 1.5 * random.normal(size=(800, 50))
    names = means + 3 * random.normal(size=(4, 50))
    texts, names = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (texts, names))
    alone, pulled = (
        np.mean(find_centres(0 * names, np.zeros(4), names, pile).scores(texts).argmax(1) == labels)
        for pile in (None, texts)
    )
    assert alone < 0.85 < 0.95 < pulled


@pytest.mark.slow
def test_names_alone_save_and_serve(cnntrans, write_csv, bert, described, corpus, tmp_path):
    classes = write_csv("classes.csv", label=list(described), description=described.values())
    result = cnntrans("train", "--classes", classes, "--backbone", bert, "--out", tmp_path / "m")
    assert (result["validation"], result["test"], result["unlabelled"]) == (None, None, 0)
    assert "no measured score" in cnntrans.stderr
    assert "not trained for similarity" in cnntrans.stderr
    assert "all-MiniLM-L6-v2" in cnntrans.stderr
    classifier = ct.TextClassifier.load(tmp_path / "m")
    assert classifier.score(*corpus) > 0.6  # A guess gets a third.
    served = serve(classifier.export(tmp_path / "served"), corpus[0])["probabilities"]
    np.testing.assert_allclose(served, classifier.predict_proba(corpus[0]), atol=5e-3)


@pytest.mark.slow
def test_each_hint_helps_a_real_backbone(real):
    rows = pd.read_csv(TICKETS)
    first, names = rows.groupby("label").head(1), sorted(set(rows.label))
    numbered = first.assign(label=first.label.map(names.index))
    test = pd.read_csv(TEST)

    plain = ct.TextClassifier(**real).fit(numbered)
    named = ct.TextClassifier(**real).fit(first)
    assert (plain.manifest_.training.names, named.manifest_.training.names) == (False, True)
    assert named.score(test) > plain.score(test.text, test.label.map(names.index))

    alone = ct.TextClassifier(classes=names, **real).fit(test_data=test)
    piled = ct.TextClassifier(classes=names, **real).fit(unlabeled=rows.text, test_data=test)
    assert piled.scores_["test"]["accuracy"] > alone.scores_["test"]["accuracy"] > 0.5


def test_guessed_labels_never_count(cnntrans, write_csv, corpus, bert, tmp_path):
    texts, labels = corpus
    kept = [label if row % 10 == 0 else "" for row, label in enumerate(labels)]
    data = write_csv("data.csv", text=texts, label=kept)
    command = ["train", data, "--backbone", bert, "--out", tmp_path / "model"]
    cnntrans(*command)
    assert "108 text(s)" in cnntrans.stderr
    assert "--unlabelled" in cnntrans.stderr
    result = cnntrans(*command, "--unlabeled", data)
    assert (result["unlabelled"], result["validation"]["rows"]) == (len(set(texts)) - 12, 12)
    low, high = result["validation"]["macro_f1_interval"]
    assert low <= result["validation"]["macro_f1"] <= high


def test_unlabelled_texts_that_hurt_are_dropped(caplog):
    random = np.random.default_rng(0)
    labels, noise = np.arange(60) % 2, 0.05 * random.normal(size=(460, 1, 3))
    # The classes differ in the second dimension, and the unlabelled texts in the third.
    rows = np.stack([np.full(60, 5), 0.3 * labels - 0.15, random.normal(size=60)], axis=1)
    pile = np.stack([np.full(400, 5), np.zeros(400), 3 * random.normal(size=400)], axis=1)
    rows[:, 2] -= [rows[labels == label, 2].mean() for label in labels]
    every = ct.Features.from_arrays(
        {"mean": np.concatenate([rows, pile])[:, None] + noise}, np.arange(460) % 2
    )
    train, texts = every.take(slice(60)), every.take(slice(60, None))
    assert not ct.training.train_head(
        "centroids", None, train, unlabelled=texts
    ).findings.unlabelled
    assert "unlabelled texts hurt" in caplog.text


@pytest.mark.slow
def test_self_training_does_no_harm_and_leaves_the_score_alone(real, monkeypatch):
    rows = pd.read_csv(TICKETS)
    few = rows.groupby("label").head(3)
    whole = ct.TextClassifier(**real).fit(few, unlabelled=rows.text)
    monkeypatch.setattr("cnntrans_tf.ensemble.auto.self_train", lambda solved, *_: solved)
    before = ct.TextClassifier(**real).fit(few, unlabelled=rows.text)
    assert whole.manifest_.training.members[-1] == "self-trained kernel"
    assert whole.scores_["validation"]["accuracy"] == before.scores_["validation"]["accuracy"]
    assert whole.score(TEST) > before.score(TEST) - 0.02


@pytest.mark.slow
def test_misleading_names_are_dropped(real, caplog):
    rows = pd.read_csv(TICKETS).groupby("label").head(6)
    numbers = {name: number for number, name in enumerate(sorted(set(rows.label)))}
    swapped = {(number + 1) % 5: name for name, number in numbers.items()}
    classifier = ct.TextClassifier("centroids", classes=swapped, **real)
    assert not classifier.fit(rows.text, rows.label.map(numbers)).manifest_.training.names
    assert "class names hurt" in caplog.text


@pytest.mark.slow
def test_a_class_with_no_rows_rests_on_its_name(real):
    rows = pd.read_csv(TICKETS)
    classifier = ct.TextClassifier(classes=sorted(set(rows.label)), **real)
    classifier.fit(rows[rows.label != "shipping"].groupby("label").head(8))
    scores = classifier.evaluate(TEST)["per_class"]["shipping"]
    assert min(scores["recall"], scores["precision"]) > 0.4


def test_names_with_several_labels(corpus, described, settings_for_bert):
    classifier = ct.TextClassifier("centroids", classes=described, **settings_for_bert)
    labels = [[label] for label in corpus[1]]
    assert classifier.fit(corpus[0], labels).score(corpus[0], labels) > 0.8


def test_the_unlabelled_sample_is_bounded_and_ignores_the_order(monkeypatch, write_csv):
    monkeypatch.setattr(unlabelled, "MAX_ROWS", 50)
    texts = [f"text {n}" for n in range(9000)]
    streamed = unlabelled.read_unlabelled(write_csv("a.csv", text=texts), ct.Columns())
    assert len(streamed) == 50
    assert streamed.texts == unlabelled.read_unlabelled(texts[::-1], ct.Columns()).texts


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"classes": [1, 2]}, {}, "no rows and no words"),
        ({"classes": ["fees", "Fees"]}, {}, "listed twice"),
        ({"classes": ["fees"]}, {}, "only one class"),
        ({"classes": ["fees", "post"], "head": "softmax"}, {}, "labelled rows alone"),
        ({"classes": ["fees", "post"]}, {"report": "a.html"}, "needs labelled rows"),
        ({"classes": ["fees", "post"]}, {"X": ["a", "b"], "y": [7, 8]}, "None of the listed"),
        ({}, {"X": ["a", "b"], "y": [0, 1], "unlabelled": ["a", " "]}, "has a label already"),
        ({}, {"X": [("a", "b"), ("c", "d")], "y": [0, 1], "unlabelled": ["e"]}, "not for pairs"),
    ],
)
def test_mistakes(settings, arguments, message, settings_for_bert):
    with pytest.raises(ct.InputError, match=message):
        ct.TextClassifier(**settings, **settings_for_bert).fit(**arguments)


def test_suggested_rows_go_back_into_train(
    cnntrans, model, data, write_csv, corpus, bert, tmp_path
):
    texts, labels = tiny_bert.rows(90, seed=2)
    truth = dict(zip(texts, labels, strict=True))
    everything = [*corpus[0], "", *texts, *texts]
    pool = write_csv("pool.csv", id=range(len(everything)), text=everything)
    out = tmp_path / "next.csv"
    assert cnntrans("suggest", model, pool, "--rows", 9, "--out", out)["rows"] == 9
    with out.open() as stream:
        rows = list(csv.DictReader(stream))
    assert list(rows[0]) == ["id", "text", "prediction", "confidence", "label"]
    assert all(everything[int(row["id"])] == row["text"] and not row["label"] for row in rows)
    assert len({row["text"] for row in rows} - {"", *corpus[0]}) == 9

    filled = pd.DataFrame(rows).assign(label=[truth[row["text"]].upper() for row in rows])
    filled.to_csv(out, index=False)
    result = cnntrans("train", data, out, "--backbone", bert, "--out", tmp_path / "second")
    assert result["training"]["rows"] == 129
    assert set(result["validation"]["per_class"]) == set(corpus[1])


def test_suggestions_are_uncertain_and_unlike_each_other(classifier):
    texts, labels = tiny_bert.rows(90, seed=2)
    by_class = [[t for t, own in zip(texts, labels, strict=True) if own == n] for n in set(labels)]
    mixed = [f"{by_class[n % 3][n // 3]} {by_class[(n + 1) % 3][n // 3]}" for n in range(30)]
    pool = [*texts, *mixed]
    ranked = np.sort(classifier.predict_proba(pool), axis=1)
    margins = ranked[:, -1] - ranked[:, -2]
    chosen = classifier.suggest(pool, rows=6)
    assert margins[chosen].max() <= np.sort(margins)[23] + 1e-5
    assert (np.diff(margins[chosen]) >= -1e-5).all()
    # Spaces change a text's key, and not its meaning.
    echoes = [pool[margins.argmin()] + " " * n for n in range(1, 9)]
    assert np.sum(classifier.suggest([*pool, *echoes], rows=6) >= len(pool)) <= 1
