import numpy as np
import pytest
import tensorflow as tf

import cnntrans_tf as ct

import tiny_bert

TEXTS = ["my apple", "", "one big old saw and a drill and a new hammer", "saw " * 200]


@pytest.mark.slow
def test_token_states_are_stored_without_padding(bert, cache, caplog):
    caplog.set_level("INFO", "cnntrans_tf")
    features = ct.extract(TEXTS, backbone=bert, precision="float32", features="tokens")
    announced = float(caplog.text.split("tokens_4 ")[1].split("kB")[0]) * 1000
    stored = sum(path.stat().st_size for path in cache.glob("*/*/*/tokens_4/*"))
    assert stored == pytest.approx(announced, rel=0.1)
    (shard,) = cache.glob("*/*/*/tokens_4/*.tfrecord")
    rows = [tf.train.Example.FromString(r.numpy()) for r in tf.data.TFRecordDataset(str(shard))]
    states = [tiny_bert.reference_states(bert, text) for text in TEXTS]
    shapes = [tuple(row.features.feature["shape"].int64_list.value) for row in rows]
    assert sorted(shapes) == sorted(state[-1].shape for state in states)
    for name, layer in [("tokens", 3), ("tokens_2", 1)]:
        for padded, state in zip(features.to_numpy(name), states, strict=True):
            np.testing.assert_allclose(padded[: state.shape[1]], state[layer], atol=3e-3)
            assert not padded[state.shape[1] :].any()
    assert len(list(cache.glob("*/*/*/cls/*.tfrecord"))) == 1
    np.testing.assert_array_equal(features.to_numpy("cls_2"), features.to_numpy("cls")[:, :2])


@pytest.mark.slow
def test_other_poolings(bert):
    features = ct.extract([("my apple", "old big saw")], backbone=bert, precision="float32")
    states = tiny_bert.reference_states(bert, "my apple", "old big saw")
    expected = {
        "max": states.max(1),
        "first": states[:, :4].mean(1),
        "second": states[:, 4:].mean(1),
    }
    features.require(list(expected))
    for name, values in expected.items():
        np.testing.assert_allclose(features.to_numpy(name)[0], values, atol=3e-3)


def test_features_that_do_not_fit_the_disk_are_refused(bert, cache, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: type("Usage", (), {"free": 4000}))
    with pytest.raises(ct.InputError, match=r"tokens_4 \S+kB\), but .* has 4.00kB free"):
        ct.extract(TEXTS, backbone=bert, features="tokens")
    assert not list(cache.rglob("*.tfrecord"))


@pytest.mark.parametrize("memory", ["2048", "0"])
def test_shuffled_tokens_are_batched_by_length(bert, monkeypatch, memory):
    monkeypatch.setenv("CNNTRANS_MEMORY_MB", memory)
    texts = [f"{'a ' * (row % 50)}{row // 50}" for row in range(203)]
    features = ct.extract(texts, range(203), backbone=bert, features="tokens")
    dataset, every = features.dataset("tokens", 8, shuffle=True), features.to_numpy("tokens")
    passes = [[(x["tokens"].numpy(), y.numpy()) for x, y in dataset] for _ in range(2)]
    for batches in passes:
        assert sorted(row for _, rows in batches for row in rows) == list(range(203))
        for values, rows in batches:
            np.testing.assert_array_equal(values, every[rows, : values.shape[1]])
        padded = sum(values.shape[0] * values.shape[1] for values, _ in batches)
        assert padded < 1.25 * features.lengths().sum()
    first, second = ({frozenset(rows) for _, rows in batches} for batches in passes)
    assert len(first & second) < len(first) / 2
