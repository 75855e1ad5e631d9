import hashlib
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
import tiny_bert

import cnntrans_tf as ct
from cnntrans_tf.backbone import backbone as backbone_module
from cnntrans_tf.records import filling, write_labelled
from cnntrans_tf.records.store import FeatureStore


@pytest.fixture
def extract(bert):
    return lambda *data, **kwargs: ct.extract(
        *data, **{"backbone": bert, "precision": "float32", **kwargs}
    )


def test_only_new_texts_are_computed(extract, corpus, monkeypatch):
    texts, labels = corpus
    first = extract(texts[:50] * 2)
    assert (first.report.computed, first.report.cached) == (50, 50)
    assert first.report.tokens == sum(len(text.split()) + 2 for text in texts[:50])
    assert extract(texts, labels).report.computed == 70
    monkeypatch.setattr(backbone_module, "_loaded", None)
    again = extract(texts[::-1], labels)
    assert (again.report.computed, again.report.tokens) == (0, 0)
    np.testing.assert_array_equal(again.to_numpy()[::-1][:50], first.to_numpy()[:50])


def test_settings_that_change_values_do_not_share_rows(extract, tmp_path):
    assert extract(["a pear"]).report.computed == 1
    other = tiny_bert.write(tmp_path / "other", seed=1)
    for settings in ({"max_length": 8}, {"precision": "bfloat16"}, {"backbone": other}):
        assert extract(["a pear"], **settings).report.computed == 1


def test_auto_takes_more_exact_rows_and_no_less_exact_ones(extract, monkeypatch):
    extract(["exact"])
    extract(["rough"], precision="bfloat16")
    monkeypatch.setattr(backbone_module, "resolve_precision", lambda name, _: "bfloat16")
    assert extract(["exact", "rough"], precision="auto").report.computed == 0
    monkeypatch.setattr(backbone_module, "resolve_precision", lambda name, _: "float32")
    assert extract(["exact", "rough"], precision="auto").report.computed == 1


def test_truncation_is_reported_also_from_the_cache(extract, caplog):
    for _ in range(2):
        caplog.clear()
        assert extract(["a " * 6, "a " * 7, "a " * 30], max_length=8).report.truncated == 2
        assert "2 of 3 texts were truncated to 8 tokens" in caplog.text


def test_an_interrupted_run_resumes(extract, corpus, features, monkeypatch, cache):
    write, calls = FeatureStore.write, []

    def interrupted(store, *args):
        calls.append(write(store, *args))
        if len(calls) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(filling, "WINDOW_ROWS", 25)
    monkeypatch.setattr(FeatureStore, "write", interrupted)
    with pytest.raises(KeyboardInterrupt):
        extract(*corpus)
    resumed = extract(*corpus)
    assert (resumed.report.computed, resumed.report.cached) == (70, 50)
    np.testing.assert_allclose(resumed.to_numpy(), features.to_numpy(), atol=2e-3)
    assert not list(cache.rglob(".tmp*"))


def test_slow_work_is_saved_before_its_window_ends(extract, monkeypatch, cache):
    monkeypatch.setattr(filling, "SHARD_SECONDS", 0)
    extract([f"{row} " + "a " * 70 for row in range(96)])  # One window, in several batches.
    assert len(list(cache.rglob("cls/*.tfrecord"))) > 2


@pytest.mark.parametrize("suffix", ["tfrecord", "index"])
@pytest.mark.parametrize(
    "damage", [lambda b: b[:-40], lambda b: b"", lambda b: b[:300] + bytes([b[300] ^ 1]) + b[301:]]
)
def test_a_damaged_shard_is_named_and_recomputed(extract, corpus, cache, caplog, suffix, damage):
    expected = extract(corpus[0][:20]).to_numpy()
    (path,) = cache.rglob(f"cls/*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    again = extract(corpus[0][:20])
    assert again.report.computed == 20
    assert path.stem in caplog.text
    np.testing.assert_allclose(again.to_numpy(), expected, atol=2e-3)


def test_a_shard_that_goes_while_in_use_is_an_error(extract, cache):
    features = extract(["a pear"])
    shutil.rmtree(cache)
    with pytest.raises(ct.InputError, match="removed while in use"):
        features.to_numpy()


def test_two_runs_share_a_cache(extract, corpus, features):
    extract(["loads the backbone"])
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(extract, [corpus[0][:80], corpus[0][40:]])
    np.testing.assert_allclose(first.to_numpy(), features.to_numpy()[:80], atol=2e-3)
    np.testing.assert_allclose(second.to_numpy(), features.to_numpy()[40:], atol=2e-3)
    assert extract(corpus[0]).report.computed == 0


def test_plain_tf_data_reads_the_cache(extract, corpus, cache):
    expected = extract(corpus[0]).to_numpy("mean")
    fields = {
        "key": tf.io.FixedLenFeature([], tf.string),
        "value": tf.io.FixedLenFeature([], tf.string),
        "shape": tf.io.FixedLenFeature([2], tf.int64),
    }
    found = {}
    for record in tf.data.TFRecordDataset(tf.io.gfile.glob(f"{cache}/v1/*/*/mean/*.tfrecord")):
        row = tf.io.parse_single_example(record, fields)
        value = tf.reshape(tf.io.decode_raw(row["value"], tf.float16), row["shape"])
        found[row["key"].numpy().decode()] = value
    keys = [hashlib.sha256(text.encode()).hexdigest()[:32] for text in corpus[0]]
    np.testing.assert_array_equal([found[key] for key in keys], expected)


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
    monkeypatch.setattr(filling, "WINDOW_ROWS", 25)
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
    assert (len(train), len(held)) == (90, 30)
    inner = train.take(slice(5, 9))
    np.testing.assert_array_equal(inner.to_numpy(), features.to_numpy()[train.rows[5:9]])
    with pytest.raises(ct.InputError, match="Unknown feature 'tokens_5'"):
        features.dataset("tokens_5")


def test_a_test_set_takes_the_training_classes(extract):
    assert extract(["a", "b"], ["y", "new"], classes=["x", "y"]).labels.tolist() == [1, -1]
