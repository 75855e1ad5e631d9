import dataclasses
import json
import pickle
import re
from pathlib import Path

import keras
import numpy as np
import pytest
import scipy.stats
import sklearn.base
import sklearn.metrics
from hypothesis import given, strategies as st

import cnntrans_tf as ct
from cnntrans_tf.data import Examples, read_examples
from cnntrans_tf.data.numbers import as_number

import tiny_bert
from helpers import Server, backbone_of, run_onnx, serve


def priced(count, seed):
    """Each topic has its price, far from 0 and from a spread of 1, with noise of 10."""
    texts, topics = tiny_bert.rows(count, seed)
    means = 1000 + 100 * np.unique(topics, return_inverse=True)[1]
    return texts, (means + np.random.default_rng(seed).normal(0, 10, len(texts))).round(2)


TEXTS, PRICES = priced(150, 0)
NEW_TEXTS, NEW_PRICES = priced(300, 9)


@pytest.fixture(scope="module")
def regressor(settings_for_bert):
    return ct.TextRegressor(**settings_for_bert).fit(TEXTS, PRICES)


@pytest.fixture
def prices(write_csv):
    return write_csv("prices.csv", text=TEXTS, label=PRICES)


def test_scores_are_scipys_and_scikit_learns(regressor):
    predicted = regressor.predict(NEW_TEXTS)
    scores = regressor.evaluate(NEW_TEXTS, NEW_PRICES)
    expected = {
        "pearson": scipy.stats.pearsonr(NEW_PRICES, predicted)[0],
        "spearman": scipy.stats.spearmanr(NEW_PRICES, predicted)[0],
        "mae": sklearn.metrics.mean_absolute_error(NEW_PRICES, predicted),
        "rmse": sklearn.metrics.mean_squared_error(NEW_PRICES, predicted) ** 0.5,
    }
    for name, value in expected.items():
        assert scores[name] == pytest.approx(value, rel=1e-3)
        low, high = scores[f"{name}_interval"]
        assert low < value < high
    r2 = sklearn.metrics.r2_score(NEW_PRICES, predicted)
    assert regressor.score(NEW_TEXTS, NEW_PRICES) == pytest.approx(r2, abs=1e-4)
    assert r2 > 0.9


def test_the_interval_holds_nine_new_rows_in_ten(regressor):
    low, high = regressor.predict_interval(NEW_TEXTS).T
    inside = np.mean((low <= NEW_PRICES) & (high >= NEW_PRICES))
    assert 0.83 < inside < 0.97
    assert regressor.evaluate(NEW_TEXTS, NEW_PRICES)["interval_coverage"] == pytest.approx(inside)


def test_a_regressor_is_kept_whole(regressor, tmp_path):
    regressor.save(tmp_path / "model")
    expected = regressor.predict_interval(NEW_TEXTS[:9])
    for copy in (ct.TextRegressor.load(tmp_path / "model"), pickle.loads(pickle.dumps(regressor))):
        np.testing.assert_allclose(copy.predict_interval(NEW_TEXTS[:9]), expected, atol=0.1)
    assert sklearn.base.is_regressor(sklearn.base.clone(regressor))
    with pytest.raises(ct.InputError, match=r"Use ct\.TextRegressor"):
        ct.TextClassifier.load(tmp_path / "model")
    with pytest.raises(ct.InputError, match=r"Use ct\.TextRegressor"):
        ct.TextClassifier().fit(TEXTS, PRICES)


def test_both_exports_and_the_server_agree_with_predict(regressor, tmp_path):
    texts = NEW_TEXTS[::50]
    low, high = regressor.predict_interval(texts).T
    expected = {"prediction": regressor.predict(texts), "lower": low, "upper": high}
    folder = regressor.export(tmp_path / "onnx", format="onnx")
    with Server(folder.parent) as server:
        served = server.ask(server.predict, {"inputs": texts})[1]["outputs"]
    onnx = run_onnx(folder, texts)
    onnx["prediction"] = onnx["logits"]
    for outputs in (served, onnx, serve(regressor.export(tmp_path / "tf"), texts)):
        for name, value in expected.items():
            np.testing.assert_allclose(np.ravel(outputs[name]), value, rtol=1e-4)


def test_the_commands_take_scores(cnntrans, prices, write_csv, bert, tmp_path):
    model, worse = tmp_path / "model", tmp_path / "worse"
    test = write_csv("test.csv", text=NEW_TEXTS, label=NEW_PRICES)
    page = tmp_path / "page.html"
    cnntrans("train", prices, "--test", test, "--backbone", bert, "--out", model, "--report", page)
    assert "regress" in cnntrans.stderr
    assert "Spearman" in page.read_text()
    (row,) = cnntrans("predict", model, "--input", NEW_TEXTS[0])["predictions"]
    assert row["lower"] < row["prediction"] < row["upper"]
    assert row["prediction"] == pytest.approx(NEW_PRICES[0], abs=50)
    assert cnntrans("inspect", prices)["rows"] == 150
    assert not cnntrans("drift", model, test)["drifted"]
    suggest = ["suggest", model, test, "--out", tmp_path / "next.csv"]
    assert "none to suggest" in cnntrans(*suggest, status=2)["error"]
    shuffled = write_csv("b.csv", text=TEXTS, label=np.random.default_rng(0).permutation(PRICES))
    cnntrans("train", shuffled, "--backbone", bert, "--head", "kernel", "--out", worse)
    assert cnntrans("diff", model, worse, test, "--report", tmp_path / "d.html", status=1)["worse"]
    assert not cnntrans("diff", worse, model, test)["worse"]


@pytest.mark.parametrize(
    "option",
    [
        ("--class-weight", "balanced"),
        ("--min-confidence", 0.5),
        ("--metric", "macro-f1"),
        ("--head", "centroids"),
        ("--unknown-label", "other"),
    ],
)
def test_what_needs_classes_is_refused(cnntrans, prices, bert, tmp_path, option):
    command = ["train", prices, "--backbone", bert, "--out", tmp_path / "model", *option]
    assert re.search("regressor|need classes", cnntrans(*command, status=2)["error"])


def test_a_word_weighs_what_the_number_loses_without_it(regressor):
    words = TEXTS[-1].split()
    (found,) = regressor.explain([" ".join(words[:2])])
    whole, without = regressor.predict([" ".join(words[:2]), words[0]])
    assert found.words[1]["weight"] == pytest.approx(whole - without, rel=0.3)


@pytest.mark.parametrize(
    "settings",
    [
        {"head": "softmax", "options": {"steps": 150, "learning_rate": 0.03}},
        {"fine_tune": 1, "options": {"steps": 8}},
        {"head": "ngrams"},
    ],
)
def test_other_heads_learn_scores(settings_for_bert, settings):
    fitted = ct.TextRegressor(**settings, **settings_for_bert).fit(TEXTS, PRICES)
    assert fitted.score(NEW_TEXTS, NEW_PRICES) > 0.5


def test_pairs_and_a_student(regressor, settings_for_bert):
    pairs = [("the", text) for text in TEXTS]
    assert (
        ct.TextRegressor(**settings_for_bert).fit(pairs, PRICES).scores_["validation"]["r2"] > 0.8
    )
    student = regressor.distill(tiny_bert.rows(300, seed=4)[0])
    assert student.score(NEW_TEXTS, NEW_PRICES) > 0.8
    assert student.predict_interval(NEW_TEXTS).shape == (300, 2)


def test_a_papers_head_learns_scores_under_fit(settings_for_bert):
    features = ct.extract(TEXTS, PRICES, **settings_for_bert)
    keras.utils.set_random_seed(0)
    head = ct.heads.CNNCLS(features.spec)
    head.adapt(features)
    head.compile("adam", "mse")
    batches = features.dataset(batch_size=16, shuffle=True)
    losses = head.fit(batches, epochs=20, shuffle=False, verbose=0).history["loss"]
    assert losses[-1] < losses[0] < 10 * PRICES.var()
    assert ct.TextRegressor.from_head(head, features).score(TEXTS, PRICES) > 0.5


def test_search_and_compare_rank_regressors(cnntrans, prices, bert, tmp_path):
    space = tmp_path / "space.json"
    space.write_text(json.dumps({"head": ["kernel", "ngrams"]}))
    common = [prices, "--backbone", bert, "--out"]
    searched = cnntrans("search", *common, tmp_path / "s", "--space", space)
    assert ct.TextRegressor.load(tmp_path / "s").score(NEW_TEXTS, NEW_PRICES) > 0.8
    compared = cnntrans("compare", *common, tmp_path / "c", "--heads", "kernel,ngrams")
    for result in (searched, compared):
        assert "ccuracy" not in Path(result["report"]).read_text()


@pytest.mark.parametrize(
    "write",
    [
        lambda x: f"{x:,.2f}",
        lambda x: f"{x:.2f}".replace(".", ","),
        lambda x: f"{x:_.2f} €".replace(".", ",").replace("_", "."),
        lambda x: f"{x:_.2f}".replace("_", "\u202f"),
        lambda x: f"{100 * x:.0f}%",
    ],
)
def test_numbers_read_as_people_mean_them(write_csv, write):
    rows = read_examples(write_csv("a.csv", text=TEXTS, label=map(write, PRICES)))
    np.testing.assert_allclose(rows.labels, PRICES)


@given(st.integers(-(10**12), 10**12))
def test_either_convention_reads_back(cents):
    english = f"{cents / 100:,.2f}"
    assert as_number(english) == as_number(english.translate({44: 46, 46: 44}), ",") == cents / 100


def test_an_odd_number_is_refused_by_line(write_csv):
    with pytest.raises(ct.InputError, match=r"line 5: the label 'about 7'"):
        read_examples(write_csv("a.csv", text=TEXTS, label=[*PRICES[:3], "about 7", *PRICES[4:]]))
    with pytest.raises(ct.InputError, match=r"line 2: .* decimals or thousands"):
        read_examples(write_csv("b.csv", text=TEXTS, label=[f"1,{n:03}" for n in range(150)]))


@pytest.mark.parametrize("separators", [1, 2])
def test_a_pair_comes_apart_into_its_single_texts(bert, separators):
    tokenizer = backbone_of(bert).tokenizer
    rules = tokenizer.vocabulary.rules
    template = rules.template._replace(separators=separators)
    rules = dataclasses.replace(rules, template=template)
    tokenizer = dataclasses.replace(
        tokenizer, vocabulary=dataclasses.replace(tokenizer.vocabulary, rules=rules)
    )
    firsts, seconds = [TEXTS[0], "", TEXTS[1]], [TEXTS[70], TEXTS[2], ""]
    (pairs,) = tokenizer.chunks(Examples(firsts, seconds))
    (singles,) = tokenizer.chunks(Examples(firsts + seconds))
    np.testing.assert_equal(list(pairs.apart(template)), list(singles))


def test_texts_are_run_apart_alike_everywhere(settings_for_bert, tmp_path):
    pairs = list(zip(TEXTS, TEXTS[::-1], strict=True))
    alone = ct.extract(pairs, features=["second_alone"], **settings_for_bert).read("second_alone")
    single = ct.extract(TEXTS[::-1], **settings_for_bert).read("mean")
    np.testing.assert_allclose(alone, single, atol=0.005)
    regressor = ct.TextRegressor("kernel", options={"apart": True}, **settings_for_bert)
    regressor.fit(pairs, PRICES)
    new = [(NEW_TEXTS[0], NEW_TEXTS[200]), ("", NEW_TEXTS[1]), (NEW_TEXTS[299], "the")]
    expected = regressor.predict(new)
    onnx = run_onnx(regressor.export(tmp_path / "onnx", format="onnx"), new)
    saved = serve(regressor.export(tmp_path / "tf"), *zip(*new, strict=True))
    np.testing.assert_allclose(onnx["logits"].ravel(), expected, atol=0.3)
    np.testing.assert_allclose(saved["prediction"], expected, atol=0.3)
