"""Each tuner's oracle."""

import keras_tuner

from cnntrans_tf.recipe import VALIDATIONS
from cnntrans_tf.search.keras_tuner.durable_oracles import OBJECTIVE, Durable, DurableBrackets
from cnntrans_tf.search.keras_tuner.guided_oracle import GuidedOracle
from cnntrans_tf.search.keras_tuner.oracle import BayesianHyperbandOracle
from cnntrans_tf.search.space import Space


class _Bayesian(DurableBrackets, BayesianHyperbandOracle):
    pass


class _Hyperband(DurableBrackets, keras_tuner.oracles.HyperbandOracle):
    pass


class _Random(Durable, keras_tuner.oracles.RandomSearchOracle):
    pass


def make_oracle(tuner: str, seed: int, space: Space, rows: int) -> Durable:
    """One that has no end of its own, for a name in `TUNERS` and trials on so many `rows`."""
    options = {
        "objective": keras_tuner.Objective(OBJECTIVE, "min"),
        # KerasTuner counts its seed up with each draw, so near seeds would share their draws.
        "seed": 1 + 1_000_003 * seed,
        "max_consecutive_failed_trials": 2**31,
    }
    if tuner == "random":
        oracle: Durable = _Random(max_trials=None, **options)
    else:
        bayesian = GuidedOracle if space.blends else _Bayesian
        kind = _Hyperband if tuner == "hyperband" else bayesian
        oracle = kind(max_epochs=VALIDATIONS, hyperband_iterations=None, **options)
    oracle.space, oracle.rows, oracle.verbose = space, rows, 0
    return oracle
