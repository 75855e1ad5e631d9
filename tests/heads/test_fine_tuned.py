import shutil

import numpy as np
import pytest

import cnntrans_tf as ct
from cnntrans_tf.catalogue import find_head
from cnntrans_tf.heads.inputs import adapt, predict
from cnntrans_tf.model.head_files import portable_copy

import tiny_bert
from helpers import engine_of, exported_layers, serve

TEXTS = ["my apple", "", "one big old saw and a drill", "saw " * 200]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("builder", "layers"), [(ct.heads.CNNCLS, 3), (ct.heads.CNNCLS, "all"), (ct.heads.TokenHead, 1)]
)
def test_before_training_it_is_the_frozen_model(builder, layers, features):
    head = builder(features.spec)
    adapt(head, features)
    expected = predict(head, features)
    tuned = ct.heads.FineTuned.from_checkpoint(head, features.backbone.checkpoint, layers)
    adapt(tuned, features)
    np.testing.assert_allclose(predict(tuned, features), expected, atol=5e-3)


@pytest.mark.slow
def test_a_tuned_model_saves_and_exports_and_leaves_the_cache(bert, corpus, cache, tmp_path):
    def shards():
        return {path: path.read_bytes() for path in cache.rglob("*.tfrecord")}

    ct.extract(*corpus, backbone=bert, layers=2)
    before = shards()
    options = {"steps": 36, "backbone_learning_rate": 2e-3, "validation_fraction": 0}
    options["learning_rate"] = 5e-3
    classifier = ct.TextClassifier("nas-mrpc-small", bert, layers=2, options=options)
    classifier.fit(*corpus)
    assert classifier.score(*corpus) > 0.9
    assert shards() == before
    # The process's frozen encoder has not moved, and the tuned copy has.
    frozen = ct.extract(["my pear"], backbone=bert, layers=2).to_numpy()[0]
    np.testing.assert_allclose(
        frozen, tiny_bert.reference_states(bert, "my pear")[:2, 0], atol=3e-3
    )
    blocks = classifier.head_.top.encoder.blocks
    assert len(blocks) == 2
    pretrained = engine_of(bert, layers=2).encoder().blocks[0]
    assert np.abs(blocks[0].expand.kernel - pretrained.expand.kernel).max() > 5e-3

    expected = classifier.predict_proba(TEXTS)
    classifier.save(tmp_path / "model")
    shutil.rmtree(cache)
    loaded = ct.TextClassifier.load(tmp_path / "model")
    np.testing.assert_allclose(loaded.predict_proba(TEXTS), expected, atol=1e-5)
    folder = loaded.export(tmp_path / "serving")
    np.testing.assert_allclose(serve(folder, TEXTS)["probabilities"], expected, atol=2e-2)
    assert exported_layers(folder) == 2  # Each once, frozen or tuned.

    (tmp_path / "model" / "backbone.safetensors").write_bytes(b"other")
    with pytest.raises(ct.InputError, match=r"backbone\.safetensors does not match"):
        ct.TextClassifier.load(tmp_path / "model")


@pytest.mark.slow
def test_the_backbone_has_a_rate_of_its_own(features):
    recipe = ct.Recipe(
        steps=1, schedule="constant", learning_rate=0.1, backbone_learning_rate=1e-3, fine_tune=1
    )
    head = ct.heads.Softmax(features.spec)
    model = ct.heads.FineTuned.from_checkpoint(head, features.backbone.checkpoint, 1)
    weights = [model.top.encoder.blocks[0].qkv.kernel, head.get_layer("logits").kernel]
    before = [weight.numpy() for weight in weights]
    ct.training.fit(model, features, recipe=recipe.updated({"validation_fraction": 0}))
    # Adam's first step moves a weight by its rate.
    moved = [
        np.abs(weight.numpy() - old).max() for weight, old in zip(weights, before, strict=True)
    ]
    np.testing.assert_allclose(moved, [1e-3, 0.1], rtol=0.01)


def test_bad_choices_are_refused_before_extraction(bert, corpus, cache, stacks):
    for layers, message in [(5, "the backbone has 4"), (-1, "fine_tune must be"), ("top", "'top'")]:
        with pytest.raises(ct.InputError, match=message):
            ct.TextClassifier("softmax", bert, fine_tune=layers).fit(*corpus)
    assert not cache.exists()
    with pytest.raises(ct.InputError, match="needs a backbone"):
        ct.compare(stacks(), heads="softmax", options={"fine_tune": 1}, folds=2, seeds=1)


@pytest.mark.slow
def test_tuning_in_mixed_precision(features):
    options = {"steps": 12, "dtype": "mixed_bfloat16", "fine_tune": 1, "encoder_layers": 1}
    entry = find_head("tokens")
    recipe = entry.recipe("default", {**options, "validation_fraction": 0, "learning_rate": 5e-3})
    result = ct.training.train_head(entry, recipe, features)
    assert result.head.top.encoder.blocks[0].qkv.compute_dtype == "bfloat16"
    assert result.history["loss"][-1] < result.history["loss"][0]
    copy = portable_copy(result.head)
    assert {layer.compute_dtype for layer in copy._flatten_layers()} == {"float32"}
    np.testing.assert_allclose(predict(copy, features), predict(result.head, features), atol=0.1)
