"""What a budget does with a few rows of each class."""

import dataclasses

import numpy as np
import pytest

import cnntrans_tf as ct
from cnntrans_tf.catalogue.entry import Workload
from cnntrans_tf.ensemble import few_shot
from cnntrans_tf.training.candidate import Candidate, HeldOut
from cnntrans_tf.training.record import Findings

import tiny_bert
from helpers import backbone_of, serve

TEXTS, LABELS = tiny_bert.rows(30)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return tiny_bert.write_sentence_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture
def fit(encoder, monkeypatch):
    """It keeps the tuned model, whatever that scores."""
    monkeypatch.setattr(few_shot, "_is_kept", lambda *_: True)

    def run(labels, **options):
        settings = {"backbone": encoder, "precision": "float32", "max_length": 16, "budget": "1h"}
        return ct.TextClassifier(**settings, options=options).fit(TEXTS, labels)

    return run


@pytest.mark.slow
def test_the_tuned_model_learns_saves_and_exports(fit, tmp_path):
    classifier = fit(LABELS, steps=12)
    assert classifier.manifest_.training.members == ["tuned"]
    texts, labels = tiny_bert.rows(60, seed=1)
    assert classifier.score(texts, labels) > 0.8
    expected = classifier.predict_proba(texts)
    classifier.save(tmp_path / "model")
    loaded = ct.TextClassifier.load(tmp_path / "model")
    np.testing.assert_allclose(loaded.predict_proba(texts), expected, atol=1e-3)
    outputs = serve(loaded.export(tmp_path / "serving"), texts)
    np.testing.assert_allclose(outputs["probabilities"], expected, atol=5e-3)


@pytest.mark.slow
def test_rows_that_were_learnt_by_heart_do_not_flatter_the_score(fit):
    labels = np.random.default_rng(0).permutation(np.arange(30) % 3)
    classifier = fit(labels, steps=48, backbone_learning_rate=1e-2)
    assert classifier.score(TEXTS, labels) == 1
    assert classifier.scores_["validation"]["rows"] == 30
    assert classifier.scores_["validation"]["accuracy"] < 0.6


# Of 100 rows, the frozen heads miss the first 20. With g gained and l lost, the standard error is
# a little under sqrt(g + l) rows.
@pytest.mark.parametrize(
    ("gained", "lost", "unlabelled", "is_kept"),
    [(0, 0, 0, True), (7, 9, 0, True), (5, 11, 0, False), (9, 7, 50, False), (11, 5, 50, True)],
)
def test_tuning_is_kept_unless_it_is_behind(stacks, gained, lost, unlabelled, is_kept):
    rows = stacks(rows=100, classes=2)

    def missing(places):
        answers = np.where(np.isin(np.arange(100), places), 1 - rows.targets, rows.targets)
        return HeldOut(rows, 0.1 + 0.8 * np.eye(2)[answers], "cross-validation")

    frozen = Candidate("kernel", None, missing(range(20)))
    frozen = dataclasses.replace(frozen, findings=Findings(unlabelled=unlabelled))
    assert few_shot._is_kept(missing(range(gained, 20 + lost)), frozen) == is_kept


def test_more_time_tunes_more_layers_up_to_half(encoder):
    sizes = dataclasses.replace(backbone_of(encoder).checkpoint.architecture, num_layers=6)
    work = Workload(sizes, 100, 0, 10)
    recipes = [few_shot.few_shot_recipe(ct.Recipe(), work, 1.2**n) for n in range(200)]
    depths = [recipe.fine_tune if recipe else 0 for recipe in recipes]
    assert depths == sorted(depths)
    assert set(depths) == {0, 1, 2, 3}
