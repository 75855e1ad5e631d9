"""The kernel, the n-grams and their blend."""

import zipfile

import numpy as np
import pytest
import tensorflow as tf
import tiny_bert
from safetensors.numpy import load_file, save_file
from sklearn.feature_extraction.text import TfidfVectorizer
from test_serving import ALLOWED_OPS, nodes

import cnntrans_tf as ct
from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.catalogue import find_head
from cnntrans_tf.heads.inputs import predict
from cnntrans_tf.training import auto, train_head


def both(source):
    return ct.Features.from_arrays(dict.fromkeys(["cls", "mean"], source.to_numpy()), source.labels)


def served(classifier, folder, *texts, **options):
    folder = classifier.export(folder, **options)
    assert {node.op for node in nodes(folder)} - ALLOWED_OPS == set()
    loaded = tf.saved_model.load(str(folder))
    inputs = dict(zip(["text", "text_pair"], texts, strict=False))
    serve = loaded.signatures["serving_default"]
    assert not len(serve(**{name: tf.constant([], tf.string) for name in inputs})["label"])
    return {
        k: v.numpy() for k, v in serve(**{k: tf.constant(v) for k, v in inputs.items()}).items()
    }


def test_the_kernel_layer_against_numpy():
    random = np.random.default_rng(0)
    x, marks = random.normal(size=(5, 2, 3)), random.normal(size=(4, 2, 3))
    weights, coefficients, bias = np.array([0.2, 0.9]), random.normal(size=(4, 2)), [1.0, -1.0]
    layer = ct.layers.RBFScores(2, 4)
    layer.build(x.shape)
    norms = np.square(marks).mean(2) @ weights
    layer.set_weights([marks.reshape(4, 6), weights, norms, coefficients, np.array(bias)])
    kernel = np.exp(-np.square(x[:, None] - marks).mean(3) @ weights)
    np.testing.assert_allclose(layer(x), kernel @ coefficients + bias, atol=1e-5)


def test_blocks_and_contrast_by_hand():
    stack = np.arange(3.0).reshape(1, 3, 1)
    blocks = ct.layers.StackBlocks(2)([stack, 10 * stack])
    assert np.ravel(blocks).tolist() == [0, 1.5, 0, 15]
    assert np.ravel(ct.layers.PairContrast()(blocks)).tolist() == [0, 13.5, 0, 22.5]


@pytest.mark.parametrize("landmarks", [1000, 60])
def test_left_out_scores_foretell_new_rows(landmarks, stacks, tmp_path):
    features = both(stacks(rows=1500, gap=0.22))
    recipe = ct.Recipe(head_options={"max_landmarks": landmarks})
    result = train_head("kernel", recipe, features.take(slice(600)))
    assert result.notes["landmarks"] == min(600, landmarks)
    new, held = features.take(slice(600, None)), result.held_out
    scores = [
        ct.metrics.score_probabilities(rows.labels, values, rows.classes, ct.metrics.Decision())
        for rows, values in [(held.rows, held.probabilities), (new, predict(result.head, new))]
    ]
    assert 0.65 < scores[1]["accuracy"] == pytest.approx(scores[0]["accuracy"], abs=0.06)
    assert scores[1]["calibration_error"] < 0.06
    result.head.save(tmp_path / "head.keras")
    stored = zipfile.ZipFile(tmp_path / "head.keras").getinfo("model.weights.h5").file_size
    assert stored < 40_000 + 1.3 * result.notes["landmarks"] * 120  # A byte for each value.


@pytest.mark.parametrize("landmarks", [1000, 50])
@pytest.mark.parametrize("related", ["repeats", "groups"])
def test_related_rows_do_not_flatter_the_score(related, landmarks, settings_for_bert):
    random = np.random.default_rng(0)
    stems = ["".join(random.choice(list("abcdefgh"), 12)) for _ in range(80)]
    texts = [f"{stem} {n * (related == 'groups')}" for stem in stems for n in range(4)]
    labels = np.repeat(random.integers(2, size=80), 4)
    classifier = ct.TextClassifier(options={"max_landmarks": landmarks}, **settings_for_bert)
    groups = np.repeat(stems, 4) if related == "groups" else None
    assert classifier.fit(texts, labels, groups=groups).scores_["validation"]["accuracy"] < 0.68
    if related == "groups" and landmarks == 1000:
        assert classifier.fit(texts, labels).scores_["validation"]["accuracy"] > 0.9


def test_the_bag_is_tf_idf(features, corpus, bert):
    layer = train_head("ngrams", None, features).head.get_layer("scores")
    tokenizer = tiny_bert.reference_tokenizer(bert)
    reference = TfidfVectorizer(
        tokenizer=lambda text: tokenizer.encode(text).tokens,
        token_pattern=None,
        ngram_range=(1, 2),
        binary=True,
    ).fit(corpus[0])
    texts = ["my apple apple apple pear", "", "unheard of saw", "old Texas"]
    identity = ct.layers.NGramScores(layer.count + 1, layer.count)
    identity.build(None)
    identity.set_weights(
        [*layer.get_weights()[:2], np.eye(layer.count + 1), np.zeros(layer.count + 1)]
    )
    bags = identity(ct.extract(texts, backbone=bert, features="ids").to_numpy("ids")).numpy()
    np.testing.assert_allclose(
        np.sort(bags)[:, 1:], np.sort(reference.transform(texts).toarray()), atol=1e-6
    )


def test_auto_falls_back_on_ngrams(corpus, tmp_path):
    # With all its words embedded alike, this backbone sees only a text's length.
    blind = tiny_bert.write(tmp_path / "blind")
    weights = load_file(blind / "model.safetensors")
    weights["embeddings.word_embeddings.weight"] *= 0
    save_file(weights, blind / "model.safetensors")
    classifier = ct.TextClassifier(backbone=blind).fit(*corpus)
    assert "ngrams" in classifier.manifest_.training["members"]
    assert classifier.score(*tiny_bert.rows(60, seed=1)) > 0.95


def test_selection(features):
    random = np.random.default_rng(0)

    def guesses(strength):
        logits = strength * np.eye(3)[features.labels] + random.normal(size=(120, 3))
        return np.float32(np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True))

    for first, second, expected in [(2, -1, ["a"]), (-1, 2, ["b"]), (1.5, 1.5, ["a", "b"])]:
        assert auto._select({"a": guesses(first), "b": guesses(second)}, features)[0] == expected


def test_a_blend_with_tuned_layers_saves_and_exports(
    corpus, settings_for_bert, monkeypatch, tmp_path
):
    def keep_all(candidates, rows):
        scores = [np.log(values + 1e-9) for values in candidates.values()]
        fit = auto.fit_calibration(scores, rows.targets, bias=False)
        fit.weights[:] = [[0.3], [0.6]]
        return list(candidates), fit, {"members": list(candidates)}

    monkeypatch.setattr(auto, "_select", keep_all)
    pairs = [(text, text[:5]) for text in corpus[0]]
    classifier = ct.TextClassifier(fine_tune=1, options={"steps": 12}, **settings_for_bert)
    classifier.fit(pairs, corpus[1]).save(tmp_path / "model")
    assert classifier.manifest_.training["members"] == ["kernel", "ngrams", "tuned"]
    assert classifier.scores_["validation"]["rows"] == 18
    new = [("my pear", "old saw"), ("", ""), ("saw " * 90, "utah")]
    expected = classifier.predict_proba(new)
    loaded = ct.TextClassifier.load(tmp_path / "model")
    np.testing.assert_allclose(loaded.predict_proba(new), expected, atol=1e-5)
    outputs = served(loaded, tmp_path / "serving", *map(list, zip(*new, strict=True)))
    np.testing.assert_allclose(outputs["probabilities"], expected, atol=2e-3)


def test_tuning_that_does_not_help_is_dropped(corpus, settings_for_bert):
    options = {"steps": 2, "learning_rate": 1e-9}
    classifier = ct.TextClassifier(budget="1h", options=options, **settings_for_bert).fit(*corpus)
    notes = classifier.manifest_.training
    assert (notes["tuning"]["layers"], notes["tuning"]["members"]) == ("all", ["frozen"])
    plain = ct.TextClassifier(**settings_for_bert).fit(*corpus)
    np.testing.assert_allclose(
        classifier.predict_proba(corpus[0]), plain.predict_proba(corpus[0]), atol=1e-6
    )


def test_a_larger_budget_tunes_deeper(bert, monkeypatch, caplog):
    for module in ("cost", "auto"):
        monkeypatch.setattr(
            f"cnntrans_tf.training.{module}.multiplications_per_second", lambda: 1e9
        )
    plans = [
        auto.tuning_recipe(Backbone(bert), 400, 4000, seconds, find_head("auto").default)
        for seconds in (20, 8000, 30_000, 1e6)
    ]
    assert plans[0] is None
    assert "leaves no time to fine-tune" in caplog.text
    assert [plan.fine_tune for plan in plans[1:]] == [1, "all", "all"]
    assert plans[2].steps < plans[3].steps


@pytest.mark.parametrize(("given", "rate"), [({}, 2e-4), ({"backbone_learning_rate": 2e-5}, 2e-5)])
def test_tuning_keeps_a_setting_that_equals_a_plain_default(bert, given, rate):
    asked = find_head("auto").recipe("default", {"fine_tune": 2, "learning_rate": 1e-3, **given})
    plan = auto.tuning_recipe(Backbone(bert), 400, 10, None, asked)
    assert (plan.backbone_learning_rate, plan.learning_rate) == (rate, 1e-3)


def test_little_data_many_classes_and_skew(settings_for_bert, caplog, stacks):
    texts, labels = tiny_bert.rows(21)
    assert (
        ct.TextClassifier(**settings_for_bert).fit(texts, labels).score(*tiny_bert.rows(60, 1))
        > 0.8
    )
    assert "only 21 different texts" in caplog.text

    features = both(stacks((1, 24), rows=1800, classes=600, gap=3))
    result = train_head("kernel", None, features.take(slice(1200)))
    new = features.take(slice(1200, None))
    assert np.mean(predict(result.head, new).argmax(axis=1) == new.labels) > 0.8

    texts, labels = tiny_bert.rows(900)
    texts, labels = texts[:297] + texts[-3:], labels[:297] + labels[-3:]
    classifier = ct.TextClassifier(**settings_for_bert).fit(texts, labels)
    assert classifier.decision_.metric == "macro-f1"
    assert classifier.predict(["my saw drill nail", "my pear plum"]).tolist() == [
        "tools & more",
        "Fruit",
    ]


def test_a_useless_model_says_so(settings_for_bert, corpus, caplog):
    labels = np.where(np.random.default_rng(0).random(120) < 0.1, "rare", "usual")
    ct.TextClassifier(metric="accuracy", **settings_for_bert).fit(corpus[0], labels)
    assert "never predicts 1 class(es): 'rare'" in caplog.text
    assert "no better than naming the largest class" in caplog.text


def test_settings_that_a_solved_head_cannot_take(settings_for_bert, corpus, caplog):
    mistakes = [
        ({"recipe": "paper"}, "--head cnn-trans-enc"),
        ({"head": "kernel", "fine_tune": 1}, "no gradient"),
        ({"options": {"dropout": 0.1}}, "dropout"),
        ({"options": {"max_landmarks": 0}}, "max_landmarks"),
        ({"budget": "soon"}, "budget must be"),
    ]
    for settings, message in mistakes:
        with pytest.raises(ct.InputError, match=message):
            ct.TextClassifier(**settings, **settings_for_bert).fit(*corpus)
    ct.TextClassifier("ngrams", options={"epochs": 3}, **settings_for_bert).fit(*corpus)
    assert "ignores epochs" in caplog.text
