"""Spaces, space files and budgets."""

import random

import keras_tuner
import numpy as np
import pytest

import cnntrans_tf as ct
from cnntrans_tf.catalogue.dimensions import Range
from cnntrans_tf.catalogue.token_heads import PUBLISHED
from cnntrans_tf.heads.inputs import input_names, probabilities
from cnntrans_tf.search import HeadHyperModel, Space

from helpers import ROOT

SPACE_FILES = sorted((ROOT / "tuner" / "spaces").glob("*.toml"))


def draw(hypermodel, seed):
    hp, generator, values = keras_tuner.HyperParameters(), random.Random(seed), {}
    hypermodel.declare_hyperparameters(hp)
    for item in hp.space:
        if all(condition.is_active(values) for condition in item.conditions):
            values[item.name] = item.prob_to_value(generator.random())
    return values


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(12, 48), (1, 3), (5, 21)])
def test_every_sampled_stack_head_builds(shape):
    spec = ct.FeatureSpec(*shape, 3)
    hypermodel, heads = HeadHyperModel(spec), set()
    for seed in range(10):
        entry, recipe = hypermodel.entry_and_recipe(draw(hypermodel, f"{seed} {shape}"))
        ct.training.build_head(entry, spec, recipe)  # It checks the model's output.
        heads.add(entry.name)
    assert len(heads) >= 3


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_no_sampled_token_head_changes_with_padding(seed, corpus, settings_for_bert):
    features = ct.extract(*corpus, layers=2, **settings_for_bert)
    hypermodel = HeadHyperModel(features.spec, "tokens", features.backbone)
    entry, recipe = hypermodel.entry_and_recipe(draw(hypermodel, seed))
    head = ct.training.build_head(entry, features.spec, recipe, backbone=features.backbone)
    generator = np.random.default_rng(seed)
    # Zero biases would hide a leak, by keeping the padding at zero.
    for weight in head.trainable_weights:
        if weight.name in ("bias", "beta"):
            weight.assign(generator.normal(0.1, 0.2, weight.shape))
    (name,) = input_names(head)
    order = np.argsort(features.lengths())
    alone = features.take(order[:1]).to_numpy(name)
    together = features.take(order[[0, -1]]).to_numpy(name)
    assert together.shape[1] > alone.shape[1]
    expected = probabilities(head, {name: alone})[0]
    np.testing.assert_allclose(probabilities(head, {name: together})[0], expected, atol=2e-5)


def test_the_token_space_holds_every_published_architecture():
    space = Space("tokens", (12, 768))
    for options in PUBLISHED.values():
        for field, value in options.items():
            values = space.dimensions[f"tokens/{field}"].values
            if isinstance(values, Range):
                assert value == 0 or values.min <= value <= values.max
            else:
                assert value in values
    assert space.dimensions["tokens/num_heads"].values == (1, 2, 3, 4, 6, 8, 12, 16)


def test_narrowing(tmp_path):
    path = tmp_path / "space.toml"
    path.write_text(
        'space = "both"\nhead = ["cnn-cls", "tokens"]\nkernel_size = {min = 3, max = 5}\n'
        "epochs = 2\n[tokens]\nencoder = false\nconv_layers = 1\nfine_tune = 0\n"
    )
    hypermodel = HeadHyperModel(ct.FeatureSpec(12, 768, 2), path)
    plans = [hypermodel.entry_and_recipe(draw(hypermodel, seed)) for seed in range(60)]
    assert {entry.name for entry, _ in plans} == {"cnn-cls", "tokens"}
    assert {recipe.epochs for _, recipe in plans} == {2}
    options = [recipe.head_options for _, recipe in plans]
    assert {item.get("kernel_size") for item in options} == {3, 5, None}
    assert not any(item.get("encoder_layers") or "skip" in item for item in options)


@pytest.mark.parametrize("path", SPACE_FILES, ids=lambda path: path.name)
def test_the_example_files_use_all_their_fields(path, caplog):
    assert (
        Space(path, (6, 384)).describe() != Space(Space(path, (6, 384)).name, (6, 384)).describe()
    )
    assert not caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("kernel_sise = 3", "Unknown field 'kernel_sise'. Did you mean 'kernel_size'"),
        ("filters = 3", "Unknown field 'filters'.*the space 'stack'"),
        ("[tokens]\nfilters = 3", "Unknown field 'tokens.filters'"),
        ("kernel_size = [3, 4]", "the field 'kernel_size' must be an odd number"),
        ("dropout = '0.1'", "the field 'dropout' must be a number"),
        ("dropout = nan", "the field 'dropout' must be a number"),
        ("num_heads = true", "the field 'num_heads' must be a whole number"),
        ("head = []", "the field 'head' is an empty list"),
        ("space = 'stack'\nhead = 'tokens'", "the field 'head' must be one of softmax"),
        ("head = {min = 1, max = 2}", "the field 'head' takes a value or a list"),
        ("learning_rate = {min = 1e-3}", "the field 'learning_rate' takes"),
        (
            "learning_rate = {min = 0, max = 1}",
            "the field 'learning_rate' must be a number above 0",
        ),
        ("learning_rate = {min = 1, max = 0.1}", "the field 'learning_rate' has a min of 1"),
        ("fine_tune = 13", "the field 'fine_tune' must be all, or a number of layers up to 12"),
        ("space = 'tokens'\nnum_heads = 5", "the field 'num_heads' must be a divisor of 768"),
        ("space = ['stack']", "the field 'space'"),
        ("head = [", "not valid TOML"),
    ],
)
def test_a_malformed_space_file_names_the_field(content, message, tmp_path):
    (tmp_path / "space.toml").write_text(content)
    with pytest.raises(ct.InputError, match=rf"space\.toml.*{message}"):
        Space(tmp_path / "space.toml", (12, 768))


def test_tuning_needs_the_backbone():
    spec = ct.FeatureSpec(4, 32, 2)
    assert HeadHyperModel(spec, "tokens").space.tunings() == [("tokens", 0)]
    with pytest.raises(ct.InputError, match="give backbone="):
        HeadHyperModel(spec, {"fine_tune": 2})
