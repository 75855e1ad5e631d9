"""The hypermodel under stock tuners, and our oracle."""

import keras_tuner
import numpy as np
import pytest

import cnntrans_tf as ct
from cnntrans_tf.search import BayesianHyperbandOracle, HeadHyperModel, Space
from cnntrans_tf.search.keras_tuner.durable_oracles import OBJECTIVE
from cnntrans_tf.search.keras_tuner.oracles import make_oracle

import tiny_bert
from helpers import SUPPORT, output


@pytest.mark.slow
def test_a_stock_tuner(features, tmp_path):
    train, validation = features.split(0.2)
    space = {"head": "softmax", "steps": 12}
    tuner = keras_tuner.BayesianOptimization(
        HeadHyperModel(features.spec, space),
        "val_accuracy",
        2,
        seed=1,
        directory=tmp_path,
        num_initial_points=1,
    )
    tuner.search(train, validation_data=validation, verbose=0)
    assert [trial.status for trial in tuner.oracle.trials.values()] == ["COMPLETED"] * 2
    predicted = ct.heads.inputs.predict(tuner.get_best_models()[0], validation).argmax(axis=1)
    best = tuner.oracle.get_best_trials()[0].score
    assert np.mean(predicted == validation.labels) == pytest.approx(best)


@pytest.mark.slow
def test_hyperband_promotes_on_two_replicas(processes, data, bert, tmp_path):
    script = SUPPORT / "search_on_two_replicas.py"
    (process,) = processes({"command": [script, data, bert, tmp_path]})
    runs = output(process)["runs"]
    assert {(run["status"], run["replicas"]) for run in runs} == {("COMPLETED", 2)}
    assert [run["parent"] is not None for run in runs] == [False, False, True]
    # The optimiser and its two groups. There are 2 of the 24 steps between validations.
    assert [run["first"] for run in runs] == [[0] * 3, [0] * 3, [2] * 3]
    assert [run["last"] for run in runs] == [[2] * 3, [2] * 3, [4] * 3]
    assert output(process)["label"] in tiny_bert.TOPICS


def bowl():
    hp = keras_tuner.HyperParameters()
    hp.Choice("kind", ["a", "b", "c"])
    hp.Float("x", 0, 1)
    hp.Float("y", 0, 1, parent_name="kind", parent_values=["b"])
    return hp


def height(values):
    return (values["x"] - 0.3) ** 2 + ((values["y"] - 0.7) ** 2 if values["kind"] == "b" else 0.5)


def step(oracle, fails=lambda values: False):
    trial = oracle.create_trial("tuner")
    if fails(trial.hyperparameters.values):
        trial.status = "FAILED"
    else:
        oracle.update_trial(trial.trial_id, {OBJECTIVE: height(trial.hyperparameters.values)})
        trial.status = "COMPLETED"
    oracle.end_trial(trial)
    return trial


@pytest.mark.slow
def test_proposals_learn_from_scores(tmp_path):
    def late_scores(kind, seed):
        oracle = kind(
            keras_tuner.Objective(OBJECTIVE, "min"), 12, seed=seed, hyperparameters=bowl()
        )
        oracle._set_project_dir(tmp_path, f"{kind.__name__}{seed}")
        oracle.verbose = 0
        trials = [step(oracle) for _ in range(24)]
        return [t.score for t in trials[8:] if "tuner/trial_id" not in t.hyperparameters.values]

    ours, stock = (
        np.median([late_scores(kind, seed) for seed in (100, 2000, 30000)])
        for kind in (BayesianHyperbandOracle, keras_tuner.oracles.HyperbandOracle)
    )
    assert ours < stock / 4


def durable(folder, tuner="hyperband", load=lambda values: 0):
    oracle = make_oracle(tuner, 0, Space("stack", (4, 32)), 100)
    oracle.hyperparameters, oracle.load, oracle.closing = bowl(), load, lambda trial: False
    oracle._set_project_dir(folder, "trials")
    return oracle


@pytest.mark.slow
def test_pruning_keeps_every_checkpoint_that_is_promoted_later(tmp_path):
    oracle, kept, promotions = durable(tmp_path), set(), 0
    for _ in range(70):
        trial = step(oracle, fails=lambda values: values["x"] > 0.7)
        if parent := trial.hyperparameters.values.get("tuner/trial_id"):
            assert parent in kept
            promotions += 1
        kept = (kept | {trial.trial_id}) & oracle.needed()
        assert len(kept) <= 5
    assert promotions >= 14  # Two iterations promote 16, however many trials fail.
    assert oracle.best().trial_id in kept


def test_pruning_spares_a_trial_that_another_worker_is_running(tmp_path):
    oracle = durable(tmp_path)
    running = oracle.create_trial("other")
    step(oracle)
    assert running.trial_id in oracle.needed()


@pytest.mark.parametrize("tuner", ["bayesian-hyperband", "random"])
def test_only_affordable_trials_are_proposed(tuner, tmp_path):
    oracle = durable(tmp_path, tuner, load=lambda values: 2 - 2 * values["x"])
    assert min(step(oracle).hyperparameters["x"] for _ in range(10)) >= 0.5


def test_the_best_trial_is_finished_when_time_is_short(tmp_path):
    oracle = durable(tmp_path)
    best = min((step(oracle) for _ in range(3)), key=lambda trial: trial.score)
    oracle.closing = lambda trial: True
    values = step(oracle).hyperparameters.values
    span = (values["tuner/initial_epoch"], values["tuner/epochs"])
    assert (values["tuner/trial_id"], span) == (best.trial_id, (2, 12))
    assert "tuner/trial_id" not in step(oracle).hyperparameters.values


def test_a_trial_that_keeps_killing_the_process_is_given_up(tmp_path):
    step(durable(tmp_path))
    started = []
    for _ in range(4):
        oracle = durable(tmp_path)
        oracle.reload()
        started.append(oracle.create_trial("tuner").trial_id)
    assert [int(name) for name in started] == [1, 1, 1, 2]
    assert "died 3 times" in oracle.trials[started[0]].message
