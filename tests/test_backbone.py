import json
import shutil

import keras
import keras_hub
import numpy as np
import pytest
import tensorflow as tf
import tiny_bert
from hypothesis import given
from hypothesis import strategies as st

import cnntrans_tf as ct
from cnntrans_tf.backbone import precision
from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.batching import length_batches
from cnntrans_tf.backbone.checkpoint import find_checkpoint
from cnntrans_tf.backbone.loading import load_encoder

TEXTS = ["the apple", "", "my old saw, that big drill and one naïve hammer!", "x " * 100]


def cosines(a, b):
    return np.sum(a * b, -1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


def packed(bert, texts):
    tokens = Backbone(bert).tokenizer(tf.constant(texts))
    return {"ids": tokens.ids, "segments": tokens.segments, "lengths": tokens.lengths}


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


def test_the_encoder_runs_in_parts_and_is_trainable(bert):
    encoder = load_encoder(find_checkpoint(bert))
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


@pytest.mark.parametrize(
    ("name", "least"), [("float32", 0.99999), ("float16", 0.9999), ("bfloat16", 0.999)]
)
def test_a_real_model_in_each_precision(minilm, name, least):
    texts = ["A naïve café serves crème brûlée.", "Where is my parcel?"]
    features = ct.extract(texts, backbone=minilm.name, precision=name)
    expected = np.stack([tiny_bert.reference_states(minilm.folder, text)[:, 0] for text in texts])
    assert cosines(features.to_numpy(), expected).min() >= least


def test_a_kerashub_preset(bert, tmp_path, monkeypatch):
    keras_hub.models.BertBackbone.from_preset(str(bert)).save_to_preset(tmp_path / "preset")
    keras_hub.models.BertTokenizer.from_preset(str(bert)).save_to_preset(tmp_path / "preset")
    asked = []
    monkeypatch.setattr(
        "kagglehub.model_download", lambda handle: asked.append(handle) or tmp_path / "preset"
    )
    features = ct.extract(["The Apple"], backbone="bert_tiny_en_uncased", precision="float32")
    assert asked[0].startswith("keras/bert/keras/bert_tiny_en_uncased")
    expected = tiny_bert.reference_states(bert, "the apple")[:, 0]
    np.testing.assert_allclose(features.to_numpy()[0], expected, atol=2e-3)


def test_a_vocabulary_that_is_only_in_tokenizer_json(bert, tmp_path):
    folder = shutil.copytree(bert, tmp_path / "bert")
    tiny_bert.reference_tokenizer(bert).save(str(folder / "tokenizer.json"))
    (folder / "vocab.txt").unlink()
    assert find_checkpoint(folder).fingerprint == find_checkpoint(bert).fingerprint


def test_the_fingerprint_follows_content_and_not_place(bert, tmp_path):
    original = find_checkpoint(bert).fingerprint
    assert find_checkpoint(tiny_bert.write(tmp_path)).fingerprint == original
    assert find_checkpoint(tiny_bert.write(tmp_path, seed=1)).fingerprint != original
    assert find_checkpoint(tiny_bert.write(tmp_path, lowercase=False)).fingerprint != original


def test_backbones_that_cannot_be_had(bert, tmp_path, monkeypatch):
    def offline(*args, **kwargs):
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(ct.InputError, match="Cannot get the backbone 'nobody/nothing': no route"):
        Backbone("nobody/nothing")
    with pytest.raises(ct.InputError, match="is not a folder"):
        Backbone(tmp_path / "absent")
    with pytest.raises(ct.InputError, match="from 5 to 64"):
        Backbone(bert, max_length=65)
    folder = tiny_bert.write(tmp_path / "broken")
    (folder / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(ct.InputError, match="Cannot load the weights"):
        ct.extract(["a"], backbone=folder)
    (folder / "model.safetensors").unlink()
    with pytest.raises(ct.InputError, match="incomplete or damaged"):
        Backbone(folder)
    (folder / "config.json").write_text(json.dumps({"model_type": "gpt2"}))
    with pytest.raises(ct.InputError, match="architecture 'gpt2'"):
        Backbone(folder)


@pytest.mark.parametrize(
    ("gpus", "flags", "expected"),
    [
        ([], {"avx2"}, "float32"),
        ([], {"avx512_bf16"}, "bfloat16"),
        ([], {"amx_bf16"}, "bfloat16"),
        (["GPU:0"], {"avx512_bf16"}, "float16"),
    ],
)
def test_auto_precision(monkeypatch, gpus, flags, expected):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: gpus)
    monkeypatch.setattr(precision, "cpu_flags", lambda: flags)
    assert precision.resolve_precision.__wrapped__("auto") == expected


@given(st.lists(st.integers(2, 80)), st.integers(1, 200))
def test_batches_keep_to_the_budget(lengths, budget):
    lengths = np.array(lengths, int)
    batches = length_batches(lengths, budget)
    assert sorted(row for batch in batches for row in batch) == list(range(len(lengths)))
    assert all(len(rows) == 1 or len(rows) * lengths[rows].max() <= budget for rows in batches)
