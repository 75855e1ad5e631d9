"""Hyperband's schedule, with new trials proposed by a model of the scores so far."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras_tuner
import numpy as np
from scipy.stats import norm, rankdata
from sklearn.ensemble import ExtraTreesRegressor

from cnntrans_tf.recipe import VALIDATIONS
from cnntrans_tf.search.trial import TrialValues

_MIN_TRIALS = 5
_RANDOM_SHARE = 0.25  # Of proposals, so that a wrong model cannot trap the search.
_CANDIDATES = 300
_PARENTS = 3
_MUTATION = 0.25


class BayesianHyperbandOracle(keras_tuner.oracles.HyperbandOracle):
    """KerasTuner's Hyperband, but each new trial is the candidate of greatest expected improvement.

    A forest of randomised trees predicts a trial's rank from its values and its epochs. Trees suit
    a conditional space, where most values are absent from any one trial. A failed trial ranks last.
    The arguments are `HyperbandOracle`'s.
    """

    def allows(self, values: TrialValues) -> bool:
        """Whether the model may propose these values. Override it to rule some out."""
        return True

    def _random_values(self) -> TrialValues | None:
        """Hyperband calls this for every trial that is not a promotion."""
        random = np.random.default_rng([self._seed_state, len(self.trials)])
        seen, ranks = self._history()
        if len(seen) < _MIN_TRIALS:
            return super()._random_values()
        parents = [seen[place] for place in np.argsort(-ranks)[:_PARENTS]]
        candidates = self._candidates(random, parents)
        return self._choose(random, candidates) if candidates else super()._random_values()

    def _history(self) -> tuple[list[TrialValues], np.ndarray]:
        """Each ended trial's values, and its rank as a normal score."""
        ended = [t for t in self.trials.values() if t.status in ("COMPLETED", "FAILED")]
        sign = 1 if self.objective.direction == "max" else -1
        scores = [sign * t.score if t.status == "COMPLETED" else -np.inf for t in ended]
        ranks = norm.ppf(rankdata(scores) / (len(scores) + 1))
        return [trial.hyperparameters.values for trial in ended], ranks

    def _candidates(
        self, random: np.random.Generator, parents: Sequence[TrialValues]
    ) -> list[TrialValues]:
        """Every second one is a variation on a parent, and the first is not."""
        drawn = (
            self._draw(
                random, parents[number // 2 % len(parents)] if parents and number % 2 else {}
            )
            for number in range(_CANDIDATES)
        )
        return [each for each in drawn if not self._duplicate(each) and self.allows(each)]

    def _choose(self, random: np.random.Generator, candidates: list[TrialValues]) -> TrialValues:
        seen, targets = self._history()
        if len(seen) < _MIN_TRIALS or random.random() < _RANDOM_SHARE:
            return candidates[0]
        epochs = [int(values.get("tuner/epochs") or self.max_epochs) for values in seen]
        forest = ExtraTreesRegressor(
            50, max_features=0.7, bootstrap=True, random_state=random.integers(2**31)
        )
        forest.fit(list(map(self._encode, seen, epochs)), targets)
        points = np.array([self._encode(values, max(epochs)) for values in candidates])
        guesses = np.array([tree.predict(points) for tree in forest.estimators_])
        gain = guesses.mean(axis=0) - targets.max()
        spread = guesses.std(axis=0) + 1e-9
        improvement = gain * norm.cdf(gain / spread) + spread * norm.pdf(gain / spread)
        return candidates[int(improvement.argmax())]

    def _draw(self, random: np.random.Generator, parent: Mapping[str, Any]) -> TrialValues:
        """Random values, but for most of those that `parent` has."""
        values: TrialValues = {}
        for hp in self.hyperparameters.space:
            if all(condition.is_active(values) for condition in hp.conditions):
                kept = hp.name in parent and random.random() > _MUTATION
                values[hp.name] = parent[hp.name] if kept else hp.prob_to_value(random.random())
        return values

    def _encode(self, values: Mapping[str, Any], epochs: int) -> list[float]:
        point = [float(np.log(epochs))]
        for hp in self.hyperparameters.space:
            active = hp.name in values and all(c.is_active(values) for c in hp.conditions)
            if not getattr(hp, "ordered", True):
                point += [active and values[hp.name] == choice for choice in hp.values]
            else:
                point.append(hp.value_to_prob(values[hp.name]) if active else -1.0)
        return point


class BayesianHyperband(keras_tuner.Hyperband):
    """`keras_tuner.Hyperband` on a `BayesianHyperbandOracle`, with the same arguments.

    A promoted trial goes on from its last state.

    Args:
        hypermodel: A `HeadHyperModel`, or any other.
        objective: Such as `val_accuracy` or `val_calibrated_brier`.
        max_epochs: The length of a whole run, which is 12 for a `HeadHyperModel`.
        factor: One trial in so many is promoted from each round.
        hyperband_iterations: How often all the brackets are run. None is without end.
        seed: Seeds the proposals.
        kwargs: `keras_tuner.Hyperband`'s, such as `directory`.

    Example:
        ```python
        tuner = ct.search.BayesianHyperband(ct.search.HeadHyperModel(train.spec), "val_accuracy")
        tuner.search(train, validation_data=validation)
        ```
    """

    def __init__(
        self,
        hypermodel: keras_tuner.HyperModel | None = None,
        objective: str | keras_tuner.Objective | None = None,
        max_epochs: int = VALIDATIONS,
        factor: int = 3,
        hyperband_iterations: int | None = 1,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        names = ["hyperparameters", "tune_new_entries", "allow_new_entries"]
        names += ["max_retries_per_trial", "max_consecutive_failed_trials"]
        options = {name: kwargs.pop(name) for name in names if name in kwargs}
        oracle = BayesianHyperbandOracle(
            objective, max_epochs, factor, hyperband_iterations, seed, **options
        )
        keras_tuner.Tuner.__init__(self, oracle=oracle, hypermodel=hypermodel, **kwargs)
