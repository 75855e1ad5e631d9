"""Labels that an entailment model guesses for unlabelled texts."""

import json

import numpy as np
import pytest
import scipy
import sklearn.base
from safetensors.numpy import load_file, save_file

import cnntrans_tf as ct
from cnntrans_tf.data import Examples
from cnntrans_tf.ensemble import entailment
from cnntrans_tf.runtime.settings import Runtime

import tiny_bert
import tiny_families

TEXTS, LABELS = tiny_bert.rows(150, seed=4)
TRUTH = dict(zip(TEXTS, LABELS, strict=True))
# Nothing in these words tells the tiny BERT which class is which.
CLASSES = {"Fruit": "a", "NA": "the", "tools & more": "my"}
HYPOTHESES = {
    "This text is about Fruit: a.": "Fruit",
    "This text is about NA: the.": "NA",
    "This text is about tools & more: my.": "tools & more",
}


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    """A tiny DeBERTa with a random classifier."""
    tiny = tiny_families.write(
        tmp_path_factory.mktemp("judge"), "deberta-v2", "unigram", "deberta."
    )
    random = np.random.default_rng(0)
    shapes = {"pooler.dense": (32, 32), "classifier": (3, 32)}
    for name, shape in shapes.items():
        tiny.weights[f"{name}.weight"] = np.float32(random.normal(0, 0.3, shape))
        tiny.weights[f"{name}.bias"] = np.float32(random.normal(size=shape[0]))
    own = {name: value for name, value in tiny.weights.items() if name.startswith(tuple(shapes))}
    file = tiny.folder / "model.safetensors"
    save_file(load_file(file) | own, file)
    config = json.loads((tiny.folder / "config.json").read_text())
    config["id2label"] = {0: "contradiction", 1: "ENTAILMENT", 2: "neutral"}
    (tiny.folder / "config.json").write_text(json.dumps(config))
    return tiny


@pytest.fixture
def asked(judge, monkeypatch):
    """The pairs that were put to a default judge, which knows every text's class."""
    pairs = []

    def knowing(rows, _):
        own = list(zip(rows.texts, rows.pairs, strict=True))
        pairs.extend(own)
        return np.array(
            [9.0 if HYPOTHESES[second] == TRUTH[text] else -9.0 for text, second in own]
        )

    monkeypatch.setattr(entailment, "DEBERTA", str(judge.folder))
    monkeypatch.setattr(entailment, "log_odds", knowing)
    return pairs


def test_log_odds_against_numpy(judge):
    pairs = [("my old pear", "a plum"), ("the saw", "my hammer")]
    rows = Examples(*map(list, zip(*pairs, strict=True)))
    weights = judge.weights
    pooled = np.array([judge.states(*pair)[-1, 0] for pair in pairs])
    pooled = pooled @ weights["pooler.dense.weight"].T + weights["pooler.dense.bias"]
    pooled *= (1 + scipy.special.erf(pooled / 2**0.5)) / 2
    logits = pooled @ weights["classifier.weight"].T + weights["classifier.bias"]
    expected = scipy.special.logit(scipy.special.softmax(logits, axis=1)[:, 1])
    store = entailment.open_judge(judge.folder, rows, Runtime("int8"))
    np.testing.assert_allclose(entailment.log_odds(rows, store), expected, atol=0.02)


@pytest.mark.slow
def test_guesses_teach_a_model_that_has_no_score(asked, corpus, settings_for_bert, tmp_path):
    without = ct.TextClassifier(classes=CLASSES, entailment="none", **settings_for_bert)
    assert without.fit(unlabelled=TEXTS).score(*corpus) < 0.8
    assert not asked

    classifier = ct.TextClassifier(classes=CLASSES, **settings_for_bert).fit(unlabelled=TEXTS)
    assert classifier.score(*corpus) > 0.9
    record = classifier.manifest_.training
    assert (record.rows, record.guessed) == (0, len(TRUTH))
    assert classifier.scores_ == {"validation": None, "test": None}
    assert len(classifier.suggest(TEXTS, rows=5)) == 5  # A guessed text is still worth labelling.

    without.save(tmp_path / "model")
    assert sklearn.base.clone(ct.TextClassifier.load(tmp_path / "model")).entailment == "none"


@pytest.mark.slow
@pytest.mark.parametrize("rows", [3, 9])
def test_beside_labelled_rows_they_are_a_candidate(rows, asked, corpus, settings_for_bert):
    classifier = ct.TextClassifier(classes=CLASSES, **settings_for_bert)
    classifier.fit(*tiny_bert.rows(rows, seed=8), unlabelled=TEXTS)
    assert "entailment" in classifier.manifest_.training.members
    assert classifier.score(*corpus) > 0.9
    assert (classifier.scores_["validation"] or {"rows": 3})["rows"] == rows


def test_the_questions_are_bounded(asked, settings_for_bert, monkeypatch):
    monkeypatch.setattr(entailment, "_ASKED_CLASSES", 2)
    monkeypatch.setattr(entailment, "_MAX_TOKENS", 1500)
    classifier = ct.TextClassifier(classes=CLASSES, **settings_for_bert).fit(unlabelled=TEXTS)
    assert 0 < len(asked) == 2 * len({text for text, _ in asked}) < 100
    assert not classifier.manifest_.training.guessed  # They were too few to learn from.


def test_a_named_judge_must_know_entailment(bert, settings_for_bert, caplog):
    classifier = ct.TextClassifier(classes=CLASSES, entailment=bert, **settings_for_bert)
    with pytest.raises(ct.InputError, match="no output named 'entailment'"):
        classifier.fit(unlabelled=TEXTS)
    classifier.set_params(entailment="auto").fit(unlabelled=TEXTS)
    assert "Leaving" in caplog.text  # The default one cannot be had here, and the run goes on.
    assert classifier.manifest_.training.unlabelled == len(TRUTH)


def test_a_few_names_that_look_like_codes_are_words(settings_for_bert):
    names = ["pear", "plum", "hammer", "saw", "yes", "no", "w2"]
    classifier = ct.TextClassifier(classes=names, **settings_for_bert).fit()
    assert classifier.classes_.tolist() == sorted(names)
    directions = classifier.head_.get_layer("scores").get_weights()[0]
    assert np.linalg.norm(directions, axis=0).min() > 0
