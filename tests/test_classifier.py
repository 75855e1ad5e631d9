import keras
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import cnntrans_tf as ct
from cnntrans_tf.tasks.multi_label import MULTI_LABEL

import tiny_bert
from helpers import serve


@pytest.fixture
def quick(settings_for_bert):
    return ct.TextClassifier("kernel", **settings_for_bert)


def test_it_classifies_new_texts(classifier):
    texts, labels = tiny_bert.rows(60, seed=1)
    predictions = classifier.predict(texts)
    assert np.mean(predictions == labels) > 0.75
    assert classifier.evaluate(texts, labels)["accuracy"] == np.mean(predictions == labels)
    assert classifier.classes_.tolist() == ["Fruit", "NA", "tools & more"]
    assert classifier.scores_["validation"]["used_for_selection"]
    assert classifier.predict_proba([]).shape == (0, 3)


def test_prediction_reads_the_cache_and_never_writes_it(classifier, corpus, settings_for_bert):
    texts = ["never seen before", corpus[0][0], "nor this", corpus[0][-1]]
    before = sorted(settings_for_bert["cache"].rglob("*"))
    together = classifier.predict_proba(texts)
    assert sorted(settings_for_bert["cache"].rglob("*")) == before
    alone = [classifier.predict_proba([text])[0] for text in texts]
    np.testing.assert_allclose(together, alone, atol=1e-3)


@pytest.mark.slow
def test_scikit_learn(quick, corpus):
    texts, labels = pd.Series(corpus[0], index=range(500, 620)), np.array(corpus[1])
    assert clone(quick).get_params() == quick.get_params()
    assert cross_val_score(quick, corpus[0], corpus[1], cv=2).min() > 0.6
    pipeline = make_pipeline(FunctionTransformer(lambda column: column.str.upper()), quick)
    grid = {"textclassifier__options": [{"max_landmarks": 2}, None]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="neg_log_loss").fit(texts, labels)
    assert search.best_index_ == 1
    assert search.score(texts, labels) > -0.7


@pytest.mark.parametrize("names", [[10, 2, 33], ["10", "2", "é"], [True, False, False]])
def test_labels_keep_their_type_and_column_through_a_reload(quick, corpus, tmp_path, names):
    labels = np.repeat(np.array(names), 40).tolist()
    quick.fit(corpus[0], labels).save(tmp_path / "model")
    loaded = ct.TextClassifier.load(tmp_path / "model")
    assert loaded.classes_.tolist() == sorted(set(names))
    predictions = loaded.predict(corpus[0]).tolist()
    assert {type(label) for label in predictions} == {type(names[0])}
    columns = [sorted(set(names)).index(label) for label in labels]
    assert np.mean(loaded.predict_proba(corpus[0]).argmax(1) == columns) > 0.8


@pytest.mark.slow
def test_pairs(quick, corpus, classifier):
    pairs = pd.DataFrame({"first": "the", "second": corpus[0]})
    assert quick.fit(pairs, corpus[1]).score(pairs.to_numpy().tolist(), corpus[1]) > 0.7
    with pytest.raises(ct.InputError, match="takes a pair of texts"):
        quick.predict(["alone"])
    with pytest.raises(ct.InputError, match="takes one text"):
        classifier.predict([("a", "b")])


def test_mistakes(quick, classifier):
    with pytest.raises(NotFittedError):
        quick.predict(["a"])
    with pytest.raises(ct.InputError, match="single string"):
        classifier.predict("a bare string")
    with pytest.raises(ct.InputError, match="only one class"):
        quick.fit(["a", "b"], ["x", "x"])
    with pytest.raises(ct.InputError, match="No label in the data is one of the model's"):
        classifier.evaluate(["a"], ["other"])


def test_classes_of_one_row_train_without_validation(quick, caplog):
    quick.set_params(head="softmax", options={"steps": 48, "learning_rate": 0.03})
    quick.fit(["apple", "saw"], ["x", "y"])
    assert "cannot be validated" in caplog.text
    assert quick.scores_["validation"] is None
    assert quick.predict(["saw", "apple"]).tolist() == ["y", "x"]


@pytest.mark.slow
def test_test_rows_are_only_scored(quick, classifier, corpus, caplog):
    quick.set_params(head="softmax", options=classifier.options)
    plain = classifier.head_.get_weights()
    quick.fit(*corpus, test_data=([corpus[0][0], "my pear"], ["Fruit", "unheard of"]))
    for first, second in zip(plain, quick.head_.get_weights(), strict=True):
        np.testing.assert_array_equal(first, second)
    test = quick.scores_["test"]
    assert (test["rows"], test["rows_also_in_training"], test["unseen_label_rows"]) == (2, 1, 1)
    assert not test["used_for_selection"]
    assert "also training rows" in caplog.text


def test_from_head_takes_a_users_model(features, corpus, tmp_path):
    inputs = {name: keras.Input(features.spec.shape, name=name) for name in ("mean", "cls")}
    x = keras.layers.Flatten()(keras.layers.Concatenate()([inputs["mean"], inputs["cls"]]))
    head = keras.Model(inputs, keras.layers.Dense(3, "softmax")(x))
    ct.TextClassifier.from_head(head, features).save(tmp_path / "model")
    expected = head({name: features.to_numpy(name) for name in inputs})
    loaded = ct.TextClassifier.load(tmp_path / "model")
    np.testing.assert_allclose(loaded.predict_proba(corpus[0]), expected, atol=2e-3)


@pytest.mark.parametrize(
    ("shape", "last", "message"),
    [
        ((4, 32), lambda: keras.layers.Dense(3), "not probabilities"),
        ((4, 32), lambda: keras.layers.Dense(2, "softmax"), "there are 3 classes"),
        ((2, 32), lambda: keras.layers.Dense(3, "softmax"), r"features are \(4, 32\)"),
        ((4, 32), lambda: keras.layers.Lambda(lambda x: keras.ops.softmax(x[:, :3])), "Lambda"),
    ],
)
def test_from_head_refuses_what_it_could_not_serve(features, shape, last, message):
    head = keras.Sequential([keras.Input(shape), keras.layers.Flatten(), last()])
    with pytest.raises(ct.InputError, match=message):
        ct.TextClassifier.from_head(head, features)


@pytest.mark.parametrize("multi_label", [None, True])
def test_one_hot_labels(corpus, settings_for_bert, multi_label, tmp_path):
    one_hot = np.eye(4, dtype=int)[np.unique(corpus[1], return_inverse=True)[1]]
    classifier = ct.TextClassifier("ngrams", multi_label=multi_label, **settings_for_bert)
    classifier.fit(corpus[0], pd.Series(one_hot.tolist())).save(tmp_path / "model")
    loaded = ct.TextClassifier.load(tmp_path / "model")
    assert (loaded.multi_label, loaded.model_.task == MULTI_LABEL) == (
        multi_label,
        bool(multi_label),
    )
    np.testing.assert_array_equal(loaded.predict(corpus[0]), one_hot)
    assert loaded.score(corpus[0], one_hot) == 1
    if not multi_label:
        assert loaded.predict(["", "unknown words"]).sum(axis=1).tolist() == [1, 1]


@pytest.mark.parametrize("are_numbers", [False, True])
def test_scorers_take_withheld_labels(are_numbers, corpus, settings_for_bert):
    texts = [*corpus[0], "my", "one"]
    labels = np.array([*corpus[1], "NA", "NA"])
    if are_numbers:
        labels = np.unique(labels, return_inverse=True)[1]
    model = ct.TextClassifier("ngrams", min_confidence=0.95, **settings_for_bert).fit(texts, labels)
    assert model.predict(["my"]).tolist() == [model.no_answer_] == [-1 if are_numbers else ""]
    assert 0.5 < get_scorer("f1_macro")(model, texts, labels) < 1

    wrong, weights = np.roll(labels, 20), np.arange(len(texts))
    likeliest = model.classes_[model.predict_proba(texts).argmax(axis=1)]
    expected = np.average(likeliest == wrong, weights=weights)
    assert model.score(texts, wrong, sample_weight=weights) == pytest.approx(expected)


def test_cross_val_predict_with_listed_classes(corpus, settings_for_bert):
    model = ct.TextClassifier("centroids", classes=sorted(set(corpus[1])), **settings_for_bert)
    found = cross_val_predict(model, *corpus, cv=2, method="predict_proba")
    assert np.mean(np.unique(corpus[1])[found.argmax(axis=1)] == corpus[1]) > 0.7


def test_a_loaded_models_clone_has_its_settings(corpus, settings_for_bert, tmp_path):
    settings = {"class_weight": {"NA": 3.0}, "classes": dict.fromkeys(tiny_bert.TOPICS, "a saw")}
    ct.TextClassifier("centroids", **settings, **settings_for_bert).fit(*corpus).save(
        tmp_path / "m"
    )
    assert clone(ct.TextClassifier.load(tmp_path / "m")).get_params().items() >= settings.items()


@pytest.mark.slow
def test_a_head_trained_on_labelled_records_is_exported(cnntrans, data, corpus, bert, tmp_path):
    cnntrans("extract", data, "--backbone", bert, "--out", tmp_path / "records")
    features = ct.records.read_labelled(tmp_path / "records")
    head = ct.heads.Softmax(features.spec)
    head.adapt(features)
    head.compile("adam", "sparse_categorical_crossentropy")
    head.fit(features.dataset(batch_size=32), epochs=2, shuffle=False, verbose=0)
    export = ct.TextClassifier.from_head(head, features).export(tmp_path / "serving")
    expected = head.predict(features.dataset(), verbose=0)
    np.testing.assert_allclose(serve(export, corpus[0])["probabilities"], expected, atol=2e-3)


def test_a_message_names_an_option_as_its_reader_would_type_it(
    cnntrans, write_csv, corpus, tmp_path
):
    data = write_csv("doubtful.csv", text=corpus[0], team=corpus[1], queue=corpus[1][::-1])
    with pytest.raises(ct.InputError, match=r"Columns\(.*label='team'\)") as raised:
        ct.TextClassifier().fit(data)
    assert "--" not in str(raised.value)
    assert "--label team" in cnntrans("train", data, "--out", tmp_path / "m", status=2)["error"]
