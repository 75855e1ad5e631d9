"""What every head in the catalogue must do."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import cnntrans_tf as ct
from cnntrans_tf.catalogue import STACK_HEADS, find_head, head_names, import_heads
from cnntrans_tf.heads.inputs import predict
from cnntrans_tf.model.head_files import portable_copy
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.training.candidate import Guidance

from helpers import ROOT, cosines, run_onnx, serve

pytestmark = pytest.mark.slow

import_heads(str(ROOT / "examples" / "custom_head.py"))
every_head = pytest.mark.parametrize("name", head_names())
QUICK = {"steps": 48, "learning_rate": 0.01}


@every_head
def test_fit_save_and_load(name, corpus, settings_for_bert, tmp_path):
    texts, labels = corpus
    # A solved head ignores these options.
    options = {**QUICK, "validation_fraction": 0}
    classifier = ct.TextClassifier(name, layers=2, options=options, **settings_for_bert)
    classifier.fit(texts, labels)
    assert classifier.score(texts, labels) > 0.75
    expected = classifier.predict_proba(texts)
    classifier.save(tmp_path / "model")
    assert (tmp_path / "model" / "head.onnx").exists()
    loaded = ct.TextClassifier.load(tmp_path / "model")
    np.testing.assert_allclose(loaded.predict_proba(texts), expected, atol=1e-3)


def test_every_head_is_served_as_it_predicts(corpus, settings_for_bert, tmp_path):
    """All in one blend, since an export takes seconds whatever it holds."""
    features, heads = ct.extract(*corpus, layers=2, **settings_for_bert), []
    random = np.random.default_rng(0)
    for entry in map(find_head, head_names()):
        trainer = ct.training.make_trainer(entry, entry.default, features.spec, None, Runtime())
        heads.append(
            trainer.head
            if trainer.head.trainable_weights
            else trainer.run(features, Guidance()).head
        )
        for weight in heads[-1].trainable_weights:  # Some start at zero.
            weight.assign(weight + 0.1 * random.normal(size=weight.shape))
    classifier = ct.TextClassifier.from_head(ct.heads.Blend(features.spec, heads), features)
    texts = ["", "saw " * 200, *corpus[0]]
    expected = classifier.predict_proba(texts)
    outputs = serve(classifier.export(tmp_path / "tensorflow"), texts)
    np.testing.assert_allclose(outputs["probabilities"], expected, rtol=5e-3)
    outputs = run_onnx(classifier.export(tmp_path / "onnx", format="onnx"), texts)
    np.testing.assert_allclose(outputs["probabilities"], expected, rtol=5e-3)


@pytest.mark.parametrize("name", STACK_HEADS)
@pytest.mark.parametrize(
    ("policy", "shape"), [("mixed_bfloat16", (5, 21)), ("mixed_float16", (2, 40))]
)
def test_mixed_precision_on_another_shape(name, policy, shape, stacks):
    features = stacks(shape, rows=12)
    keras.config.set_dtype_policy(policy)
    try:
        head = find_head(name).builder(features.spec)
    finally:
        keras.config.set_dtype_policy("float32")
    assert policy in {layer.dtype_policy.name for layer in head.layers}
    assert head.output.dtype == "float32"
    random = np.random.default_rng(0)
    for weight in head.trainable_weights:  # Some start at zero, which would stop the gradients.
        weight.assign(weight + 0.1 * random.normal(size=weight.shape))

    def gradient(model):
        with tf.GradientTape() as tape:
            scores = model(features.to_numpy())
            loss = keras.losses.sparse_categorical_crossentropy(features.labels, scores)
        return np.concatenate([*map(np.ravel, tape.gradient(loss, model.trainable_weights))])

    copy = portable_copy(head)
    assert cosines(gradient(head), gradient(copy)) > 0.98
    assert {layer.compute_dtype for layer in copy._flatten_layers()} == {"float32"}
    np.testing.assert_allclose(predict(copy, features), predict(head, features), atol=0.05)


@pytest.mark.parametrize("name", [*STACK_HEADS, "tokens", "mean-mlp"])
@pytest.mark.parametrize("shape", [(12, 768), (1, 3)])
def test_the_papers_recipe_builds_on_any_shape(name, shape):
    entry = find_head(name)
    head = ct.training.build_head(
        entry, ct.FeatureSpec(*shape, 4), entry.recipe("paper", {"fine_tune": 0})
    )
    np.testing.assert_allclose(np.sum(head(np.ones((2, *shape))), axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
def test_plain_fit_in_mixed_precision(policy, stacks):
    features = stacks()
    keras.config.set_dtype_policy(policy)
    try:
        head = ct.heads.CNNCLS(features.spec)
        recipe = ct.Recipe(learning_rate=0.01, cnn_learning_rate=1e-3)
        head.compile(ct.training.make_optimizer(recipe, 24), "sparse_categorical_crossentropy")
    finally:
        keras.config.set_dtype_policy("float32")
    batches = features.dataset("cls", 30, shuffle=True, repeat=True)
    history = head.fit(batches, epochs=2, steps_per_epoch=12, shuffle=False, verbose=0).history
    assert history["loss"][1] < history["loss"][0]
