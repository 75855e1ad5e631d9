"""Each family against NumPy, and in every use that BERT has."""

import json

import keras
import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import cnntrans_tf as ct

import tiny_families
from helpers import cosines, serve

pytestmark = pytest.mark.slow

PAIRS = [("my pear", "Old  saw's 👍"), ("", ""), ("a plum " * 40, "the old saw " * 20)]


def assert_exact(tiny, **settings):
    features = ct.extract(PAIRS, backbone=tiny.folder, precision="float32", **settings)
    states = [tiny.states(*pair) for pair in PAIRS]
    np.testing.assert_allclose(features.to_numpy("cls"), [s[:, 0] for s in states], atol=3e-3)
    np.testing.assert_allclose(features.to_numpy("mean"), [s.mean(1) for s in states], atol=3e-3)


@pytest.mark.parametrize(
    ("family", "tokens", "prefix", "segments"),
    [
        ("bert", "word pieces", "bert.", 3),
        ("bert", "word pieces", "", 1),
        ("bert", "unigram", "", 2),
        ("distilbert", "word pieces", "", None),
        ("roberta", "byte pairs", "", None),
        ("xlm-roberta", "unigram", "roberta.", None),
        ("camembert", "unigram", "roberta.", None),
        ("mpnet", "word pieces", "mpnet.", None),
        ("deberta-v2", "unigram", "deberta.", None),
    ],
)
def test_against_numpy(family, tokens, prefix, segments, tmp_path):
    assert_exact(tiny_families.write(tmp_path / "tiny", family, tokens, prefix, segments))


@pytest.mark.parametrize("family", ["bert", "mpnet"])
def test_shards_in_bfloat16(family, tmp_path):
    tiny = tiny_families.write(tmp_path / "tiny", family)
    for name, value in tiny.weights.items():
        tiny.weights[name] = np.float32(value).astype(ml_dtypes.bfloat16).astype(np.float32)
    saved, places = load_file(tiny.folder / "model.safetensors"), {}
    for number in range(2):
        shard = {name: saved[name].astype(ml_dtypes.bfloat16) for name in list(saved)[number::2]}
        save_file(shard, tiny.folder / (file := f"model-0000{number + 1}-of-00002.safetensors"))
        places |= dict.fromkeys(shard, file)
    (tiny.folder / "model.safetensors").unlink()
    (tiny.folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    assert_exact(tiny)


@pytest.fixture(scope="module")
def mpnet(tmp_path_factory):
    return tiny_families.write(tmp_path_factory.mktemp("mpnet"), "mpnet", "unigram")


def test_mpnet_in_windows_with_fewer_layers_and_in_int8(mpnet):
    texts = ["my old pear", "a new saw"]
    parts = np.array([mpnet.states(text).mean(axis=1) for text in texts])
    windows = {"max_length": 5, "long_texts": "windows", "layers": 2, "precision": "float32"}
    joined = ct.extract([" ".join(texts)], backbone=mpnet.folder, **windows).to_numpy("mean")
    np.testing.assert_allclose(joined[0], parts.mean(axis=0)[:2], atol=3e-3)
    rough = ct.extract(texts, backbone=mpnet.folder, precision="int8").to_numpy("mean")
    assert cosines(rough, parts).min() > 0.998


def test_mpnet_is_tuned_saved_and_served(mpnet, corpus, tmp_path):
    options = {"steps": 12, "backbone_learning_rate": 0.01}
    tuned = ct.TextClassifier(
        "softmax", mpnet.folder, fine_tune=1, layers=2, options=options, precision="float32"
    ).fit(*corpus)
    bias = next(w for w in tuned.head_.weights if w.name == "relative_bias")
    before = mpnet.weights["encoder.relative_attention_bias.weight"]
    assert 0 < np.abs(keras.ops.convert_to_numpy(bias) - before).max() < 0.5
    tuned.save(tmp_path / "model")
    loaded, texts = ct.TextClassifier.load(tmp_path / "model"), ["my pear", "", "ﬁ 👍 <mask>..."]
    outputs = serve(loaded.export(tmp_path / "serving"), texts)
    np.testing.assert_allclose(outputs["probabilities"], tuned.predict_proba(texts), atol=5e-3)


def test_deberta_on_tensorflow_and_in_a_saved_model(corpus, tmp_path):
    tiny = tiny_families.write(tmp_path / "tiny", "deberta-v2", "unigram")
    assert_exact(tiny, engine="tensorflow")
    classifier = ct.TextClassifier("kernel", tiny.folder, layers=2, precision="float32")
    texts = ["my pear", "", "ﬁ 👍 <mask>...", "saw " * 200]
    outputs = serve(classifier.fit(*corpus).export(tmp_path / "serving"), texts)
    np.testing.assert_allclose(outputs["probabilities"], classifier.predict_proba(texts), atol=5e-3)


def test_an_older_deberta_is_refused_by_what_differs(tmp_path):
    folder = tiny_families.write(tmp_path / "tiny", "deberta-v2", "unigram").folder
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"conv_kernel_size": 3}))
    with pytest.raises(ct.errors.InputError, match="differs from DeBERTa-v3 in conv_kernel_size"):
        ct.extract(["my pear"], backbone=folder)


def test_roberta_in_service(corpus, tmp_path):
    folder = tiny_families.write(tmp_path / "tiny", "roberta", "byte pairs").folder
    classifier = ct.TextClassifier("kernel", folder, layers=1, precision="float32").fit(*corpus)
    texts = ["my pear", "", "Naïve 中文 👍 <mask> \x00", "saw " * 200]
    outputs = serve(classifier.export(tmp_path / "serving"), texts)
    np.testing.assert_allclose(outputs["probabilities"], classifier.predict_proba(texts), atol=5e-3)
