"""Fewer layers, int8, converted weights and latency: the ways of doing less work."""

import json

import numpy as np
import pytest
import tensorflow as tf
import tiny_bert

import cnntrans_tf as ct
from cnntrans_tf.backbone import backbone as backbone_module
from cnntrans_tf.backbone import loading
from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.int8 import quantize_columns
from cnntrans_tf.data import as_examples
from cnntrans_tf.serving import latency, module
from cnntrans_tf.training.depth_choice import depth_scores

TEXTS = ["my apple", "old Texas " * 9, ""]


def cosines(a, b):
    return np.sum(a * b, -1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


def test_a_last_layer_that_computes_only_cls(bert):
    expected = np.array([tiny_bert.reference_states(bert, text)[:, 0] for text in TEXTS])
    (batch,) = Backbone(bert, precision="float32").run(as_examples(TEXTS), ["cls"])
    np.testing.assert_allclose(batch.features["cls"], expected[batch.rows], atol=2e-3)


def test_lanes_give_each_thread_its_own_batch(bert, monkeypatch):
    monkeypatch.setenv("TF_NUM_INTRAOP_THREADS", "3")
    monkeypatch.setattr(backbone_module, "_NARROW", 1)
    backbone, texts = Backbone(bert, precision="float32"), tiny_bert.rows(39)[0]
    runner = backbone.runner()
    runner.budget = 30
    assert isinstance(runner._free.get(), backbone_module.Lanes)
    batches = list(runner.run([backbone.tokenize(as_examples(texts))]))
    assert sorted(np.concatenate([batch.rows for batch in batches])) == list(range(39))
    for batch in batches:
        expected = [tiny_bert.reference_states(bert, texts[row]).mean(1) for row in batch.rows]
        np.testing.assert_allclose(batch.features["mean"], expected, atol=2e-3)


def test_fewer_layers_reuse_deeper_rows_and_are_all_that_is_exported(bert, corpus, tmp_path):
    settings = {"backbone": bert, "precision": "float32"}
    deep = ct.extract(corpus[0][:100], **settings).to_numpy()
    shallow = ct.extract(corpus[0], layers=2, **settings)
    assert shallow.report.computed == 20
    np.testing.assert_array_equal(shallow.to_numpy()[:100], deep[:, :2])
    expected = tiny_bert.reference_states(bert, corpus[0][-1])[:2, 0]
    np.testing.assert_allclose(shallow.to_numpy()[-1], expected, atol=2e-3)
    assert ct.extract(corpus[0], **settings).report.computed == 20

    ct.TextClassifier("kernel", layers=2, **settings).fit(*corpus).save(tmp_path / "model")
    model = ct.TextClassifier.load(tmp_path / "model")
    served = tf.saved_model.load(str(model.export(tmp_path / "serving")))
    found = served.signatures["serving_default"](text=tf.constant(TEXTS))["probabilities"]
    np.testing.assert_allclose(found, model.predict_proba(TEXTS), atol=2e-3)
    assert sum(w.shape == (tiny_bert.HIDDEN, tiny_bert.WIDE) for w in served.weights) == 2
    with pytest.raises(ct.InputError, match="layers must be from 1 to 4"):
        Backbone(bert, layers=5)


def test_the_depth_that_the_classes_need(settings_for_bert, corpus):
    random, labels = np.random.default_rng(0), np.arange(300) % 3
    stack = random.normal(size=(300, 4, 8))
    stack[:, 2:] += 4 * np.eye(3, 8)[labels][:, None]
    scores = depth_scores(ct.Features.from_arrays({"cls": stack, "mean": stack}, labels))
    assert max(scores[:2]) < 0.45 < 0.9 < min(scores[2:])

    model = ct.TextClassifier("kernel", layers="auto:99", **settings_for_bert).fit(*corpus)
    assert (model.backbone_.shape[0], len(model.manifest_.training["depths"])) == (1, 4)
    with pytest.raises(ct.InputError, match="auto:1.5"):  # noqa: RUF043
        ct.TextClassifier(layers="few").plan()


def test_int8_columns_cannot_overflow_sixteen_bits():
    kernel = np.random.default_rng(0).normal(size=(64, 9)).astype(np.float32)
    values, scales = quantize_columns(kernel)
    assert np.all(np.abs(values * scales - kernel) <= 0.5001 * scales)
    assert 255 * np.abs(values.astype(int).reshape(32, 2, 9).sum(axis=1)).max() < 2**15


def test_int8_on_a_real_model(minilm):
    texts = ["The parcel never came, and nobody replies.", "Great!", "Is it 5 o'clock in Paris?"]
    exact, rough = (
        ct.extract(texts, backbone=minilm.name, precision=name) for name in ("float32", "int8")
    )
    assert rough.report.computed == 3
    for name in ("cls", "mean"):
        assert 0.99 < cosines(exact.to_numpy(name), rough.to_numpy(name)).min() < 0.99999


def test_a_head_trained_in_int8_is_checked_in_float32(cnntrans, data, bert, tmp_path):
    model = tmp_path / "model"
    result = cnntrans("train", data, "--out", model, "--backbone", bert, "--precision", "int8")
    check = result["precision_checks"]["float32"]
    assert check["agreement"] > 0.9
    assert 0 < check["mean_change"] < 0.1
    loaded = ct.TextClassifier.load(model)
    assert (loaded.backbone_.precision, loaded.manifest_.precision_checks) == (
        "int8",
        {"float32": check},
    )
    refused = cnntrans("export", model, tmp_path / "out", "--precision", "int8", status=2)
    assert "Export in float32" in refused["error"]
    assert cnntrans("export", model, tmp_path / "out", "--check", data)["precision_checks"][
        "float32"
    ]["source"] == str(data)
    assert "trained in int8. In float32 it gives the same label" in cnntrans.stderr


def test_weights_are_converted_once_and_a_damaged_copy_again(bert, tmp_path, monkeypatch):
    monkeypatch.setenv("CNNTRANS_WEIGHTS", str(tmp_path / "weights"))
    checkpoint, convert, calls = Backbone(bert).checkpoint, loading._convert, []
    monkeypatch.setattr(loading, "_convert", lambda it: calls.append(1) or convert(it))
    first, shallow = loading.read_weights(checkpoint), loading.read_weights(checkpoint.cut(1))
    assert (len(calls), "1/qkv/bias" in shallow, "1/qkv/bias" in first) == (1, False, True)
    (path,) = (tmp_path / "weights").rglob("*.npz")
    content = bytearray(path.read_bytes())
    content[content.index(first["0/qkv/kernel"].tobytes()[:16])] ^= 1
    path.write_bytes(content)
    np.testing.assert_equal(loading.read_weights(checkpoint), first)
    assert len(calls) == 2


def test_a_fully_cached_train_loads_no_weights(features, corpus, settings_for_bert, monkeypatch):
    monkeypatch.setattr(backbone_module, "_loaded", None)
    assert ct.TextClassifier(**settings_for_bert).fit(*corpus).scores_["validation"]["rows"] == 120


def test_a_request_is_scored_in_groups_of_like_length():
    lengths, groups = np.array([9, 500, 20, 480, 3] + [300] * 14, np.int32), []

    def score(rows):
        groups.append(sorted(lengths[rows]))
        return tf.cast(rows, tf.float32)[:, None]

    assert module._by_length(tf.constant(lengths), score, 1)[:, 0].numpy().tolist() == list(
        range(19)
    )
    assert groups == [[*[300] * 6, 480, 500], [300] * 8, [3, 9, 20]]


def test_a_stopwatch_runs_the_whole_model(classifier, corpus, monkeypatch):
    ticks = iter(range(1000))
    monkeypatch.setattr(latency, "time", type("Time", (), {"perf_counter": lambda: next(ticks)}))
    stopwatch, seen = latency.Stopwatch(classifier.backbone_, as_examples(corpus[0])), []
    assert stopwatch.of_head(classifier.head_) == 1
    stopwatch.of_features(["cls"], seen.append)
    assert {tuple(batch["cls"].shape) for batch in seen} == {(1, 4, 32)}


def test_a_search_keeps_to_the_latency(cnntrans, data, bert, tmp_path, monkeypatch):
    space = {"head": ["softmax", "cnn-cls"], "steps": 24, "layer": 2, "input_dropout": 0.0}
    (tmp_path / "space.json").write_text(json.dumps(space))
    command = ["search", data, "--out", tmp_path / "model", "--backbone", bert, "--restart"]
    command += ["--space", tmp_path / "space.json", "--max-trials", 4, "--max-latency"]
    assert "The backbone alone takes" in cnntrans(*command, "0.001ms", status=2)["error"]

    # Given times, so that the machine's speed plays no part.
    monkeypatch.setattr(latency.Stopwatch, "of_features", lambda self, names, finish=len: 0.001)

    def fixed(self, head):
        return 0.01 if isinstance(head, ct.heads.Softmax) else 0.5

    monkeypatch.setattr(latency.Stopwatch, "of_head", fixed)
    result = cnntrans(*command, "50ms")
    assert (result["best"]["head"], result["best"]["latency"]) == ("softmax", 0.01)
    slow = [row["failure"] for row in result["leaderboard"] if row["head"] != "softmax"]
    assert set(slow) == {"Too slow: 500.0 ms."}
    assert (
        "No model that was tried answers within 5 ms" in cnntrans(*command, "5", status=2)["error"]
    )
