import csv
import io
import sys

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import cnntrans_tf as ct
from cnntrans_tf.cli import main
from cnntrans_tf.data import rows_to_predict
from cnntrans_tf.engines.engine import Engine
from cnntrans_tf.records import shards

import tiny_bert


@pytest.mark.parametrize("header", ["", "text\n"])
def test_predict_streams_standard_input(model, classifier, header, monkeypatch, capsys):
    texts = [*tiny_bert.rows(10)[0], "", "pear, plum"]
    data = (header + "\n".join(texts) + "\n").encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    monkeypatch.setattr(rows_to_predict, "CHUNK_ROWS", 5)
    assert main(["predict", str(model), "-"]) == 0
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert [row["text"] for row in rows] == texts
    expected = np.where(np.array(texts) == "", "", classifier.predict(texts))
    assert [row["prediction"] for row in rows] == expected.tolist()


def test_predict_file_keeps_parquet_types_and_a_bad_row_writes_nothing(classifier, file, tmp_path):
    table = pa.table({"id": pa.array([1, None], pa.int8()), "text": ["a pear", None]})
    parquet.write_table(table, tmp_path / "in.parquet")
    assert classifier.predict_file(tmp_path / "in.parquet", tmp_path / "out.parquet") == 2
    assert parquet.read_table(tmp_path / "out.parquet").select(["id", "text"]) == table
    with pytest.raises(ct.InputError, match="line 3"):
        classifier.predict_file(file("id,text\n1,a\n2,b,c\n"), tmp_path / "out.csv")
    assert not (tmp_path / "out.csv").exists()


def test_evaluate_scores_unseen_rows_apart(cnntrans, model, classifier, corpus, write_csv):
    texts, labels = tiny_bert.rows(9, seed=5)
    labels = [*labels[:-1], "never seen"]
    first, second, third, fourth = corpus[0][:4]
    copies = [first, second.upper(), f"FW: {third}", f"{fourth} [ticket 1007]"]
    data = write_csv("a.csv", text=[*copies, *texts], label=[*corpus[1][:4], *labels])
    result = cnntrans("evaluate", model, data)
    assert (result["rows"], result["rows_also_in_training"], result["unseen"]["rows"]) == (13, 4, 9)
    assert result["unseen"]["accuracy"] == np.mean(classifier.predict(texts) == labels) < 1
    assert "4 of the 13 rows" in cnntrans.stderr
    assert "training never saw ('never seen')" in cnntrans.stderr


def test_prediction_opens_only_the_shards_that_hold_its_rows(model, bert, monkeypatch):
    classifier, texts = ct.TextClassifier.load(model), [f"saw {n}" for n in range(6)]
    expected, read, opened = classifier.predict_proba(texts), shards.read_index, []
    for text in texts[:4]:
        ct.extract([text], backbone=bert)
    classifier.predict(texts[:1])
    monkeypatch.setattr(shards, "read_index", lambda path: opened.append(path) or read(path))
    classifier.predict(texts[4:])
    assert opened == []
    monkeypatch.setattr(Engine, "run", None)
    monkeypatch.setattr(shards, "file_digest", None)
    np.testing.assert_allclose(classifier.predict_proba(texts[2:3]), expected[2:3], atol=1e-3)
    assert len(opened) == 1
