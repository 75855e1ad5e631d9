import dataclasses

import pytest

import cnntrans_tf as ct
from cnntrans_tf.catalogue import find_head, head_names, registry
from cnntrans_tf.catalogue.dimensions import RATE, Dimension
from cnntrans_tf.catalogue.token_heads import PUBLISHED
from cnntrans_tf.search import Space
from cnntrans_tf.search.cost_limit import CostLimit


def test_the_catalogue():
    expected = ["softmax", "kim-cnn", "cnn-cls", "trans-enc", "cnn-trans-enc", "tokens"]
    assert head_names()[:6] == expected
    with pytest.raises(ct.InputError, match=r"Unknown head 'sofmax'\. Did you mean 'softmax'"):
        find_head("sofmax")
    with pytest.raises(ct.InputError, match="built-in"):
        ct.register_head("softmax")


def test_parameters_of_the_papers_head():
    entry = find_head("cnn-trans-enc")
    head = ct.training.build_head(entry, ct.FeatureSpec(12, 768, 5), entry.paper)
    attention = 3 * 380 * 380
    first = 3 * 3 * (5 * 4 * 4 + 4) + attention + 380 * 768 + 2 * 768 * 769 + 4 * 768
    second = 3 * 768 * 380 + attention + 4560 * 320 + 2 * 320 * 321 + 4 * 320
    assert head.count_params() == first + second + 321 * 5


def test_a_published_architecture_is_the_papers():
    entry = find_head("nas-mrpc")
    recipe = entry.recipe("paper", {"fine_tune": 0})
    head = ct.training.build_head(entry, ct.FeatureSpec(12, 768, 2), recipe)
    blocks = 4 * (6 * 768 * 769 + 4 * 768)
    convolutions = (7 * 768 + 1) * 107 + 3 * (7 * 107 + 1) * 107
    assert head.count_params() == blocks + convolutions + 108 * 74 + 2 * 75 * 74 + 75 * 2
    paper = entry.recipe("paper")
    assert (paper.fine_tune, paper.plan(3200)) == ("all", (500, 32))
    assert paper.learning_rate == paper.backbone_learning_rate == 2e-5
    assert len(PUBLISHED) == 12


def test_a_configuration_file(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('head = "nas-qqp"\nfilters = 7\nepochs = 2\n')
    recipe = find_head(str(path)).recipe("default", {"fine_tune": 1})
    assert (recipe.epochs, recipe.fine_tune, recipe.head_options["filters"]) == (2, 1, 7)
    assert recipe.head_options["kernel_size"] == 7
    path.write_text("filters = 7")
    with pytest.raises(ct.InputError, match="the field 'head'"):
        find_head(path)


def test_an_entry_brings_its_trainer_its_space_and_its_cost(corpus, settings_for_bert, monkeypatch):
    learning_rate = Dimension("stack/rate/learning_rate", RATE, (0.25,))
    entry = dataclasses.replace(
        find_head("ngrams"),
        name="mine",
        dimensions=lambda layers, width: [learning_rate],
        cost=lambda recipe, work: 5 * recipe.learning_rate,
    )
    monkeypatch.setitem(registry._entries, "mine", entry)
    classifier = ct.TextClassifier("mine", **settings_for_bert).fit(*corpus)
    assert classifier.scores_["validation"]["method"] == "cross-validation"

    monkeypatch.setattr("cnntrans_tf.search.default_space.user_heads", lambda: ("mine",))
    monkeypatch.setattr("cnntrans_tf.runtime.devices.multiplications_per_second", lambda solved: 1)
    values = {"head": "mine", learning_rate.name: 0.25}
    assert CostLimit(Space("all", (4, 32)), None, budget=40).relative_cost(values) == pytest.approx(
        1.25 / 10
    )
