import json

import numpy as np
import pytest
import tensorflow as tf

import cnntrans_tf as ct

from helpers import SUPPORT, nodes, python, serve

TEXTS = ["my apple", "", "Naïve 中文 👍 \x00", "saw " * 200, "old Texas"]


@pytest.mark.slow
def test_the_export_serves_in_a_process_without_this_package(classifier, tmp_path):
    script = SUPPORT / "serve_like_the_server.py"
    result = json.loads(python(script, classifier.export(tmp_path), input=json.dumps(TEXTS)).stdout)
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


@pytest.mark.slow
def test_pairs_are_served_in_float32(settings_for_bert, tmp_path):
    pairs = [("a pear", "saw " * 70), ("", ""), ("ohio", "utah")]
    features = ct.extract(pairs, ["x", "y", "x"], layers=2, **settings_for_bert)
    head = ct.heads.CNNCLS(features.spec, dtype="mixed_bfloat16")
    classifier = ct.TextClassifier.from_head(head, features)
    folder = classifier.export(tmp_path)
    graph = nodes(folder)
    assert not any(node.attr["_XlaMustCompile"].b for node in graph)
    products = [node for node in graph if "MatMul" in node.op]
    assert {tf.as_dtype(node.attr["T"].type) for node in products} == {tf.float32}
    outputs = serve(folder, *zip(*pairs, strict=True))
    np.testing.assert_allclose(outputs["probabilities"], classifier.predict_proba(pairs), atol=1e-3)


def test_versions_count_up_and_changes_are_reported(light_model, tmp_path, caplog):
    classifier = ct.TextClassifier.load(light_model)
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
    with pytest.raises(ct.InputError, match="itself an export"):
        classifier.export(tmp_path / "10")


def test_a_failed_export_leaves_no_version(light_model, tmp_path, monkeypatch):
    classifier = ct.TextClassifier.load(light_model)

    def fail(*args):
        raise OSError("No space left on device")

    monkeypatch.setattr("cnntrans_tf.export.saved_model._write_warm_up", fail)
    with pytest.raises(OSError, match="No space"):
        classifier.export(tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_an_export_in_another_precision(classifier, model, tmp_path):
    outputs = serve(classifier.export(tmp_path / "out", precision="bfloat16"), TEXTS)
    loaded = ct.TextClassifier.load(model, precision="bfloat16", engine="tensorflow")
    expected = loaded.predict_proba(TEXTS)
    np.testing.assert_allclose(outputs["probabilities"], expected, atol=1e-3)
