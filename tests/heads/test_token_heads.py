"""The token layers as heads, and the published architectures."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.special import softmax

import cnntrans_tf as ct
from cnntrans_tf.catalogue import find_head
from cnntrans_tf.catalogue.token_heads import PUBLISHED

from helpers import ALLOWED_OPS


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


def test_a_token_head_of_your_own(features, corpus):
    tokens = keras.Input((None, 32), name="tokens")
    pooled = ct.layers.MaskedPooling("mean")(keras.layers.Masking()(tokens))
    head = keras.Model({"tokens": tokens}, keras.layers.Dense(3, "softmax")(pooled))
    head.compile(keras.optimizers.Adam(0.05), "sparse_categorical_crossentropy")
    head.fit(features.dataset("tokens", shuffle=True), epochs=1, shuffle=False, verbose=0)
    expected = head.predict(features.dataset("tokens"), verbose=0)
    classifier = ct.TextClassifier.from_head(head, features)
    np.testing.assert_allclose(classifier.predict_proba(corpus[0]), expected, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", PUBLISHED)
def test_published_architectures_have_gradients_and_can_be_served(name, features):
    entry, rows = find_head(name), features.take(slice(0, None, 20))
    head = ct.training.build_head(entry, rows.spec, entry.recipe("default", {"fine_tune": 0}))
    with tf.GradientTape() as tape:
        scores = head(rows.to_numpy("tokens"), training=True)
        loss = keras.losses.sparse_categorical_crossentropy(rows.labels, scores)
    gradients = tape.gradient(loss, head.trainable_weights)
    assert all(np.isfinite(gradient).all() for gradient in gradients)
    assert np.any(gradients[0])  # They reach the first layer.
    traced = tf.function(head, autograph=False).get_concrete_function(
        tf.TensorSpec([None, None, 32])
    )
    assert {op.type for op in traced.graph.get_operations()} - ALLOWED_OPS == set()
