import json
import shutil

import keras_hub
import numpy as np
import pytest

import cnntrans_tf as ct
from cnntrans_tf.backbone import presets
from cnntrans_tf.backbone.checkpoint import find_checkpoint

import tiny_bert
from helpers import backbone_of


@pytest.mark.slow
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
        backbone_of("nobody/nothing")
    with pytest.raises(ct.InputError, match="is not a folder"):
        backbone_of(tmp_path / "absent")
    with pytest.raises(ct.InputError, match="from 5 to 64"):
        backbone_of(bert, max_length=65)
    folder = tiny_bert.write(tmp_path / "broken")
    (folder / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(ct.InputError, match="Cannot load the weights"):
        ct.extract(["a"], backbone=folder)
    (folder / "model.safetensors").unlink()
    with pytest.raises(ct.InputError, match="incomplete or damaged"):
        backbone_of(folder)
    (folder / "config.json").write_text(json.dumps({"model_type": "gpt2"}))
    with pytest.raises(ct.InputError, match="architecture 'gpt2'"):
        backbone_of(folder)


def test_weights_are_converted_once_and_a_damaged_copy_again(bert, tmp_path, monkeypatch):
    monkeypatch.setenv("CNNTRANS_WEIGHTS", str(tmp_path / "weights"))
    checkpoint, convert, calls = backbone_of(bert).checkpoint, presets.convert, []
    monkeypatch.setattr(presets, "convert", lambda it: calls.append(1) or convert(it))
    first, shallow = checkpoint.read_weights(True), checkpoint.cut(1).read_weights(True)
    assert (len(calls), "1/qkv/bias" in shallow, "1/qkv/bias" in first) == (1, False, True)
    (path,) = (tmp_path / "weights").rglob("*.npz")
    content = bytearray(path.read_bytes())
    content[content.index(first["0/qkv/kernel"].tobytes()[:16])] ^= 1
    path.write_bytes(content)
    np.testing.assert_equal(checkpoint.read_weights(True), first)
    assert len(calls) == 2
