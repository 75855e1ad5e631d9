"""The space `all`: its oracle, and whole searches of it."""

import json
from pathlib import Path

import keras
import numpy as np
import pytest

import cnntrans_tf as ct
from cnntrans_tf.backbone.engine import Engine
from cnntrans_tf.catalogue import registry
from cnntrans_tf.search import HeadHyperModel, Space
from cnntrans_tf.search.keras_tuner.durable_oracles import OBJECTIVE
from cnntrans_tf.search.keras_tuner.oracles import make_oracle
from cnntrans_tf.training.auto import backbone_choice, short_list

import tiny_bert
from helpers import serve


@pytest.fixture
def own_head(monkeypatch):
    monkeypatch.setattr(registry, "_entries", {entry.name: entry for entry in registry._BUILT_IN})

    @ct.register_head("mine", space={"units": [4, 8], "learning_rate": {"min": 1e-3, "max": 0.1}})
    def mine(spec, units=4):
        x = stack = keras.Input(spec.shape, name="cls")
        x = keras.layers.Dense(units)(keras.layers.Flatten()(x))
        return keras.Model(stack, keras.layers.Dense(spec.num_classes, spec.task.activation)(x))


def proposals(tmp_path, count, setup=0.0, load=lambda options: 0, trend=-1, width=768):
    """The heads and options of the first trials. By default, each beats the one before."""
    space = Space("all", (12, width))
    oracle, found = make_oracle("bayesian-hyperband", 0, space, 700), []
    oracle.load, oracle.closing = lambda v: load(space.configuration(v)[1]), lambda trial: False
    oracle.open(tmp_path, HeadHyperModel(ct.FeatureSpec(12, width, 2), space, backbone=object()))
    for number in range(count):
        trial = oracle.create_trial("tuner")
        facts = {OBJECTIVE: trend * number, "setup_seconds": setup, "seconds": 10, "steps": 1}
        oracle.update_trial(trial.trial_id, facts)
        trial.status = "COMPLETED"
        oracle.end_trial(trial)
        values = trial.hyperparameters.values
        found.append(
            (*space.configuration(values), values["tuner/epochs"], space.structure(values))
        )
    return zip(*found, strict=True)


def test_each_bracket_holds_one_kind_and_opens_with_good_trials(tmp_path, own_head):
    heads, options, epochs, _ = proposals(tmp_path, 18, load=lambda o: o["fine_tune"] / 4)
    assert heads[:15] == ("tokens",) * 2 + ("kernel",) * 9 + ("tokens",) * 4
    assert heads[15:] == ("mine", "cnn-trans-enc", "tokens")
    assert epochs == (12, 12) + (2,) * 6 + (4, 4, 12) + (4, 4, 4, 12) + (12, 12) + (2,)
    tuned = options[:2] + options[11:14]
    assert {(o["fine_tune"], o["pooling"], o["conv_layers"]) for o in tuned} == {(4, "mean", 0)}
    assert [o["contrastive"] for o in tuned] == [0, 0, 0, 0, 1]
    assert options[15]["units"] in (4, 8)


@pytest.mark.parametrize(("width", "rates"), [(384, [2e-4, 1e-4]), (768, [1e-4, 5e-5])])
def test_the_first_tuned_trials_suit_the_backbones_width(tmp_path, width, rates):
    _, options, _, _ = proposals(tmp_path, 2, width=width)
    assert [o["backbone_learning_rate"] for o in options] == rates


def test_a_tuned_trial_that_stopped_midway_gives_way_to_a_finished_one(tmp_path):
    space = Space({"space": "all", "head": "tokens"}, (12, 768))
    oracle = make_oracle("bayesian-hyperband", 0, space, 700)
    oracle.load, oracle.closing = lambda values: 0, lambda trial: False
    oracle.open(tmp_path, HeadHyperModel(ct.FeatureSpec(12, 768, 2), space, backbone=object()))
    nominated = []
    for score, epoch in [(0.3, 2), (0.1, 4), (0.4, 12), (0.2, 12), (0.15, 11)]:
        trial = oracle.create_trial("tuner")
        facts = {OBJECTIVE: score, "kept_epoch": epoch, "setup_seconds": 0, "seconds": 1}
        oracle.update_trial(trial.trial_id, facts)
        trial.status = "COMPLETED"
        oracle.end_trial(trial)
        (nominee,) = oracle.nominees()
        assert nominee.trial_id in oracle.needed()
        nominated.append(nominee.score)
    assert nominated == [0.3, 0.1, 0.4, 0.2, 0.2]
    assert [trial.score for trial in oracle.leaders()] == [0.1]


@pytest.mark.slow
def test_dear_setting_up_keeps_the_search_to_the_best_trials_traced_step(tmp_path):
    heads, _, _, structures = proposals(tmp_path, 20, setup=5, trend=1)
    assert heads[17:] == ("tokens",) * 3
    # Trial 13 is the known good one with the contrastive loss, which came later but did worse.
    assert set(structures[17:]) == {structures[0]} != {structures[13]}


def test_a_space_may_name_the_kernel_or_a_users_head(own_head):
    space = Space({"head": ["kernel", "mine"], "units": 16, "kernel": {"spread": 0}}, (4, 32))
    found = space.describe()
    assert (found["mine/units"], found["kernel/spread"]) == ([16], [0])
    assert found["mine/learning_rate"] == {"min": 1e-3, "max": 0.1}
    assert Space({"dropout": 0.1}, (4, 32)).name == "stack"
    with pytest.raises(ct.InputError, match="'kernel' has no epochs"):
        HeadHyperModel(ct.FeatureSpec(4, 32, 2), {"head": "kernel"})
    for bad in ([], [1, "a"], {"min": 2, "max": 1}, 3):
        with pytest.raises(ct.InputError, match="gives 'units' as"):
            ct.register_head("other", space={"units": bad})


@pytest.mark.slow
def test_a_blend_of_a_tuned_trial_is_refitted_saved_and_served(
    settings_for_bert, tmp_path, monkeypatch
):
    (texts, labels), test = tiny_bert.rows(200), tiny_bert.rows(40, seed=1)
    space = {"space": "all", "head": "tokens", "fine_tune": 1, "steps": 240}
    space |= {"learning_rate": [0.04, 0.05], "backbone_learning_rate": 3e-3, "contrastive": 0.0}
    space |= {"encoder": False, "convolutions": False, "dense_layers": 1, "pooling": "mean"}
    options = {"out": tmp_path / "model", "space": space, "layers": 2, **settings_for_bert}
    options["tuner"] = "hyperband"  # Its first trial stops midway.
    with monkeypatch.context() as patch:
        patch.setattr("cnntrans_tf.search.study.write_search_page", lambda *_: None)
        midway = ct.search.run(texts, labels, **options, max_trials=1).summary["blend"][1]
    assert (midway["head"], midway["refitted"]) == ("tokens", False)
    fit, runs = ct.training.fit, []

    def watched_fit(head, rows, *args, **kwargs):
        fitted = fit(head, rows, *args, **kwargs)
        runs.append((len(rows), head.top.get_weights()[-1]))
        return fitted

    monkeypatch.setattr(ct.training, "fit", watched_fit)
    result = ct.search.run(texts, labels, **options, max_trials=2, test_data=test)
    summary = result.summary
    default, tuned = summary["blend"]
    assert (default["head"], tuned["trial"], tuned["refitted"]) == ("auto", 1, True)
    assert default["share"] + tuned["share"] == pytest.approx(1)
    assert summary["confirmation"]["finalist"] >= summary["confirmation"]["baseline"]
    assert summary["gains"][-1]["accuracy"] == summary["validation"]["accuracy"]

    saved = ct.TextClassifier.load(tmp_path / "model")
    (_, first), (_, second) = [run for run in runs if run[0] == len(texts)]
    assert np.abs(first - second).max() > 1e-3
    np.testing.assert_allclose(saved.head_.top.get_weights()[-1], (first + second) / 2, atol=1e-6)
    assert saved.score(*test) == summary["test"]["accuracy"] > 0.8
    assert saved.evaluate(texts, labels)["unseen"] is None  # It has been fitted to every row.
    served = serve(saved.export(tmp_path / "serving"), test[0])["probabilities"]
    np.testing.assert_allclose(served, result.classifier.predict_proba(test[0]), atol=5e-3)
    page = Path(summary["report"]).read_text()
    assert "A blend was saved" in page
    assert page.count("<img") == 3


@pytest.mark.slow
def test_several_labels_and_a_users_head(
    own_head, corpus, settings_for_bert, tmp_path, monkeypatch
):
    monkeypatch.setattr("cnntrans_tf.search.study.write_search_page", lambda *_: None)
    texts = [f"{a} {b}" for a, b in zip(corpus[0], reversed(corpus[0]), strict=True)]
    labels = [sorted({a, b}) for a, b in zip(corpus[1], reversed(corpus[1]), strict=True)]
    space = {"head": ["kernel", "mine"], "steps": 12, "merge": 1, "rank": 8, "spread": 1.0}
    space |= {"poolings": "mean"}
    options = {"out": tmp_path / "model", "space": space, "max_trials": 2}
    summary = ct.search.run(texts, labels, **options, **settings_for_bert).summary
    assert summary["tuner"] == "bayesian-hyperband"
    assert {row["head"]: row["failure"] for row in summary["leaderboard"]} == {
        "kernel": None,
        "mine": None,
    }
    assert ct.TextClassifier.load(tmp_path / "model").evaluate(texts, labels)["micro_f1"] > 0.8


@pytest.mark.slow
def test_with_no_backbone_named_the_best_one_is_found(cnntrans, data, bert, tmp_path, monkeypatch):
    blind = tiny_bert.write_blind(tmp_path / "blind")
    monkeypatch.setattr(short_list, "short_list", lambda examples: [str(bert)])
    monkeypatch.setattr(backbone_choice, "_SIZES", (30, 60))
    monkeypatch.setattr(
        "cnntrans_tf.cli.options.read_backbone",
        lambda arguments: ct.TextClassifier(backbone=blind).configs()[1:],
    )
    (tmp_path / "space.json").write_text(json.dumps({"head": "kernel"}))
    command = ["search", data, "--out", tmp_path / "model", "--space", tmp_path / "space.json"]
    result = cnntrans(*command, "--max-trials", 1, "--test", data)
    # The budget buys the larger round, although the smaller would have been clear.
    raced = [(row["backbone"], row["rows"]) for row in result["backbones"]]
    assert raced == [(str(bert), 60), (str(blind), 60)]
    assert (result["backbone"], result["baseline"]["backbone"]) == (str(bert), str(blind))
    assert result["gains"][1]["accuracy"] > result["gains"][0]["accuracy"] + 0.2
    assert result["test"]["accuracy"] > 0.9

    again = cnntrans(*command, "--max-trials", 2)
    assert "leave-one-out log loss" not in cnntrans.stderr
    assert (again["trials"], again["backbone"]) == (2, str(bert))


@pytest.mark.slow
def test_a_search_of_pairs_extracts_its_rows_once(corpus, bert, tmp_path, monkeypatch):
    monkeypatch.setattr("cnntrans_tf.search.study.write_search_page", lambda *_: None)
    run, extracted = Engine.run_tokens, []

    def counted(engine, chunks, rows, names):
        extracted.append(rows)
        return run(engine, chunks, rows, names)

    monkeypatch.setattr(Engine, "run_tokens", counted)
    texts, labels = corpus
    pairs = list(zip(texts, reversed(texts), strict=True))
    space = {"space": "all", "head": "kernel", "poolings": "mean"}
    options = {"out": tmp_path / "model", "space": space, "max_trials": 1, "head": "ngrams"}
    ct.search.run(pairs, labels, backbone=bert, **options)
    assert sum(extracted) == len(pairs)
