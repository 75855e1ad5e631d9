import json

import numpy as np
import pytest
import tensorflow as tf

import cnntrans_tf as ct
from cnntrans_tf.records import write_labelled


def test_streamed_rows_that_were_sorted_by_label_come_mixed(settings_for_bert, corpus, monkeypatch):
    monkeypatch.setenv("CNNTRANS_MEMORY_MB", "0")
    labels, texts = zip(*sorted(zip(corpus[1], corpus[0], strict=True)), strict=True)
    batches = ct.extract(texts, labels, **settings_for_bert).dataset(batch_size=24, shuffle=True)
    assert [len(set(y.numpy())) for _, y in batches] == [3] * 5


@pytest.fixture
def extract(bert):
    return lambda *data, **kwargs: ct.extract(
        *data, **{"backbone": bert, "precision": "float32", **kwargs}
    )


def test_labelled_records(features, corpus, tmp_path):
    write_labelled(features, tmp_path / "out")
    write_labelled(features, tmp_path / "out")
    fields = {name: tf.io.FixedLenFeature([], tf.string) for name in ("cls", "label_name")}
    fields["label"] = tf.io.FixedLenFeature([], tf.int64)
    records = tf.data.TFRecordDataset(tf.io.gfile.glob(f"{tmp_path}/out/*.tfrecord"))
    rows = tf.io.parse_example(next(iter(records.batch(1000))), fields)
    classes = json.loads((tmp_path / "out/dataset.json").read_text())["classes"]
    assert [classes[label] for label in rows["label"]] == corpus[1]
    assert [name.decode() for name in rows["label_name"].numpy()] == corpus[1]
    stacks = tf.reshape(tf.io.decode_raw(rows["cls"], tf.float16), [-1, *features.spec.shape])
    np.testing.assert_array_equal(stacks, features.to_numpy())
    with pytest.raises(ct.InputError, match="is not a folder of labelled records"):
        write_labelled(features, tmp_path)


@pytest.mark.parametrize("megabytes", ["2048", "0"], ids=["in memory", "streamed"])
def test_datasets(extract, corpus, monkeypatch, megabytes):
    monkeypatch.setattr("cnntrans_tf.backbone.tokenizer.CHUNK_ROWS", 25)
    monkeypatch.setenv("CNNTRANS_MEMORY_MB", megabytes)
    features = extract(*corpus)
    inputs, labels = next(iter(features.dataset(("cls", "mean"), batch_size=500)))
    assert set(inputs) == {"cls", "mean"}
    np.testing.assert_array_equal(inputs["mean"], features.to_numpy("mean"))
    assert [features.classes[label] for label in labels] == corpus[1]

    label_of = {
        row.tobytes(): y for row, y in zip(features.to_numpy(), labels.numpy(), strict=True)
    }
    shuffled = features.dataset(batch_size=50, shuffle=True)
    passes = [[(x["cls"].numpy(), y.numpy()) for x, y in shuffled] for _ in range(2)]
    for batches in passes:
        assert [len(set(y)) for _, y in batches] == [3, 3, 3]
        seen = [(row.tobytes(), y[i]) for x, y in batches for i, row in enumerate(x)]
        assert sorted(seen) == sorted(label_of.items())
    assert not np.array_equal(passes[0][0][0], passes[1][0][0])


def test_views(features):
    train, held = features.split(0.25, seed=0)
    assert len(held) == 120 - len(train) == pytest.approx(30, abs=3)
    inner = train.take(slice(5, 9))
    np.testing.assert_array_equal(inner.to_numpy(), features.to_numpy()[train.rows[5:9]])
    with pytest.raises(ct.InputError, match="Unknown feature 'tokens_5'"):
        features.dataset("tokens_5")


def test_a_test_set_takes_the_training_classes(extract):
    assert extract(["a", "b"], ["y", "new"], classes=["x", "y"]).labels.tolist() == [1, -1]
