"""The time that a search sets aside for its end."""

from types import SimpleNamespace

import pytest
from keras_tuner import HyperParameters

from cnntrans_tf.search.closing import Closing
from cnntrans_tf.search.keras_tuner.durable_oracles import Trial


@pytest.mark.parametrize(
    ("budget", "left", "reserved"),
    [(600, 300, 200), (600, 190, 200), (600, 150, 0), (400, 300, 0)],
)
def test_time_is_kept_only_for_a_refit_that_will_run(monkeypatch, budget, left, reserved):
    # 100 seconds on half of the rows make a refit of 200.
    trial = Trial(HyperParameters())
    facts = {"rows": 500, "steps": 60, "epochs": 12, "seconds": 100}
    facts |= {"setup_seconds": 0, "build_seconds": 0, "scoring_seconds": 0}
    for name, value in facts.items():
        trial.metrics.register(name, "min")
        trial.metrics.update(name, value)
    monkeypatch.setattr(Closing, "_would_join", lambda self, trial: True)
    monkeypatch.setattr(Closing, "_like", lambda self, trial: [trial])
    closing = Closing(
        runner=SimpleNamespace(features={"validation": range(150)}),
        oracle=SimpleNamespace(nominees=lambda: [trial]),
        baseline=None,
        frozen=None,
        data=SimpleNamespace(train=range(1000)),
        wanted=None,
        clock=SimpleNamespace(budget=budget, left=left),
    )
    assert closing.seconds() == pytest.approx(reserved)
