"""Small things that a user meets every day."""

import csv

import keras
import numpy as np
import pytest

import cnntrans_tf as ct
from cnntrans_tf.cli import main
from cnntrans_tf.runtime.progress import progress_bar

import tiny_bert
from helpers import FIXTURES


def test_texts_on_the_command_line(cnntrans, light_model, data):
    result = cnntrans("predict", light_model, "--input", "lemon pear", "--input", "a, drill")
    assert [(row["text"], row["prediction"]) for row in result["predictions"]] == [
        ("lemon pear", "Fruit"),
        ("a, drill", "tools & more"),
    ]
    assert cnntrans("predict", light_model, "--top-k", 2, data)["rows"] == 120
    assert "--input" in cnntrans("predict", light_model, "where is it?", status=2)["error"]
    assert "either DATA" in cnntrans("predict", light_model, status=2)["error"]


def test_evaluate_lists_the_weakest_class_first(light_model, write_csv, capsys):
    texts, labels = tiny_bert.rows(30, seed=3)
    texts = [
        "lemon" if label == "tools & more" else t for t, label in zip(texts, labels, strict=True)
    ]
    main(["evaluate", str(light_model), str(write_csv("a.csv", text=texts, label=labels))])
    printed = capsys.readouterr().out
    assert printed.index("tools & more") < printed.index("Fruit") < printed.index("NA")


@pytest.mark.slow
def test_suspects_keep_their_columns_and_say_how_sure(cnntrans, light_model, write_csv, tmp_path):
    texts = ["lemon pear plum mango apple", "lemon drill", "hammer nail"]
    labels = ["NA", "NA", "tools & more"]
    plain = tiny_bert.rows(30, seed=3)  # They show that the model has learnt these classes.
    ids = {"id": ["x", "y", *"z" * 31], "line": range(7, 40)}
    path = write_csv("a.csv", **ids, text=[*texts, *plain[0]], label=[*labels, *plain[1]])
    cnntrans("evaluate", light_model, path, "--report", tmp_path / "page.html")
    with (tmp_path / "page-suspects.csv").open() as stream:
        found = [
            (r["id"], r["input_line"], r["line"], r["verdict"]) for r in csv.DictReader(stream)
        ]
    assert found == [("x", "7", "2", "likely error"), ("y", "8", "3", "doubtful")]
    page = (tmp_path / "page.html").read_text()
    assert ("TF-IDF" in page, "<mark" in page, 'id="coverage"' in page) == (False, True, True)


@pytest.mark.slow
def test_a_model_in_bfloat16_is_checked_before_it_is_saved(corpus, bert, tmp_path):
    classifier = ct.TextClassifier("kernel", backbone=bert, precision="bfloat16").fit(*corpus)
    classifier.save(tmp_path / "model")
    checks = ct.TextClassifier.load(tmp_path / "model").manifest_.precision_checks
    assert checks["float32"]["agreement"] > 0.9


def test_a_callback_that_cannot_run_is_reported(corpus, settings_for_bert, caplog):
    classifier = ct.TextClassifier("ngrams", **settings_for_bert)
    classifier.fit(*corpus, callbacks=[keras.callbacks.EarlyStopping()])
    assert "no callback" in caplog.text


@pytest.mark.parametrize("several", [False, True])
def test_labelled_records_read_back(corpus, settings_for_bert, tmp_path, several):
    labels = [[label, "x"][: n % 3] for n, label in enumerate(corpus[1])] if several else corpus[1]
    written = ct.extract(corpus[0], labels, **settings_for_bert)
    found = ct.records.read_labelled(ct.records.write_labelled(written, tmp_path / "out"))
    assert found.spec == written.spec
    np.testing.assert_array_equal(found.labels, written.labels)
    np.testing.assert_array_equal(found.keys, written.keys)
    np.testing.assert_array_equal(found.to_numpy("mean"), written.to_numpy("mean"))
    (tmp_path / "out" / "part-00000.tfrecord").unlink()
    with pytest.raises(ct.InputError, match="0 of its 120 rows"):
        ct.records.read_labelled(tmp_path / "out")
    assert ct.records.read_labelled(FIXTURES / "records-v1").targets.tolist() == [0, 1]


def test_a_bar_in_a_log_is_plain_lines(capsys):
    with progress_bar("Outer", 2, "row") as outer, progress_bar("Inner", 2, "row") as inner:
        outer.refresh()
        inner.refresh()
    lines = capsys.readouterr().err.split("\n")
    assert [line[:5] for line in lines] == ["Outer", "Inner", ""]
    assert all(line.isprintable() for line in lines)
