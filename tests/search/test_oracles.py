"""What a search's oracle hands out, when its trials' results are made up."""

from pathlib import Path

import numpy as np
import pytest

from cnntrans_tf.recipe import tuning_rate
from cnntrans_tf.search.guided_oracle import oracle_class
from cnntrans_tf.search.space import Space
from cnntrans_tf.search.trial import TrialResult, trial_folder

SPACE = {"head": "softmax"}


def opened(folder, space=SPACE, tuner="hyperband", cost=lambda options: 0, width=768):
    space = Space(space, (12, width))
    oracle = oracle_class(tuner, space)(space, 700, lambda v: cost(space.configuration(v)[1]), 0)
    oracle.open(folder)
    return oracle


def step(oracle, score=lambda options: options["learning_rate"], is_due=False, **result):
    """Runs one trial, which leaves a checkpoint. A score of None fails it."""
    trial = oracle.begin("worker", lambda trial: is_due)
    head, options = oracle.space.configuration(trial.values)
    folder = trial_folder(Path(oracle._directory), trial.name)
    (folder / "checkpoint").touch()
    assert not trial.parent or (folder.with_name(f"trial_{trial.parent}") / "checkpoint").exists()
    brier = score(options)
    result = {"kept_epoch": trial.epochs.stop, "seconds": 10, "steps": 1, **result}
    oracle.end(
        trial.name, TrialResult(brier=brier, failure="No." if brier is None else None, **result)
    )
    return trial, head, options


@pytest.mark.slow
def test_few_checkpoints_are_kept_and_a_promoted_trial_always_finds_its_own(tmp_path):
    oracle, promotions = opened(tmp_path), 0
    for _ in range(70):
        trial, _, _ = step(
            oracle, lambda o: None if o["input_dropout"] > 0.35 else o["learning_rate"]
        )
        promotions += bool(trial.parent)
        assert len(list(tmp_path.glob("trials/*/checkpoint"))) <= 5
    assert promotions >= 14  # Two iterations promote 16, however many trials fail.
    assert (trial_folder(tmp_path, oracle.leaders()[0].name) / "checkpoint").exists()


def test_pruning_spares_a_trial_that_another_worker_is_running(tmp_path):
    oracle = opened(tmp_path)
    checkpoint = trial_folder(tmp_path, oracle.begin("other", bool).name) / "checkpoint"
    checkpoint.touch()
    step(oracle)
    assert checkpoint.exists()


@pytest.mark.parametrize("tuner", ["bayesian-hyperband", "random"])
def test_only_affordable_trials_are_proposed(tuner, tmp_path):
    oracle = opened(tmp_path, tuner=tuner, cost=lambda options: 2 - 4 * options["input_dropout"])
    assert min(step(oracle)[2]["input_dropout"] for _ in range(10)) >= 0.25


def test_the_best_trial_is_finished_when_time_is_short(tmp_path):
    oracle = opened(tmp_path)
    best, _, _ = min((step(oracle) for _ in range(3)), key=lambda each: each[2]["learning_rate"])
    trial, _, _ = step(oracle, is_due=True)
    assert (trial.parent, trial.epochs) == (best.name, range(2, 12))
    assert step(oracle, is_due=True)[0].parent is None


def test_a_trial_that_keeps_killing_the_process_is_given_up(tmp_path):
    step(opened(tmp_path))
    assert [opened(tmp_path).begin("worker", lambda trial: False).number for _ in range(4)] == [
        1,
        1,
        1,
        2,
    ]
    assert "died 3 times" in opened(tmp_path).ended()[1].result.failure


@pytest.mark.parametrize("width", [384, 768])
def test_a_tight_budget_buys_a_whole_run_that_tunes_as_train_would(tmp_path, width):
    oracle = opened(tmp_path, "all", None, lambda options: options["fine_tune"] / 4, width)
    trial, head, options = step(oracle, lambda options: 0.5)
    assert (head, options["fine_tune"], trial.epochs) == ("tokens", 4, range(12))
    assert options["backbone_learning_rate"] == tuning_rate(4, width)


def test_the_default_space_tries_every_kind_of_head_early(tmp_path):
    oracle = opened(tmp_path, "all", None)
    scores = np.random.default_rng(0)
    heads = {step(oracle, lambda options: scores.random())[1] for _ in range(18)}
    assert {"tokens", "kernel", "cnn-trans-enc"} <= heads
    assert len(oracle.nominees()) == 3


def test_a_tuned_trial_that_stopped_midway_gives_way_to_a_finished_one(tmp_path):
    oracle = opened(tmp_path, {"space": "all", "head": "tokens"}, None)
    nominated = []
    for score, epoch in [(0.3, 2), (0.1, 4), (0.4, 12), (0.2, 12), (0.15, 11)]:
        step(oracle, lambda options, score=score: score, kept_epoch=epoch)
        nominated += [trial.result.brier for trial in oracle.nominees()]
    assert nominated == [0.3, 0.1, 0.4, 0.2, 0.2]
