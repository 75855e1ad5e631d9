"""Token states, the layers on them, and the published architectures."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tiny_bert
from scipy.special import softmax
from test_serving import ALLOWED_OPS, nodes

import cnntrans_tf as ct
from cnntrans_tf.catalogue import find_head
from cnntrans_tf.configurations import PUBLISHED

TEXTS = ["my apple", "", "one big old saw and a drill and a new hammer", "saw " * 200]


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


def test_pooling_by_hand():
    values = np.array([[[1.0, -4], [3, -2], [99, 99]]])
    mask = tf.constant([[True, True, False]])
    for pooling, expected in {"cls": [1, -4], "mean": [2, -3], "max": [3, -2]}.items():
        assert ct.layers.MaskedPooling(pooling)(values, mask=mask).numpy().tolist() == [expected]


def test_the_whole_family_against_numpy():
    random = np.random.default_rng(0)
    sizes = {"encoder_layers": 1, "num_heads": 2, "conv_layers": 3, "filters": 5, "units": 4}
    head = ct.heads.TokenHead(ct.FeatureSpec(1, 6, 3), **sizes, skip=True, dense_layers=2)
    head.set_weights([random.normal(size=weight.shape) / 2 for weight in head.weights])
    block, convolutions, _, hidden, logits = head.layers[2:7]

    def dense(x, layer):
        kernel, bias = layer.get_weights()
        return x @ kernel + bias

    def norm(x, layer):
        gamma, beta = layer.get_weights()
        return (x - x.mean(1, keepdims=True)) / np.sqrt(
            x.var(1, keepdims=True) + 1e-6
        ) * gamma + beta

    def expected(x):
        wq, bq, wk, bk, wv, bv, wo, bo = block.attention.get_weights()
        attended = bo
        for h in range(2):
            q, k, v = x @ wq[:, h] + bq[h], x @ wk[:, h] + bk[h], x @ wv[:, h] + bv[h]
            attended = attended + softmax(q @ k.T / 3**0.5, axis=1) @ v @ wo[h]
        x = norm(x + attended, block.attention_norm)
        x = norm(x + dense(dense(x, block.expand).clip(0), block.contract), block.output_norm)
        maps = []
        for kernel, bias in (layer.get_weights() for layer in convolutions.convolutions):
            wide = np.pad(x, [(1, 1), (0, 0)])
            x = (sum(wide[t : t + len(x)] @ kernel[t] for t in range(3)) + bias).clip(0)
            maps.append(x)
        return softmax(dense(dense((x + maps[0]).max(0), hidden).clip(0), logits))

    rows = [random.normal(size=(length, 6)) for length in (1, 7, 4)]
    batch = np.stack([np.pad(row, [(0, 9 - len(row)), (0, 0)]) for row in rows])
    np.testing.assert_allclose(head(batch), [expected(row) for row in rows], atol=1e-5)


def test_a_published_architecture_is_the_papers():
    entry = find_head("nas-mrpc")
    recipe = entry.recipe("paper", {"fine_tune": 0})
    head = ct.training.build_head(entry, ct.FeatureSpec(12, 768, 2), recipe)
    blocks = 4 * (6 * 768 * 769 + 4 * 768)
    convolutions = (7 * 768 + 1) * 107 + 3 * (7 * 107 + 1) * 107
    assert head.count_params() == blocks + convolutions + 108 * 74 + 2 * 75 * 74 + 75 * 2
    paper = entry.recipe("paper")
    assert (paper.fine_tune, paper.plan(3200)) == ("all", (500, 32))
    assert paper.learning_rate == paper.backbone_learning_rate == 2e-5
    assert len(PUBLISHED) == 12


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_architectures_train_and_export(name, corpus, settings_for_bert, tmp_path):
    # Frozen, since `test_fine_tuning` covers the layers below and tracing them is slow.
    classifier = ct.TextClassifier(name, fine_tune=0, **settings_for_bert)
    classifier.set_params(options={"steps": 24, "validation_fraction": 0}).fit(*corpus)
    assert classifier.history_["loss"][-1] < classifier.history_["loss"][0]
    folder = classifier.export(tmp_path)
    assert {node.op for node in nodes(folder)} - ALLOWED_OPS == set()
    served = tf.saved_model.load(str(folder))
    outputs = served.signatures["serving_default"](text=tf.constant(TEXTS))
    alone = np.concatenate([classifier.predict_proba([text]) for text in TEXTS])
    np.testing.assert_allclose(outputs["probabilities"], alone, atol=1e-3)


def test_a_token_head_of_your_own(features, corpus):
    tokens = keras.Input((None, 32), name="tokens")
    pooled = ct.layers.MaskedPooling("mean")(keras.layers.Masking()(tokens))
    head = keras.Model({"tokens": tokens}, keras.layers.Dense(3, "softmax")(pooled))
    head.compile(keras.optimizers.Adam(0.05), "sparse_categorical_crossentropy")
    head.fit(features.dataset("tokens", shuffle=True), epochs=1, shuffle=False, verbose=0)
    expected = head.predict(features.dataset("tokens"), verbose=0)
    classifier = ct.TextClassifier.from_head(head, features)
    np.testing.assert_allclose(classifier.predict_proba(corpus[0]), expected, atol=1e-5)


def test_a_configuration_file(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('head = "nas-qqp"\nfilters = 7\nepochs = 2\n')
    recipe = find_head(str(path)).recipe("default", {"fine_tune": 1})
    assert (recipe.epochs, recipe.fine_tune, recipe.head_options["filters"]) == (2, 1, 7)
    assert recipe.head_options["kernel_size"] == 7
    path.write_text("filters = 7")
    with pytest.raises(ct.InputError, match="the field 'head'"):
        find_head(path)
