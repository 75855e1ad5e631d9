"""What earlier releases stored must open whole. Never regenerate these fixtures: add new ones."""

import csv
import json
import pickle
import shutil

import numpy as np
import pytest
import tensorflow as tf

import cnntrans_tf as ct
from cnntrans_tf.comparison.cross_validation import RunStore
from cnntrans_tf.records import write_labelled

import tiny_bert
from helpers import FIXTURES

TEXTS, LABELS = ["my apple", "old Texas"], ["Fruit", "NA"]


@pytest.fixture
def stored(bert, cache):
    shutil.copytree(FIXTURES / "cache-v1", cache)
    return ct.extract(TEXTS, LABELS, backbone=bert, precision="float32")


def test_cache_v1(stored, bert):
    assert stored.report.computed == 0
    states = [tiny_bert.reference_states(bert, text) for text in TEXTS]
    np.testing.assert_allclose(stored.to_numpy("cls"), [s[:, 0] for s in states], atol=2e-3)
    np.testing.assert_allclose(stored.to_numpy("mean"), [s.mean(1) for s in states], atol=2e-3)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_labelled_records(stored, version):
    read = ct.records.read_labelled(FIXTURES / f"records-{version}")
    assert (read.classes, read.labels.tolist()) == (tuple(LABELS), [0, 1])
    for name in ("cls", "mean"):
        np.testing.assert_array_equal(read.to_numpy(name), stored.to_numpy(name))


def test_labelled_records_are_written_as_version_2(stored, tmp_path):
    def records(folder):
        dataset = tf.data.TFRecordDataset(str(folder / "part-00000.tfrecord"))
        return [tf.train.Example.FromString(record.numpy()) for record in dataset]

    folder = write_labelled(stored, tmp_path / "records")
    assert records(folder) == records(FIXTURES / "records-v2")
    written, expected = (
        json.loads((each / "dataset.json").read_text())
        for each in (folder, FIXTURES / "records-v2")
    )
    expected["backbone"]["name"] = written["backbone"]["name"]
    assert written == expected


def test_model_v1(bert):
    classifier = ct.TextClassifier.load(FIXTURES / "model-v1", backbone=bert)
    expected = json.loads((FIXTURES / "model-v1-probabilities.json").read_text())
    np.testing.assert_allclose(classifier.predict_proba(TEXTS), expected, atol=1e-3)
    assert classifier.classes_.tolist() == ["Fruit", "NA", "tools & more"]


def test_comparison_v1():
    run = RunStore(FIXTURES / "comparison-v1").load("run", rows=3)
    assert (run.predictions.tolist(), run.parameters, run.seconds) == ([1, 0, 2], 99, 1.5)


def test_a_comparison_keeps_its_runs_of_version_1_while_its_rows_are_the_same(bert, tmp_path):
    texts, labels = zip(*sorted(zip(*tiny_bert.rows(24), strict=True)), strict=True)

    def compare(name, texts, labels, **options):
        out = shutil.copytree(FIXTURES / "comparison-v1-runs", tmp_path / name)
        settings = {"heads": ["ngrams"], "folds": 2, "seeds": 1, "backbone": bert, **options}
        return ct.compare(texts, labels, out=out, **settings)

    stored = json.loads((FIXTURES / "comparison-v1-runs" / "comparison.json").read_text())
    same = compare("same", texts, labels)
    assert (same.protocol["reused_runs"], same.scores) == (2, stored["scores"])
    changes = [
        compare("texts", [f"{text} a" for text in texts], labels),
        compare("labels", texts, labels[::-1]),
        compare("length", texts, labels, max_length=8),
    ]
    assert [result.protocol["reused_runs"] for result in changes] == [0, 0, 0]


def test_model_v1_with_a_blend_and_tuned_layers(bert):
    classifier = ct.TextClassifier.load(FIXTURES / "model-v1-blend", backbone=bert)
    expected = json.loads((FIXTURES / "model-v1-blend-probabilities.json").read_text())
    np.testing.assert_allclose(classifier.predict_proba(TEXTS), expected, atol=1e-3)
    assert (classifier.decision_.weights, classifier.min_confidence) == ([1, 2, 1], 0.25)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("version", "tuner"),
    [("v1", "hyperband"), ("v2", "bayesian-hyperband"), ("v3", "bayesian-hyperband")],
)
def test_a_search_resumes(bert, corpus, tmp_path, version, tuner):
    shutil.copytree(FIXTURES / f"search-{version}", tmp_path / "model-search")
    summary = ct.search.run(
        *corpus,
        out=tmp_path / "model",
        space={"head": "softmax", "steps": 12},
        tuner=tuner,
        max_trials=2,
        head="ngrams",
        backbone=bert,
    ).summary
    with (FIXTURES / f"search-{version}" / "leaderboard.csv").open() as stream:
        (stored,) = csv.DictReader(stream)
    first = next(row for row in summary["leaderboard"] if row["trial"] == 0)
    assert (summary["trials"], first["seconds"]) == (2, float(stored["seconds"]))


def test_model_v1_with_fewer_layers_and_seen_rows(bert):
    classifier = ct.TextClassifier.load(FIXTURES / "model-v1-layers", backbone=bert)
    expected = json.loads((FIXTURES / "model-v1-layers-probabilities.json").read_text())
    np.testing.assert_allclose(classifier.predict_proba(TEXTS), expected, atol=1e-3)
    assert classifier.backbone_.layers == 2
    assert classifier.evaluate([TEXTS[0], "a new saw"], LABELS)["rows_also_in_training"] == 1


def test_model_v2_with_a_prompt_and_projected_landmarks(bert):
    classifier = ct.TextClassifier.load(FIXTURES / "model-v2", backbone=bert)
    expected = json.loads((FIXTURES / "model-v2-probabilities.json").read_text())
    np.testing.assert_allclose(classifier.predict_proba(TEXTS), expected, atol=1e-3)
    assert classifier.prompt == "old saw: "


def test_model_v3_with_hashed_ngrams_and_passages(bert, corpus):
    classifier = ct.TextClassifier.load(FIXTURES / "model-v3", backbone=bert)
    expected = json.loads((FIXTURES / "model-v3-probabilities.json").read_text())
    np.testing.assert_allclose(classifier.predict_proba(TEXTS), expected, atol=1e-3)
    scores = classifier.evaluate([f"FW: {corpus[0][0]}", "a new saw"], LABELS)
    assert scores["rows_also_in_training"] == 1


def test_model_v3_with_its_head_in_onnx_and_its_onnx_export(bert):
    """Both are of the same model as `model-v3`."""
    expected = json.loads((FIXTURES / "model-v3-probabilities.json").read_text())
    classifier = ct.TextClassifier.load(FIXTURES / "model-v3-onnx", backbone=bert)
    for model in (classifier, ct.Predictor(FIXTURES / "export-onnx-v1")):
        np.testing.assert_allclose(model.predict_proba(TEXTS), expected, atol=1e-3)


def test_model_v2_of_a_student():
    classifier = ct.TextClassifier.load(FIXTURES / "model-v2-student")
    expected = json.loads((FIXTURES / "model-v2-student-probabilities.json").read_text())
    np.testing.assert_allclose(classifier.predict_proba(TEXTS), expected, atol=1e-3)


def test_model_v1_keeps_the_reading_that_it_was_trained_with(tmp_path, caplog):
    """Release 0.1 ignored added tokens, and so made this model from this checkpoint too."""
    folder = tiny_bert.write(tmp_path / "bert")
    added = {"added_tokens_decoder": {str(tiny_bert.VOCABULARY.index("a")): {"content": "a"}}}
    (folder / "tokenizer_config.json").write_text(json.dumps(added))
    classifier = ct.TextClassifier.load(FIXTURES / "model-v1", backbone=folder)
    expected = json.loads((FIXTURES / "model-v1-probabilities.json").read_text())
    np.testing.assert_allclose(classifier.predict_proba(TEXTS), expected, atol=1e-3)
    assert "keeps the reading that it was trained with" in caplog.text


@pytest.mark.parametrize("version", ["v0", "v1"], ids=["of objects", "of a model's files"])
def test_a_pickled_estimator(version, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny_bert.write(tmp_path / "bert")
    classifier = pickle.loads((FIXTURES / f"estimator-{version}.pickle").read_bytes())
    expected = json.loads((FIXTURES / f"estimator-{version}-probabilities.json").read_text())
    np.testing.assert_allclose(classifier.predict_proba(TEXTS), expected, atol=1e-3)
    assert (classifier.decision_.min_confidence, classifier.extraction_["train"].rows) == (
        0.25,
        120,
    )
    assert classifier.evaluate(*tiny_bert.rows(120))["rows_also_in_training"] == 120
    classifier.save(tmp_path / "model")
    assert ct.TextClassifier.load(tmp_path / "model").scores_ == classifier.scores_
