"""Whole searches of the space `all`."""

import json
from pathlib import Path

import keras
import numpy as np
import pytest

import cnntrans_tf as ct
from cnntrans_tf.backbone.config import BackboneConfig
from cnntrans_tf.catalogue import registry
from cnntrans_tf.engines.engine import Engine
from cnntrans_tf.ensemble import backbone_choice, short_list
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.search import HeadHyperModel, Space
from cnntrans_tf.training.gradient.spans import fit_span

import tiny_bert
from helpers import LINEAR_SPACE, serve, step_clock


@pytest.fixture
def own_head(monkeypatch):
    monkeypatch.setattr(registry, "_entries", {entry.name: entry for entry in registry._BUILT_IN})

    @ct.register_head("mine", space={"units": [4, 8], "learning_rate": {"min": 1e-3, "max": 0.1}})
    def mine(spec, units=4):
        x = stack = keras.Input(spec.shape, name="cls")
        x = keras.layers.Dense(units)(keras.layers.Flatten()(x))
        return keras.Model(stack, keras.layers.Dense(spec.num_classes, spec.task.activation)(x))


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
    runs = []

    def watched_fit(head, rows, *args, **kwargs):
        fitted = fit_span(head, rows, *args, **kwargs)
        runs.append((len(rows), head.top.get_weights()[-1]))
        return fitted

    monkeypatch.setattr("cnntrans_tf.search.trial_runner.fit_span", watched_fit)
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
def test_a_search_keeps_time_to_fit_its_best_trial_again(settings_for_bert, tmp_path, monkeypatch):
    # A clock that only the steps move. A run takes 24 of them, and the budget has room for five.
    step_clock(monkeypatch)
    monkeypatch.setattr("cnntrans_tf.search.study.write_search_page", lambda *_: None)
    for module in ("ensemble.blending", "search.final_selection"):
        monkeypatch.setattr(f"cnntrans_tf.{module}.earned_share", lambda *_: 0.5)
    space = {**LINEAR_SPACE, "space": "all"}
    options = {"out": tmp_path / "model", "space": space, "tuner": "random", **settings_for_bert}
    summary = ct.search.run(*tiny_bert.rows(120), budget=125, **options).summary
    assert summary["blend"][1]["refitted"]
    assert summary["trials"] > 2
    assert summary["seconds"] <= 125 * 1.04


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
    monkeypatch.setattr(short_list, "short_list", lambda examples: ([], str(bert)))
    monkeypatch.setattr(backbone_choice, "_SIZES", (30, 60))
    monkeypatch.setattr(
        "cnntrans_tf.cli.options.read_backbone",
        lambda arguments: (BackboneConfig(blind), Runtime()),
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

    def counted(engine, chunks, names):
        chunks = list(chunks)
        extracted.extend(len(chunk.lengths) for chunk in chunks if len(chunk.lengths) > 1)
        return run(engine, chunks, names)

    monkeypatch.setattr(Engine, "run_tokens", counted)
    texts, labels = corpus
    pairs = list(zip(texts, reversed(texts), strict=True))
    space = {"space": "all", "head": "kernel", "poolings": "mean"}
    options = {"out": tmp_path / "model", "space": space, "max_trials": 1, "head": "ngrams"}
    ct.search.run(pairs, labels, backbone=bert, **options)
    assert sum(extracted) == len(pairs)
