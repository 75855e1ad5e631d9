"""The time that a search sets aside for its end."""

from types import SimpleNamespace

import pytest
from keras_tuner import HyperParameters

from cnntrans_tf.search.closing import Closing
from cnntrans_tf.search.finalist import Ensemble, Member
from cnntrans_tf.search.keras_tuner.durable_oracles import Trial


@pytest.fixture
def trial():
    """Its 100 seconds on 500 rows make a refit on 1,000 rows take 200."""
    trial = Trial(HyperParameters())
    facts = {"rows": 500, "steps": 60, "epochs": 12, "kept_epoch": 12, "seconds": 100}
    facts |= {"setup_seconds": 0, "build_seconds": 0, "scoring_seconds": 0}
    for name, value in facts.items():
        trial.metrics.register(name, "min")
        trial.metrics.update(name, value)
    return trial


@pytest.mark.parametrize(
    ("budget", "left", "averages", "reserved"),
    [
        (600, 300, False, 200),
        (600, 190, False, 200),
        (600, 150, False, 0),
        (400, 300, False, 0),
        (1200, 600, True, 400),
        (1200, 300, True, 200),
        (600, 500, True, 200),
    ],
)
def test_time_is_kept_only_for_a_refit_that_will_run(
    monkeypatch, trial, budget, left, averages, reserved
):
    monkeypatch.setattr(Closing, "_would_join", lambda self, trial: True)
    monkeypatch.setattr(Closing, "_like", lambda self, trial: [trial])
    closing = Closing(
        runner=SimpleNamespace(features={"validation": range(150)}, can_average=lambda _: averages),
        oracle=SimpleNamespace(nominees=lambda: [trial]),
        baseline=None,
        frozen=None,
        data=SimpleNamespace(train=range(1000)),
        wanted=None,
        clock=SimpleNamespace(budget=budget, left=left),
    )
    assert closing.seconds() == pytest.approx(reserved)


@pytest.mark.parametrize(("left", "runs_again"), [(199, True), (150, False)])
def test_a_second_refit_is_not_dropped_for_a_second_too_few(monkeypatch, trial, left, runs_again):
    clock, allowed = SimpleNamespace(budget=1200, left=left + 200), []

    def refit(trial, rows, has_time):
        clock.left -= 200
        allowed.append(has_time(200))

    monkeypatch.setattr("cnntrans_tf.search.finalist.is_midway", lambda *_: False)
    ensemble = SimpleNamespace(
        members=[Member({"trial": 0}, None, None, trial)],
        mix=SimpleNamespace(shares={"trial 0": 1}),
        runner=SimpleNamespace(refit=refit, assignment=SimpleNamespace(space=None)),
    )
    Ensemble.refit(ensemble, range(1000), clock)
    assert allowed == [runs_again]
