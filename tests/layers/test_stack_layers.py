"""The layers against NumPy, written from the paper's equations with plain loops."""

import math

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.special import softmax

import cnntrans_tf as ct
from cnntrans_tf.layers import CNNCLS, FirstEncoderLayer, SecondEncoderLayer, Standardization

SHAPES = [(12, 768), (6, 384), (5, 33), (1, 4)]


def pool(maps, size):
    length = maps.shape[-1]
    windows = [(i * length // size, math.ceil((i + 1) * length / size)) for i in range(size)]
    return np.stack([maps[..., start:stop].max(-1) for start, stop in windows], -1)


def cnn_cls(x, layer, size):
    kernel, bias = layer.get_weights()
    groups, taps = kernel.shape[:2]
    outputs = []
    for group, signal in enumerate(np.split(x, groups)):
        windows = [signal[:, i : i + taps] for i in range(0, x.shape[1] - taps + 1, 2)]
        maps = [np.einsum("ct,tco->o", window, kernel[group]) + bias[group] for window in windows]
        outputs.append(pool(np.tanh(np.transpose(maps)), size))
    return np.concatenate(outputs)


def multi_head(q, k, v, attention):
    heads = []
    projections = [np.split(w, attention.num_heads, axis=1) for w in attention.get_weights()]
    for wq, wk, wv in zip(*projections, strict=True):
        heads.append(softmax((q @ wq) @ (k @ wk).T / math.sqrt(wq.shape[1]), axis=-1) @ (v @ wv))
    return np.hstack(heads)


def norm(x, layer):
    gamma, beta = layer.get_weights()
    return gamma * (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6) + beta


def feed_forward(x, layer):
    w1, b1, w2, b2 = *layer.expand.get_weights(), *layer.contract.get_weights()
    x = norm(x, layer.attention_norm)
    return norm(x + np.maximum(x @ w1 + b1, 0) @ w2 + b2, layer.output_norm)


def run(layer, shape):
    """Random inputs and the layer's outputs, with no weight left at 0 or 1."""
    random = np.random.default_rng(0)
    x = random.normal(size=(2, *shape)).astype(np.float32)
    layer.build(x.shape)
    layer.set_weights([w + 0.05 * random.normal(size=w.shape) for w in layer.get_weights()])
    output = layer(x).numpy()
    assert output.shape == layer.compute_output_shape(x.shape)
    return zip(x.astype(np.float64), output, strict=True)


@pytest.mark.parametrize(
    ("shape", "size"), [*((shape, None) for shape in SHAPES), ((4, 64), 7), ((4, 16), 9)]
)
def test_cnn_cls(shape, size):
    layer = CNNCLS(size)
    for x, output in run(layer, shape):
        np.testing.assert_allclose(output, cnn_cls(x, layer, size or output.shape[1]), atol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("qkv", ["cnn", "linear"])
def test_first_encoder_layer(shape, qkv):
    layer = FirstEncoderLayer(qkv)
    for x, output in run(layer, shape):
        if qkv == "cnn":
            q, k, v = (cnn_cls(x, module, layer.attention.model_dim) for module in layer.maps)
        else:
            q, k, v = (x @ module.get_weights()[0] for module in layer.maps)
        attended = multi_head(q, k, v, layer.attention) @ layer.projection.get_weights()[0]
        np.testing.assert_allclose(output, feed_forward(x + attended, layer), atol=2e-4)


@pytest.mark.parametrize("shape", SHAPES)
def test_second_encoder_layer(shape):
    layer = SecondEncoderLayer()
    for x, output in run(layer, shape):
        q, k, v = (x @ module.get_weights()[0] for module in layer.maps)
        attended = multi_head(q, k, v, layer.attention).ravel() @ layer.projection.get_weights()[0]
        np.testing.assert_allclose(output, feed_forward(attended, layer), atol=2e-4)


def test_kim_cnn():
    head = ct.heads.KimCNN(ct.FeatureSpec(2, 64, 3), pooled_dim=11, standardize=False)
    for x, output in run(head, (2, 64)):
        *filters, w, b = head.get_weights()
        maps = []
        for kernel, bias in zip(filters[::2], filters[1::2], strict=True):
            maps.append(pool(np.tanh(np.correlate(x[-1], kernel.ravel())[::2] + bias), 11))
        assert [len(kernel) for kernel in filters[::2]] == [5, 10, 15]
        np.testing.assert_allclose(output, softmax(np.concatenate(maps) @ w + b), atol=1e-5)


def test_the_defaults_are_the_papers_for_bert_base():
    x = keras.Input((12, 768))
    first, second = FirstEncoderLayer(), SecondEncoderLayer()
    assert CNNCLS()(x).shape == (None, 12, 380)
    assert second(first(x)).shape == (None, 320)
    assert (first.attention.num_heads, second.attention.num_heads) == (20, 20)
    assert [module.kernel.shape for module in first.maps] == [(3, 5, 4, 4)] * 3
    assert second.projection.kernel.shape == (4560, 320)
    assert not np.array_equal(first.maps[0].kernel, first.maps[1].kernel)


def test_the_identity_start():
    x = np.random.default_rng(0).normal(size=(1, 6, 384)).astype(np.float32)
    first = FirstEncoderLayer(initialization="identity")
    second = SecondEncoderLayer(initialization="identity")
    np.testing.assert_allclose(first(x), norm(x, first.output_norm), atol=1e-4)
    second.build(x.shape)
    q, k, _ = (x[0] @ module.get_weights()[0] for module in second.maps)
    wq, wk, _ = second.attention.get_weights()
    assert np.argmax(q @ wq @ (k @ wk).T, axis=1).tolist() == list(range(6))


def test_the_fused_convolution_has_the_right_gradients():
    layer = CNNCLS(4, dtype="float64")
    x = tf.random.stateless_normal((2, 4, 16), (0, 1), dtype=tf.float64)
    layer.build(x.shape)
    with tf.GradientTape() as tape:
        total = tf.reduce_sum(layer(x) ** 2)
    gradient = tape.gradient(total, layer.kernel.value).numpy()
    kernel, bias = layer.get_weights()
    direction = np.random.default_rng(0).normal(size=kernel.shape)
    layer.set_weights([kernel + 1e-7 * direction, bias])
    moved = sum(np.sum(cnn_cls(row, layer, 4) ** 2) for row in x.numpy())
    assert (moved - total.numpy()) / 1e-7 == pytest.approx(np.sum(gradient * direction), rel=1e-4)


def test_dropout_acts_only_in_training():
    layer, x = CNNCLS(), np.ones((64, 4, 64), np.float32)
    assert np.mean(layer(x, training=True) == 0) == pytest.approx(0.3, abs=0.04)
    assert np.all(layer(x) != 0)
    first = FirstEncoderLayer()
    assert not np.allclose(first(x, training=True), first(x))


def test_standardization():
    layer = Standardization()
    layer.adapt(np.array([[-3.0, 100.0], [3.0, 100.0]]))
    # The constant entry's spread is the floor, 2% of its mean.
    np.testing.assert_allclose(layer(np.array([[6.0, 101.0]])), [[2, 0.5]], rtol=1e-5)


@pytest.mark.parametrize(
    "make",
    [
        lambda: CNNCLS(6, groups=1, kernel_size=3, dropout=0.1),
        lambda: FirstEncoderLayer(kernel_size=3, model_dim=8, num_heads=2, feed_forward_dim=5),
        lambda: FirstEncoderLayer("linear", dropout=0.2),
        lambda: SecondEncoderLayer(7, num_heads=3, dtype="mixed_bfloat16"),
    ],
)
def test_layers_save_inside_a_users_model(make, tmp_path):
    model = keras.Sequential([keras.Input((4, 24)), make()])
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    x = np.random.default_rng(0).normal(size=(3, 4, 24))
    np.testing.assert_array_equal(loaded(x), model(x))
    assert loaded.layers[0].get_config() == model.layers[0].get_config()


@pytest.mark.parametrize(
    ("layer", "shape", "message"),
    [
        (lambda: CNNCLS(groups=5), (12, 32), "must divide the stack's 12 layers"),
        (lambda: SecondEncoderLayer(model_dim=10, num_heads=3), (2, 32), "must divide model_dim"),
        (FirstEncoderLayer, (32,), r"takes \[batch, layers, hidden\]"),
    ],
)
def test_bad_sizes(layer, shape, message):
    with pytest.raises(ValueError, match=message):
        layer()(keras.Input(shape))
