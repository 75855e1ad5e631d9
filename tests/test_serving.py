import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

import cnntrans_tf as ct
from cnntrans_tf.catalogue import find_head

FIXTURES = Path(__file__).with_name("fixtures")
TEXTS = ["my apple", "", "Naïve 中文 👍 \x00", "saw " * 200, "old Texas"]

# Long-standing core ops, and two of TensorFlow Text. Add one only if server 2.14 has it.
ALLOWED_OPS = set((FIXTURES / "serving_ops.txt").read_text().split())


@pytest.fixture(scope="module")
def exported(classifier, tmp_path_factory):
    return classifier.export(tmp_path_factory.mktemp("serving"))


def nodes(folder):
    graph = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    graph = graph.meta_graphs[0].graph_def
    return [
        *graph.node,
        *(node for function in graph.library.function for node in function.node_def),
    ]


def test_the_export_serves_in_a_process_without_this_package(exported, classifier):
    script = FIXTURES / "serve_like_the_server.py"
    process = subprocess.run(
        [sys.executable, script, exported], input=json.dumps(TEXTS), capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    result = json.loads(process.stdout)
    assert result["predict"]["label"] == classifier.predict(TEXTS).tolist()
    expected = classifier.predict_proba(TEXTS)
    np.testing.assert_allclose(result["predict"]["probabilities"], expected, atol=1e-3)
    np.testing.assert_allclose(result["classify"]["scores"], expected, atol=1e-3)
    assert result["classify"]["classes"] == [classifier.classes_.tolist()] * len(TEXTS)
    assert [len(answer["label"]) for answer in result["warm_up"]] == [1, 8]
    assert result["methods"] == {
        "serving_default": "tensorflow/serving/predict",
        "classify": "tensorflow/serving/classify",
    }


@pytest.mark.parametrize("name", ["softmax", "kim-cnn", "cnn-cls", "trans-enc", "cnn-trans-enc"])
def test_pairs_are_served_with_allowed_ops_in_float32(name, settings_for_bert, tmp_path):
    pairs = [("a pear", "saw " * 70), ("", ""), ("ohio", "utah")]
    features = ct.extract(pairs, ["x", "y", "x"], **settings_for_bert)
    head = find_head(name).builder(features.spec, dtype="mixed_bfloat16")
    classifier = ct.TextClassifier.from_head(head, features)
    folder = classifier.export(tmp_path)
    graph = nodes(folder)
    assert {node.op for node in graph} - ALLOWED_OPS == set()
    assert not any(node.attr["_XlaMustCompile"].b for node in graph)
    products = [node for node in graph if "MatMul" in node.op]
    assert {tf.as_dtype(node.attr["T"].type) for node in products} == {tf.float32}
    loaded = tf.saved_model.load(str(folder))
    text, text_pair = map(tf.constant, zip(*pairs, strict=True))
    outputs = loaded.signatures["serving_default"](text=text, text_pair=text_pair)
    np.testing.assert_allclose(outputs["probabilities"], classifier.predict_proba(pairs), atol=1e-3)


def test_an_empty_request(exported):
    loaded = tf.saved_model.load(str(exported))
    outputs = loaded.signatures["serving_default"](text=tf.constant([], tf.string))
    assert (outputs["label"].shape, outputs["probabilities"].shape) == ((0,), (0, 3))


def test_versions_count_up_and_changes_are_reported(classifier, tmp_path, caplog):
    (tmp_path / "9" / "assets.extra").mkdir(parents=True)
    before = {"classes": ["no", "yes"], "inputs": ["text"]}
    (tmp_path / "9" / "assets.extra" / "cnntrans.json").write_text(json.dumps(before))
    (tmp_path / "notes").mkdir()
    assert classifier.export(tmp_path) == tmp_path / "10"
    assert "The classes differ from version 9" in caplog.text
    assert "The inputs differ" not in caplog.text
    description = json.loads((tmp_path / "10" / "assets.extra" / "cnntrans.json").read_text())
    assert description["classes"] == classifier.classes_.tolist()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["10", "9", "notes"]
    with pytest.raises(ct.InputError, match="itself a SavedModel"):
        classifier.export(tmp_path / "10")


def test_a_failed_export_leaves_no_version(classifier, tmp_path, monkeypatch):
    def fail(*args):
        raise OSError("No space left on device")

    monkeypatch.setattr("cnntrans_tf.serving.export._write_warm_up", fail)
    with pytest.raises(OSError, match="No space"):
        classifier.export(tmp_path)
    assert not list(tmp_path.iterdir())


def test_an_export_in_another_precision(classifier, model, tmp_path):
    loaded = tf.saved_model.load(str(classifier.export(tmp_path / "out", precision="bfloat16")))
    outputs = loaded.signatures["serving_default"](text=tf.constant(TEXTS))
    expected = ct.TextClassifier.load(model, precision="bfloat16").predict_proba(TEXTS)
    np.testing.assert_allclose(outputs["probabilities"], expected, atol=1e-3)
