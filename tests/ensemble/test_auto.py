"""`auto`'s blend, and what it does with a budget."""

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import cnntrans_tf as ct
from cnntrans_tf.catalogue import find_head
from cnntrans_tf.ensemble.auto import tuning_recipe
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.training.candidate import Allowance

import tiny_bert
from helpers import backbone_of, serve


@pytest.mark.slow
def test_auto_falls_back_on_ngrams(corpus, tmp_path):
    # With all its words embedded alike, this backbone sees only a text's length.
    blind = tiny_bert.write(tmp_path / "blind")
    weights = load_file(blind / "model.safetensors")
    weights["embeddings.word_embeddings.weight"] *= 0
    save_file(weights, blind / "model.safetensors")
    classifier = ct.TextClassifier(backbone=blind, layers=1).fit(*corpus)
    assert "ngrams" in classifier.manifest_.training.members
    assert classifier.score(*tiny_bert.rows(60, seed=1)) > 0.95


@pytest.mark.slow
def test_a_blend_with_tuned_layers_saves_and_exports(
    corpus, settings_for_bert, monkeypatch, tmp_path
):
    monkeypatch.setattr("cnntrans_tf.ensemble.blending.earned_share", lambda *_: 0.4)
    pairs = [(text, text[:5]) for text in corpus[0]]
    classifier = ct.TextClassifier(
        layers=2, fine_tune=1, options={"steps": 12}, **settings_for_bert
    )
    classifier.fit(pairs, corpus[1]).save(tmp_path / "model")
    assert classifier.manifest_.training.members == ["kernel", "ngrams", "tuned"]
    assert classifier.scores_["validation"]["rows"] == pytest.approx(18, abs=2)
    new = [("my pear", "old saw"), ("", ""), ("saw " * 90, "utah")]
    expected = classifier.predict_proba(new)
    loaded = ct.TextClassifier.load(tmp_path / "model")
    np.testing.assert_allclose(loaded.predict_proba(new), expected, atol=1e-5)
    outputs = serve(loaded.export(tmp_path / "serving"), *map(list, zip(*new, strict=True)))
    np.testing.assert_allclose(outputs["probabilities"], expected, atol=2e-3)


@pytest.mark.slow
def test_tuning_that_does_not_help_is_dropped(corpus, settings_for_bert):
    options = {"steps": 2, "learning_rate": 1e-9}
    classifier = ct.TextClassifier(layers=1, budget="1h", options=options, **settings_for_bert).fit(
        *corpus
    )
    assert classifier.manifest_.training.tuned_layers == "all"
    plain = ct.TextClassifier(layers=1, **settings_for_bert).fit(*corpus)
    np.testing.assert_allclose(
        classifier.predict_proba(corpus[0]), plain.predict_proba(corpus[0]), atol=1e-6
    )


def test_a_larger_budget_tunes_deeper(bert, monkeypatch, caplog):
    monkeypatch.setattr(
        "cnntrans_tf.runtime.devices.multiplications_per_second", lambda solved: 1e9
    )
    plans = [
        tuning_recipe(
            backbone_of(bert), Runtime(), Allowance(seconds, 400, 4000), find_head("auto").default
        )
        for seconds in (20, 8000, 30_000, 1e6)
    ]
    assert plans[0] is None
    assert "leaves no time to fine-tune" in caplog.text
    assert [plan.fine_tune for plan in plans[1:]] == [1, "all", "all"]
    assert plans[2].steps < plans[3].steps


@pytest.mark.parametrize(("given", "rate"), [({}, 2e-4), ({"backbone_learning_rate": 2e-5}, 2e-5)])
def test_tuning_keeps_a_setting_that_equals_a_plain_default(bert, given, rate):
    asked = find_head("auto").recipe("default", {"fine_tune": 2, "learning_rate": 1e-3, **given})
    plan = tuning_recipe(backbone_of(bert), Runtime(), Allowance(), asked)
    assert (plan.backbone_learning_rate, plan.learning_rate) == (rate, 1e-3)


def test_a_useless_model_says_so(settings_for_bert, corpus, caplog):
    labels = np.where(np.random.default_rng(0).random(120) < 0.1, "rare", "usual")
    ct.TextClassifier(metric="accuracy", **settings_for_bert).fit(corpus[0], labels)
    assert "never predicts 1 class(es): 'rare'" in caplog.text
    assert "no better than naming the largest class" in caplog.text


def test_a_fast_gpu_does_not_make_the_solve_cheaper(bert, monkeypatch):
    monkeypatch.setattr(
        "cnntrans_tf.runtime.devices.multiplications_per_second",
        lambda solved: 1e6 if solved else 1e15,
    )
    allowance = Allowance(60, 400, 20)  # The solve alone is 30 * 400 ** 3 multiplications.
    assert tuning_recipe(backbone_of(bert), Runtime(), allowance, find_head("auto").default) is None


@pytest.mark.slow
def test_rows_that_turned_fine_tuning_down_were_used_for_selection(settings_for_bert, corpus):
    options = {"fine_tune": 1, "steps": 1, "learning_rate": 1e-9}
    classifier = ct.TextClassifier(options=options, **settings_for_bert)
    classifier.fit(*corpus, validation_data=tiny_bert.rows(30, seed=1))
    assert "tuned" not in classifier.manifest_.training.members
    assert classifier.scores_["validation"]["used_for_selection"]
