"""Frames, data sets, TFDS, folders and pipes, through the estimator and the commands."""

import io
import itertools
import sys

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import cnntrans_tf as ct
from cnntrans_tf.data import load_examples, rows_to_predict
from cnntrans_tf.data.rows_to_predict import RowsToPredict
from cnntrans_tf.model.predictions import with_predictions

import tiny_bert


def test_a_frame_keeps_its_labels_types_and_reports_gaps(caplog):
    frame = pd.DataFrame({"id": [5, 6, 7], "Review": ["a", None, "NA"], "stars": [1, 2, 3]})
    examples = load_examples(frame)
    assert (examples.texts, examples.labels.tolist()) == (["a", "NA"], [1, 3])
    assert "on row 2" in caplog.text
    pairs = load_examples(pd.DataFrame({"x": ["a"], "z": ["b"]}), need_labels=None)
    assert (pairs.pairs, pairs.labels) == (["b"], None)


def test_a_frame_is_read_by_the_models_columns(settings_for_bert, corpus):
    frame = pd.DataFrame({"text": "decoy", "team": corpus[1], "said": corpus[0]})
    classifier = ct.TextClassifier("ngrams", **settings_for_bert)
    classifier.fit(frame, columns=ct.Columns("said", label="team"))
    assert classifier.predict(frame).tolist() == classifier.predict(corpus[0]).tolist()
    assert classifier.score(frame) > 0.9


def test_a_pairs_columns_go_by_name(settings_for_bert, corpus):
    frame = pd.DataFrame({"said": corpus[0], "asked": corpus[0][::-1]})
    swapped = frame[["asked", "said"]]
    classifier = ct.TextClassifier("ngrams", **settings_for_bert)
    classifier.fit(frame, corpus[1], test_data=(swapped, corpus[1]))
    assert classifier.feature_names_in_.tolist() == ["said", "asked"]
    assert classifier.scores_["test"]["accuracy"] == classifier.score(swapped, corpus[1]) > 0.9
    with pytest.raises(ct.InputError, match="lacks the model's column 'asked'"):
        classifier.predict(frame.rename(columns={"asked": "other"}))
    assert not hasattr(classifier.fit(*corpus), "feature_names_in_")


def test_the_label_is_never_a_text(corpus):
    frame = pd.DataFrame({"said": corpus[0], "team": corpus[1]})
    for labels in (frame["team"], corpus[1], pd.factorize(frame["team"])[0]):
        rows = load_examples(frame, labels)
        assert (rows.texts, rows.pairs) == (corpus[0], None)


def test_the_columns_of_a_label_matrix_go_by_name(settings_for_bert, corpus):
    matrix = pd.get_dummies(corpus[1], dtype=int).iloc[:, ::-1].assign(all=1)
    classifier = ct.TextClassifier("ngrams", **settings_for_bert).fit(corpus[0], matrix)
    assert classifier.classes_.tolist() == list(matrix)
    np.testing.assert_array_equal(classifier.predict(corpus[0]), matrix)
    for labels in (matrix, matrix.iloc[:, ::-1], matrix.to_numpy()):
        assert classifier.score(corpus[0], labels) == 1
    with pytest.raises(ct.InputError, match="need the columns"):
        classifier.score(corpus[0], matrix.rename(columns={"all": "some"}))


def test_tf_data(file, tmp_path):
    slices, texts = tf.data.Dataset.from_tensor_slices, ["é a", "b", "c"]
    for dataset in (slices((texts, [2, 0, 2])), slices({"label": [2, 0, 2], "text": texts})):
        for examples in map(load_examples, (dataset, dataset.batch(2))):
            assert (examples.texts, examples.labels.tolist()) == (texts, [2, 0, 2])
    assert load_examples(slices(((texts, texts[::-1]), [1, 0, 1]))).pairs == texts[::-1]
    assert load_examples(slices(texts), need_labels=None).texts == texts
    with pytest.raises(ct.InputError, match="no end"):
        load_examples(slices((texts, texts)).repeat())

    file("yes", "set/good/1.txt"), file("no", "set/bad/1.txt")
    dataset = keras.utils.text_dataset_from_directory(tmp_path / "set", shuffle=False)
    assert load_examples(dataset).labels.tolist() == ["bad", "good"]


def test_a_folder_names_what_it_skips(file, tmp_path, caplog):
    for name in ("set/train/a/1.txt", "set/train/b/deep/2.txt", "set/train/README", "set/test/x"):
        file("words", name)
    file("words", "set/train/unsup/3.txt")
    assert ct.read_examples(tmp_path / "set" / "train").labels.tolist() == ["a", "b"]
    assert "on files README, unsup/3.txt" in caplog.text
    with pytest.raises(ct.InputError, match="holds splits"):
        ct.read_examples(tmp_path / "set")


@pytest.mark.slow
def test_tfds_built_on_disk(cnntrans, bert, tmp_path, monkeypatch):
    import tensorflow_datasets as tfds

    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    names = list(tiny_bert.TOPICS)[::-1]

    def split(rows, seed, labelled=True):
        texts, labels = tiny_bert.rows(rows, seed)
        numbers = np.array([names.index(label) if labelled else -1 for label in labels])
        columns = {"idx": np.arange(rows), "said": texts, "kind": numbers}
        return tf.data.Dataset.from_tensor_slices(columns)

    features = {"said": tfds.features.Text(), "kind": tfds.features.ClassLabel(names=names)}
    tfds.dataset_builders.store_as_tfds_dataset(
        "tiny_topics",
        "1.0.0",
        tfds.features.FeaturesDict({"idx": np.int64, **features}),
        {"train": split(60, 0), "validation": split(15, 1), "test": split(9, 2, False)},
        config="short",
        data_dir=tmp_path / "tfds",
        disable_shuffling=True,
    )
    name, model = "tfds:tiny_topics/short", tmp_path / "model"
    examples = ct.read_examples(name)
    assert (examples.texts, examples.labels.tolist()) == tuple(map(list, tiny_bert.rows(60)))
    result = cnntrans("train", name, "--out", model, "--head", "ngrams", "--backbone", bert)
    assert (result["validation"]["rows"], result["test"]) == (15, None)
    assert "'test' has no labels" in cnntrans.stderr
    assert cnntrans("evaluate", model, name)["rows"] == 15
    assert cnntrans("predict", model, name)["rows"] == 9
    assert cnntrans("inspect", f"{name}:1.0.0:train[:10]")["rows"] == 10
    assert "is -1" in cnntrans("evaluate", model, f"{name}:test", status=2)["error"]
    assert "no split 'dev'" in cnntrans("inspect", f"{name}:dev", status=2)["error"]


class Endless(io.RawIOBase):
    given = 0

    def readable(self):
        return True

    def readinto(self, buffer):
        buffer[:] = (b"a b c d.\n" * (2 + len(buffer) // 9))[self.given % 9 :][: len(buffer)]
        self.given += len(buffer)
        assert self.given < 3_000_000
        return len(buffer)


def test_an_endless_pipe_is_answered_as_it_goes(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(Endless())))
    rows = RowsToPredict("-")
    table = with_predictions(rows, ["size"], lambda part: {"size": [len(part)] * len(part)})
    first = [row for _, row in itertools.islice(table.read(), 60_000)]
    assert first == [{"text": "a b c d.", "size": rows_to_predict.CHUNK_ROWS}] * 60_000


def test_a_headerless_file_to_predict_may_have_its_text_elsewhere(file):
    path = file("".join(f"{n}\tsome words here {'abc'[n]}\n" for n in range(3)), "a.tsv")
    trained = ct.Columns("column 1", label="column 2")
    assert RowsToPredict(path, preferred=trained).columns.text == "column 2"
