import csv

import pytest

import cnntrans_tf as ct

import tiny_bert

TEXTS, LABELS = tiny_bert.rows(400)
NEW, NEW_LABELS = tiny_bert.rows(400, seed=5)
STRANGE = [f"<b> {'? ! ' * (1 + n % 5)}{'. ' * (n // 5)}" for n in range(30)]


@pytest.fixture(scope="module")
def live(settings_for_bert):
    return ct.TextClassifier("kernel", **settings_for_bert).fit(TEXTS, LABELS)


def test_more_of_the_same_is_no_drift(live):
    result = live.drift([*NEW, "", *[NEW[0]] * 500])
    assert not result.drifted
    assert result.rows == len(set(NEW))
    assert result.out_of_scope == pytest.approx(0.05, abs=0.04)


def test_another_mix_of_classes_is_named(live):
    texts = [text for text, label in zip(NEW, NEW_LABELS, strict=True) if label != "NA"]
    result = live.drift(texts)
    assert (result.drifted, result.scope.drifted) == (True, False)
    name, change = next(iter(result.classes.items()))
    assert (name, change.training, change.now) == (
        "NA",
        pytest.approx(1 / 3, abs=0.05),
        pytest.approx(0, abs=0.03),
    )


def test_new_texts_are_grouped_for_labelling(live, cnntrans, write_csv, tmp_path, monkeypatch):
    monkeypatch.setattr("cnntrans_tf.data.rows_to_predict.CHUNK_ROWS", 100)
    live.save(tmp_path / "model")
    path = write_csv("week.csv", id=range(len(NEW) + 30), text=NEW + STRANGE)
    files = "--out", tmp_path / "new.csv", "--report", tmp_path / "drift.html"
    result = cnntrans("drift", tmp_path / "model", path, *files, status=1)
    assert result["drifted"]
    assert result["out_of_scope"] > 30 / (len(NEW) + 30)
    assert set(result["groups"][0]["examples"]) <= set(STRANGE)
    with (tmp_path / "new.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    assert list(rows[0]) == ["id", "text", "new_group", "prediction", "confidence", "label"]
    assert (rows[0]["text"], rows[0]["label"]) == (STRANGE[int(rows[0]["id"]) - len(NEW)], "")
    page = (tmp_path / "drift.html").read_text()
    assert "&lt;b&gt;" in page
    assert "<b>" not in page
    assert not cnntrans("drift", tmp_path / "model", write_csv("b.csv", text=NEW))["drifted"]
    assert (
        "no text"
        in cnntrans("drift", tmp_path / "model", write_csv("c.csv", text=[" "]), status=2)["error"]
    )
