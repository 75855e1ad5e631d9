"""The hypermodel under stock tuners, and our oracle."""

import keras_tuner
import numpy as np
import pytest

import cnntrans_tf as ct
from cnntrans_tf.search import BayesianHyperbandOracle, HeadHyperModel
from cnntrans_tf.search.oracles import OBJECTIVE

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
