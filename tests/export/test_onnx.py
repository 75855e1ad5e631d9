"""The ONNX export, as stock libraries and our own commands run it."""

import json
import os
import shutil

import keras
import numpy as np
import pytest
import scipy
import tensorflow as tf

import cnntrans_tf as ct
from cnntrans_tf.export import onnx_model

import tiny_bert
import tiny_families
from helpers import AWKWARD, FIXTURES, NODE, ROOT, node, python, run_onnx

pytestmark = pytest.mark.slow

TEXTS = [*tiny_bert.rows(20, seed=3)[0], "saw " * 200]
PAIRS = list(zip(TEXTS, TEXTS[::-1], strict=True))


@pytest.fixture(scope="module")
def export(classifier, tmp_path_factory):
    return classifier.export(tmp_path_factory.mktemp("onnx") / "serving", format="onnx")


def agree(classifier, folder, rows, **options):
    """The export's outputs, whose probabilities must be those of `predict`."""
    version = classifier.export(folder, format="onnx", **options)
    outputs = run_onnx(version, rows)
    expected = classifier.predict_proba(rows)
    np.testing.assert_allclose(outputs["probabilities"], expected, atol=2e-3)
    np.testing.assert_allclose(ct.Predictor(folder).predict_proba(rows), expected, atol=2e-3)
    return outputs


def test_a_client_needs_nothing_of_ours(classifier, export):
    texts = [*AWKWARD, *TEXTS]
    outputs = run_onnx(export, texts)
    expected = classifier.predict_proba(texts)
    np.testing.assert_allclose(scipy.special.softmax(outputs["logits"], 1), expected, atol=1e-3)
    names = json.loads((export / "config.json").read_text())["id2label"]
    labels = [names[str(number)] for number in outputs["chosen"].argmax(axis=1)]
    assert labels == classifier.predict(texts).tolist() == ct.Predictor(export).predict(texts)


def test_in_node(classifier, export):
    answers = node(ROOT / "examples" / "classify_in_node.mjs", export, *TEXTS[:-1])
    assert [each["label"] for each in answers] == classifier.predict(TEXTS[:-1]).tolist()
    expected = classifier.predict_proba(TEXTS[:-1]).max(axis=1)
    np.testing.assert_allclose([each["score"] for each in answers], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("family", "tokens"),
    [("bert", "word pieces"), ("roberta", "byte pairs"), ("deberta-v2", "unigram")],
)
def test_pairs_with_a_prompt(family, tokens, corpus, tmp_path):
    backbone = tiny_families.write(tmp_path / "backbone", family, tokens).folder
    texts, labels = corpus
    classifier = ct.TextClassifier(backbone=backbone, prompt="the ", max_length=20)
    classifier.fit(list(zip(texts, texts[::-1], strict=True)), labels)
    agree(classifier, tmp_path / "serving", PAIRS)
    if tokens == "unigram":  # Its splits tie, and Transformers.js settles ties its own way.
        return
    short = PAIRS[1:4]
    columns = json.dumps(list(zip(*short, strict=True)))
    logits = node(NODE / "classify.js", tmp_path / "serving" / "1", columns)
    expected = classifier.predict_proba(short)
    np.testing.assert_allclose(scipy.special.softmax(logits, axis=1), expected, atol=2e-3)


@pytest.mark.parametrize(("family", "layers"), [("bert", "all"), ("mpnet", 1), ("deberta-v2", 1)])
def test_tuned_layers(family, layers, corpus, tmp_path):
    backbone = tiny_families.write(tmp_path / "backbone", family).folder
    options = {"steps": 12, "backbone_learning_rate": 0.01, "learning_rate": 0.03}
    classifier = ct.TextClassifier("softmax", backbone, fine_tune=layers, options=options)
    outputs = agree(classifier.fit(*corpus), tmp_path / "serving", TEXTS)
    classifier.save(tmp_path / "model")
    loaded = ct.Predictor(tmp_path / "model").predict_proba(TEXTS)
    np.testing.assert_allclose(loaded, outputs["probabilities"], atol=2e-3)


def test_class_weights_and_the_minimum_confidence_travel(corpus, settings_for_bert, tmp_path):
    noisy = np.where(np.arange(120) % 3, corpus[1], np.roll(corpus[1], 1))
    classifier = ct.TextClassifier("kernel", class_weight={"NA": 6}, **settings_for_bert)
    likeliest = classifier.fit(corpus[0], noisy).predict_proba(TEXTS).max(axis=1)
    classifier.set_params(min_confidence=float(likeliest.mean()))
    outputs = agree(classifier, tmp_path, TEXTS)
    labels = ["".join(classifier.classes_[row]) for row in outputs["chosen"]]
    assert labels == classifier.predict(TEXTS).tolist()
    assert "" in labels
    assert [label or "" for label in ct.Predictor(tmp_path).predict(TEXTS)] == labels


def test_several_labels(corpus, settings_for_bert, tmp_path):
    texts, labels = corpus
    lists = [[label, *["the"] * ("the" in text)] for text, label in zip(texts, labels, strict=True)]
    classifier = ct.TextClassifier(**settings_for_bert).fit(texts, lists)
    outputs = agree(classifier, tmp_path, TEXTS)
    expected = [list(row) for row in classifier.predict(TEXTS)]
    assert [classifier.classes_[row].tolist() for row in outputs["chosen"]] == expected
    assert ct.Predictor(tmp_path).predict(TEXTS) == expected
    sigmoid = scipy.special.expit(outputs["logits"])
    np.testing.assert_allclose(sigmoid, outputs["probabilities"], atol=1e-5)


@pytest.mark.parametrize("name", ["model-v1-blend", "model-v2", "model-v2-student"])
def test_an_older_model_or_student(name, bert, tmp_path):
    backbone = None if "student" in name else bert
    classifier = ct.TextClassifier.load(FIXTURES / name, backbone=backbone)
    agree(classifier, tmp_path, TEXTS)


def test_int8_serves_what_the_head_was_trained_on(corpus, bert, tmp_path):
    classifier = ct.TextClassifier("kernel", bert, precision="int8").fit(*corpus)
    version = classifier.export(tmp_path, format="onnx")
    together = run_onnx(version, TEXTS)["probabilities"]
    np.testing.assert_allclose(together, classifier.predict_proba(TEXTS), atol=0.01)
    predictor = ct.Predictor(version)
    alone = np.concatenate([predictor.predict_proba([text]) for text in TEXTS])
    np.testing.assert_allclose(alone, together, atol=0.005)
    assert b"MatMulIntegerToFloat" in (version / "model.onnx").read_bytes()


def test_weights_past_the_limit_of_one_file(classifier, tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_model, "_MAX_FILE_BYTES", 1000)
    agree(classifier, tmp_path, TEXTS)
    sizes = [(tmp_path / "1" / name).stat().st_size for name in ("model.onnx", "model.onnx_data")]
    assert sizes[0] < sizes[1]


@keras.saving.register_keras_serializable(package="tests")
class Gamma(keras.layers.Layer):
    def call(self, x):
        return tf.math.lgamma(tf.abs(x) + 1)


def test_an_op_that_onnx_lacks_is_named(features, tmp_path):
    layers = [Gamma(), keras.layers.Flatten(), keras.layers.Dense(3, "softmax")]
    head = keras.Sequential([keras.Input(features.spec.shape), *layers])
    classifier = ct.TextClassifier.from_head(head, features)
    with pytest.raises(ct.InputError, match="no op Lgamma"):
        classifier.export(tmp_path / "serving", format="onnx")
    classifier.save(tmp_path / "model")
    loaded = ct.TextClassifier.load(tmp_path / "model")
    np.testing.assert_allclose(loaded.predict_proba(TEXTS), classifier.predict_proba(TEXTS), 1e-3)


def test_commands_need_no_tensorflow_and_an_export_no_backbone(bert, data, cnntrans, tmp_path):
    backbone = shutil.copytree(bert, tmp_path / "backbone")
    cnntrans("train", data, "--out", tmp_path / "model", "--backbone", backbone)
    cnntrans("export", tmp_path / "model", tmp_path / "serving", "--format", "onnx")
    script = """
import sys
sys.modules["tensorflow"] = sys.modules["keras"] = None
from cnntrans_tf.cli import main
model, data = sys.argv[1:]
for command in (
    ["predict", model, data],
    ["explain", model, "--input", "the pear", "--examples", data],
    ["evaluate", model, data, "--report", model + ".html"],
):
    assert main([*command, "--json"]) == 0
    print("\\0")
"""

    def results(name):
        offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "none")}
        printed = python("-c", script, tmp_path / name, data, env=offline).stdout
        predicted, explained, scores = map(json.loads, printed.split("\0")[:-1])
        (explanation,) = explained["explanations"]
        nearest = [row["line"] for row in explanation["neighbours"]]
        return [row["prediction"] for row in predicted["predictions"]], scores["accuracy"], nearest

    expected = results("model")
    shutil.rmtree(backbone)
    assert results("serving") == expected


def test_a_change_of_classes_is_listed_alone(corpus, settings_for_bert, export, tmp_path, caplog):
    shutil.copytree(export, tmp_path / "1")
    labels = ["Place" if label == "NA" else label for label in corpus[1]]
    other = ct.TextClassifier("ngrams", **settings_for_bert).fit(corpus[0], labels)
    assert other.export(tmp_path, format="onnx").name == "2"
    assert "version 1: added 'Place'; removed 'NA'. Update" in caplog.text
    assert "Fruit" not in caplog.text


def test_mistakes(cnntrans, model, export, corpus, settings_for_bert, tmp_path):
    broken = shutil.copytree(export, tmp_path / "broken")
    (broken / "model.onnx").write_bytes(b"cut")
    mixed = shutil.copytree(export, tmp_path / "mixed")
    config = json.loads((mixed / "config.json").read_text())
    config["cnntrans"]["classes"].append("one more")
    (mixed / "config.json").write_text(json.dumps(config))
    newer = shutil.copytree(export, tmp_path / "newer")
    config = json.loads((newer / "config.json").read_text())
    config["cnntrans"]["format_version"] = 99
    (newer / "config.json").write_text(json.dumps(config))
    (tmp_path / "tensorflow" / "1").mkdir(parents=True)
    (tmp_path / "tensorflow" / "1" / "saved_model.pb").touch()
    text = "--input", "a"
    for message, command in {
        "holds onnx exports": ["export", model, export.parent],
        "itself an export": ["export", model, export, "--format", "onnx"],
        "float32 or int8": ["export", model, "new", "--format", "onnx", "--precision", "bfloat16"],
        "holds its backbone": ["predict", export, *text, "--precision", "int8"],
        "is damaged": ["predict", broken, *text],
        "of different models": ["predict", mixed, *text],
        "Upgrade": ["predict", newer, *text],
        "is a SavedModel": ["predict", tmp_path / "tensorflow", *text],
    }.items():
        assert message in cnntrans(*command, status=2)["error"]
    windows = ct.TextClassifier("ngrams", long_texts="windows", **settings_for_bert).fit(*corpus)
    with pytest.raises(ct.InputError, match="one window"):
        windows.export(tmp_path / "windows", format="onnx")
