"""A trial's result does not depend on what was traced before it, or on where it was paused."""

import keras_tuner
import numpy as np
import pytest

import cnntrans_tf as ct
from cnntrans_tf.data import as_examples
from cnntrans_tf.migrations import SearchRules
from cnntrans_tf.search import Space
from cnntrans_tf.search.hypermodel import declare_space
from cnntrans_tf.search.rows import SearchRows
from cnntrans_tf.search.trial import Trial
from cnntrans_tf.search.trial_runner import TrialRunner
from cnntrans_tf.search.workers import WorkerContext
from cnntrans_tf.training.candidate import Guidance
from cnntrans_tf.training.data import TrainingData
from cnntrans_tf.training.gradient.spans import StateFiles, fit_span

import tiny_bert

pytestmark = pytest.mark.slow


@pytest.fixture
def runner_for(features, tmp_path):
    def make(space, rows=120):
        data = TrainingData(as_examples(*tiny_bert.rows(rows)))
        parts, space = SearchRows.divide(data, 0, SearchRules()), Space(space, features.spec.shape)
        runtime = features.origin.store.runtime
        context = WorkerContext(tmp_path, parts, space, features.backbone, runtime, None)
        return TrialRunner(context, parts.extract(context.store))

    return make


def run(runner, name, **values):
    defaults = declare_space(runner.space, keras_tuner.HyperParameters()).values
    trial = Trial(name, defaults | values)
    result = runner.run(trial, 1000)
    assert result.failure is None
    return result, runner.predictions(trial).probabilities


def test_a_traced_model_trains_as_a_new_one_does(runner_for, monkeypatch):
    runner = runner_for({"space": "all", "head": "tokens", "fine_tune": 1, "steps": 12})
    slow = {"tokens/learning_rate": 1e-3, "tokens/backbone_learning_rate": 1e-4}
    _, expected = run(runner, "new", **slow)
    monkeypatch.setattr("cnntrans_tf.training.gradient.fitting.compile_head", None)
    for name in slow:
        _, other = run(runner, name[7:], **{**slow, name: 1e-2})
        assert np.abs(other - expected).max() > 1e-3
    np.testing.assert_allclose(run(runner, "again", **slow)[1], expected, atol=1e-6)


def test_a_solved_trials_resource_is_rows(runner_for):
    runner = runner_for({"head": "kernel"}, rows=900)
    few, _ = run(runner, "few", **{"tuner/epochs": 6})
    whole, probabilities = run(runner, "whole", **{"tuner/epochs": 12})
    assert 2 * few.rows == whole.rows == pytest.approx(630, rel=0.05)
    assert len(probabilities) == 900


def test_a_paused_run_goes_on_from_its_last_state_and_not_its_best(stacks, tmp_path):
    """The validation labels are wrong, so the best epoch is the first. One batch holds all rows."""
    train = stacks()
    validation = ct.Features.from_arrays({"cls": train.to_numpy()}, (train.labels + 1) % 3)
    entry = ct.catalogue.find_head("softmax")
    changes = {
        "steps": 12,
        "batch_size": 90,
        "patience": 99,
        "schedule": "cosine",
        "averaging": 0.5,
    }
    recipe = entry.recipe("default", {**changes, "input_dropout": 0.0})

    def losses(span, states=None):
        head = ct.training.build_head(entry, train.spec, recipe)
        ct.training.compile_head(head, recipe, 1, train.spec)
        result = fit_span(head, train, Guidance(validation), recipe, 0, range(*span), states)
        return result.history["val_loss"]

    whole, file = losses((0, 8)), tmp_path / "state.npz"
    assert whole[0] < whole[3]
    parts = losses((0, 4), StateFiles(after=file)) + losses((4, 8), StateFiles(before=file))
    np.testing.assert_allclose(parts, whole, rtol=1e-4)
