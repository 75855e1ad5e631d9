import dataclasses
import pickle
import pickletools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cnntrans_tf as ct
from cnntrans_tf.backbone.config import BackboneConfig
from cnntrans_tf.data import as_examples
from cnntrans_tf.model.config import TrainingConfig
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.model.training_run import train_model
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.training.data import TrainingData

import tiny_bert


def test_it_is_made_and_used_without_the_estimator(corpus, bert, tmp_path):
    data = TrainingData(as_examples(*corpus))
    run = train_model(data, TrainingConfig("ngrams"), BackboneConfig(bert), Runtime())
    run.model.save(tmp_path / "model")
    model = TrainedModel.load(tmp_path / "model")
    assert model.evaluate(as_examples(*tiny_bert.rows(30, seed=1)))["accuracy"] > 0.9


def test_a_change_gives_a_copy(classifier):
    model = classifier.model_
    other = model.with_min_confidence(0.9).with_runtime(precision="bfloat16")
    assert (other.decision.min_confidence, other.store.precision) == (0.9, "bfloat16")
    assert (model.decision.min_confidence, model.store.precision) == (0, "float32")
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.head = None


def test_threads_share_one(classifier):
    requests = [as_examples(tiny_bert.rows(3 * size, seed=size)[0]) for size in range(1, 13)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(classifier.model_.predict_proba, requests))
    for request, found in zip(requests, together, strict=True):
        np.testing.assert_allclose(found, classifier.model_.predict_proba(request), atol=1e-6)


def test_a_pickle_names_no_class_of_ours_but_the_estimator(classifier, corpus):
    content = pickle.dumps(classifier)
    strings = {value for _, value, _ in pickletools.genops(content) if isinstance(value, str)}
    modules = {name for name in strings if name.startswith(("cnntrans_tf", "keras", "tensorflow"))}
    assert modules == {"cnntrans_tf.classifier"}
    copy = pickle.loads(content)
    np.testing.assert_array_equal(
        copy.predict_proba(corpus[0]), classifier.predict_proba(corpus[0])
    )
    for name in ("scores_", "history_", "extraction_", "options"):
        assert getattr(copy, name) == getattr(classifier, name)
    assert pickle.loads(pickle.dumps(ct.TextClassifier(seed=3))).seed == 3
