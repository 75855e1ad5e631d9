import keras
import numpy as np
import pytest
import tensorflow as tf

import cnntrans_tf as ct
from cnntrans_tf.backbone.checkpoint import find_checkpoint
from cnntrans_tf.data.examples import as_examples
from cnntrans_tf.engines.keras_encoder import load_encoder

import tiny_bert
from helpers import backbone_of, cosines, engine_of

TEXTS = ["the apple", "", "my old saw, that big drill and one naïve hammer!", "x " * 100]


def packed(bert, texts):
    (tokens,) = backbone_of(bert).tokenizer.chunks(as_examples(texts))
    return {name: tf.constant(getattr(tokens, name)) for name in ("ids", "segments", "lengths")}


@pytest.mark.parametrize("rows", [[(text,) for text in TEXTS], [("a pear", "ohio"), ("x", "y z")]])
def test_features_match_numpy(bert, rows):
    features = ct.extract(rows, backbone=bert, precision="float32")
    states = [tiny_bert.reference_states(bert, *row) for row in rows]
    np.testing.assert_allclose(features.to_numpy("cls"), [s[:, 0] for s in states], atol=2e-3)
    np.testing.assert_allclose(features.to_numpy("mean"), [s.mean(1) for s in states], atol=2e-3)


def test_a_row_does_not_depend_on_its_batch(bert):
    encoder = load_encoder(find_checkpoint(bert))
    together = encoder(packed(bert, TEXTS))
    for row, text in enumerate(TEXTS):
        alone = encoder(packed(bert, [text]))
        for name in ("cls", "mean"):
            np.testing.assert_allclose(together[name][row], alone[name][0], atol=2e-5)
    # Tight enough to tell the exact GELU from the approximate one.
    expected = tiny_bert.reference_states(bert, TEXTS[2])[:, 0]
    np.testing.assert_allclose(together["cls"][2], expected, atol=2e-5)


@pytest.mark.parametrize(("cpu", "transposed"), [("Intel(R) Xeon(R)", True), ("AMD EPYC", False)])
def test_each_cpus_layout_of_the_weights_gives_the_same(tmp_path, monkeypatch, cpu, transposed):
    monkeypatch.setattr("cnntrans_tf.runtime.cpu.runs_onednn", lambda: True)
    monkeypatch.setattr("cnntrans_tf.runtime.cpu.cpu_name", lambda: cpu)
    unloaded = tiny_bert.write(tmp_path / "bert", seed=100 + transposed)
    encoder = engine_of(unloaded).encoder()
    assert encoder.transposed == transposed
    expected = tiny_bert.reference_states(unloaded, TEXTS[2])[:, 0]
    np.testing.assert_allclose(encoder(packed(unloaded, TEXTS))["cls"][2], expected, atol=2e-5)


def test_the_encoder_runs_in_parts_and_is_trainable(bert):
    encoder = load_encoder(find_checkpoint(bert), transposed=True)
    inputs = packed(bert, TEXTS)
    with tf.GradientTape() as tape:
        states = encoder(inputs, stop=3)["states"][-1]
        top = encoder({"states": states, "lengths": inputs["lengths"]}, start=3)["cls"]
        loss = tf.reduce_sum(top[..., 0])
    np.testing.assert_allclose(top, encoder(inputs)["cls"][:, 3:], atol=1e-6)
    gradients = tape.gradient(loss, encoder.trainable_weights)
    assert len(gradients) == 5 + 12 * tiny_bert.LAYERS
    assert all(np.any(tf.convert_to_tensor(gradient)) for gradient in gradients)
    copy = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(encoder))
    copy.set_weights(encoder.get_weights())
    np.testing.assert_array_equal(copy(inputs)["cls"], encoder(inputs)["cls"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "least"), [("float32", 0.99999), ("float16", 0.9999), ("bfloat16", 0.999)]
)
def test_a_real_model_in_each_precision(minilm, name, least):
    texts = ["A naïve café serves crème brûlée.", "Where is my parcel?"]
    features = ct.extract(texts, backbone=minilm.name, precision=name)
    expected = np.stack([tiny_bert.reference_states(minilm.folder, text)[:, 0] for text in texts])
    assert cosines(features.to_numpy(), expected).min() >= least
