import numpy as np
import pandas as pd
import pytest

import cnntrans_tf as ct

import tiny_bert
from helpers import Server, serve

EXTRA = ["Order value", "plan", "urgent"]


def tickets(count, seed):
    """A ticket goes to its topic's queue, unless it is of high value or on the gold plan."""
    random = np.random.default_rng(seed)
    texts, topics = tiny_bert.rows(count, seed)
    frame = pd.DataFrame({"text": texts, "Order value": random.uniform(0, 100, count).round(1)})
    frame["plan"] = random.choice(["free", "plus", "gold"], count, p=[0.4, 0.4, 0.2])
    frame["urgent"] = random.choice(["yes", "no"], count)
    is_special = (frame["Order value"] > 80) | (frame["plan"] == "gold")
    return frame, np.where(is_special, "special", topics)


X, Y = tickets(300, 0)
X.loc[0, "plan"] = "made-for-one-customer"
X.loc[1, "Order value"] = np.nan
NEW_X, NEW_Y = tickets(150, 9)
AWKWARD = pd.DataFrame(
    {
        "text": [X.text[5], X.text[5], "", X.text[5], X.text[5]],
        "Order value": [10.5, 95.5, 95.5, np.nan, 10.5],
        "plan": ["free", "free", "free", "free", "never seen"],
        "urgent": ["no", "no", "yes", "", "no"],
    }
)


@pytest.fixture(scope="module")
def router(settings_for_bert):
    return ct.TextClassifier(extra=EXTRA, **settings_for_bert).fit(X, Y)


def test_columns_change_the_answer(router):
    assert router.score(NEW_X, NEW_Y) > 0.9
    usual = tiny_bert.rows(300)[1][5]
    assert list(router.predict(AWKWARD)) == [usual, "special", "special", usual, usual]
    np.testing.assert_allclose(
        router.predict_proba(AWKWARD[AWKWARD.columns[::-1]]), router.predict_proba(AWKWARD)
    )
    with pytest.raises(ct.InputError, match="'plan'"):
        router.predict(AWKWARD.drop(columns="plan"))
    with pytest.raises(ct.InputError, match="'plan'"):
        router.predict(["a text alone"])


def test_each_column_is_credited_with_what_it_adds(router):
    gains = router.manifest_.training.columns
    assert min(gains["Order value"], gains["plan"]) > 0.1 > 0.02 > abs(gains["urgent"])
    (found,) = router.explain(AWKWARD[1:2])
    assert max(found.columns, key=lambda each: each["weight"])["column"] == "Order value"


def test_the_exports_and_the_server_take_columns_by_name(router, tmp_path):
    expected = router.predict_proba(AWKWARD)
    folder = router.export(tmp_path / "onnx", format="onnx")
    np.testing.assert_allclose(ct.Predictor(folder).predict_proba(AWKWARD), expected, atol=1e-4)
    rows = AWKWARD.replace({np.nan: None}).to_dict("records")
    with Server(folder.parent) as server:
        answers = server.ask(server.predict, {"instances": rows})[1]["predictions"]
        status, body = server.ask(server.predict, {"instances": [rows[0] | {"Order value": "x"}]})
    np.testing.assert_allclose([row["probabilities"] for row in answers], expected, atol=1e-4)
    assert status == 400
    assert "Order value" in body["error"]
    columns = (AWKWARD[name] for name in ["Order value", "plan", "text", "urgent"])
    outputs = serve(router.export(tmp_path / "tf"), *columns)
    np.testing.assert_allclose(outputs["probabilities"], expected, atol=1e-4)


def test_a_rare_category_is_not_stored(router, tmp_path):
    router.save(tmp_path / "model")
    stored = b"".join(file.read_bytes() for file in (tmp_path / "model").iterdir())
    assert b"gold" in stored
    assert b"made-for-one" not in stored


def test_columns_serve_the_other_tasks(settings_for_bert):
    price = X["Order value"].fillna(50) + 0.25
    regressor = ct.TextRegressor(extra=EXTRA, **settings_for_bert).fit(X, price)
    assert regressor.score(NEW_X, NEW_X["Order value"]) > 0.95
    tags = [[*{label, flag}] for label, flag in zip(Y, X.urgent, strict=True)]
    tagger = ct.TextClassifier(extra=EXTRA, **settings_for_bert).fit(X, tags)
    assert ["yes" in labels for labels in tagger.predict(NEW_X)] == list(NEW_X.urgent == "yes")


def test_the_commands_take_columns_and_warn_of_bad_ones(cnntrans, bert, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    codes = np.unique(Y, return_inverse=True)[1]
    X.assign(label=Y, number=range(300), desk=codes).to_csv("a.csv", index=False)
    assert cnntrans("inspect", "a.csv")["likely_extra"] == [*EXTRA, "desk"]
    command = ["train", "a.csv", "--backbone", bert, "--out", "model", "--report", "a.html"]
    cnntrans(*command, "--extra", "plan,number,desk")
    assert "'number' looks like an id" in cnntrans.stderr
    assert "'desk' gives the label away" in cnntrans.stderr
    assert "'plan' gives" not in cnntrans.stderr
    assert "desk" in (tmp_path / "a.html").read_text()
    assert cnntrans("evaluate", "model", "a.csv")["accuracy"] > 0.99
    assert len(cnntrans("predict", "model", "a.csv")["predictions"]) == 300
    assert "auto" in cnntrans(*command, "--extra", "plan", "--head", "kernel", status=2)["error"]


def test_nothing_is_extracted_again(router, settings_for_bert):
    again = ct.TextClassifier(extra="plan", **settings_for_bert).fit(X[["text", "plan"]], Y)
    assert again.extraction_["train"].computed == 0
