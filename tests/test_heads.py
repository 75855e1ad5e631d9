"""What every head in the catalogue must do."""

from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import cnntrans_tf as ct
from cnntrans_tf.catalogue import STACK_HEADS, find_head, head_names, import_heads
from cnntrans_tf.heads.inputs import input_names, predict
from cnntrans_tf.saving.folder import portable_copy

import_heads(str(Path(__file__).parents[1] / "examples" / "custom_head.py"))
every_head = pytest.mark.parametrize("name", head_names())
stack_heads = pytest.mark.parametrize("name", [*STACK_HEADS, "mean-mlp"])
QUICK = {"steps": 72, "learning_rate": 5e-3}


def test_the_catalogue():
    expected = ["softmax", "kim-cnn", "cnn-cls", "trans-enc", "cnn-trans-enc", "tokens"]
    assert head_names()[:6] == expected
    with pytest.raises(ct.InputError, match=r"Unknown head 'sofmax'\. Did you mean 'softmax'"):
        find_head("sofmax")
    with pytest.raises(ct.InputError, match="built-in"):
        ct.register_head("softmax")


@every_head
def test_fit_save_load_and_export(name, corpus, settings_for_bert, tmp_path):
    texts, labels = corpus
    options = QUICK if find_head(name).fitting == "gradient" else None
    classifier = ct.TextClassifier(name, options=options, **settings_for_bert).fit(texts, labels)
    assert classifier.score(texts, labels) > 0.75
    expected = classifier.predict_proba(texts)
    classifier.save(tmp_path / "model")
    loaded = ct.TextClassifier.load(tmp_path / "model")
    np.testing.assert_allclose(loaded.predict_proba(texts), expected, atol=1e-3)
    served = tf.saved_model.load(str(loaded.export(tmp_path / "serving")))
    outputs = served.signatures["serving_default"](text=tf.constant(texts))
    np.testing.assert_allclose(outputs["probabilities"], expected, atol=1e-3)


@stack_heads
@pytest.mark.parametrize(
    ("policy", "shape"), [("mixed_bfloat16", (5, 21)), ("mixed_float16", (2, 40))]
)
def test_plain_fit_in_mixed_precision_on_another_shape(name, policy, shape, stacks):
    source = stacks(shape)
    features = ct.Features.from_arrays(
        dict.fromkeys(["cls", "mean"], source.to_numpy()), source.labels
    )
    keras.config.set_dtype_policy(policy)
    try:
        head = find_head(name).builder(features.spec)
        optimizer = ct.training.make_optimizer(find_head(name).default.updated(QUICK), 24)
        head.compile(optimizer, "sparse_categorical_crossentropy")
    finally:
        keras.config.set_dtype_policy("float32")
    assert policy in {layer.dtype_policy.name for layer in head.layers}
    assert head.output.dtype == "float32"
    batches = features.dataset(input_names(head), 30, shuffle=True, repeat=True)
    losses = head.fit(batches, epochs=2, steps_per_epoch=12, shuffle=False, verbose=0).history[
        "loss"
    ]
    assert losses[1] < losses[0]
    copy = portable_copy(head)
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


def test_parameters_of_the_papers_head():
    entry = find_head("cnn-trans-enc")
    head = ct.training.build_head(entry, ct.FeatureSpec(12, 768, 5), entry.paper)
    attention = 3 * 380 * 380
    first = 3 * 3 * (5 * 4 * 4 + 4) + attention + 380 * 768 + 2 * 768 * 769 + 4 * 768
    second = 3 * 768 * 380 + attention + 4560 * 320 + 2 * 320 * 321 + 4 * 320
    assert head.count_params() == first + second + 321 * 5


def test_the_loss_is_computed_from_logits():
    head = ct.heads.Softmax(ct.FeatureSpec(1, 1, 2), standardize=False)
    head.set_weights([np.array([[100.0, -100.0]]), np.zeros(2)])
    head.compile("adam", "sparse_categorical_crossentropy")
    # From clipped probabilities, the loss could not pass 16.2.
    assert head.evaluate(np.ones((1, 1, 1)), np.array([1]), verbose=0) == pytest.approx(200)
    ct.training.compile_head(head, ct.Recipe(label_smoothing=0.2), steps=1)
    assert head.evaluate(np.ones((1, 1, 1)), np.array([1]), verbose=0)[0] == pytest.approx(180)
