"""Bayesian Hyperband for the space `all`, whose kinds of head cannot share a bracket."""

from collections.abc import Mapping
from typing import Any

import keras_tuner
import numpy as np

from cnntrans_tf.search import default_space
from cnntrans_tf.search.oracles import BayesianOracle, BracketOracle, RandomOracle, SearchOracle
from cnntrans_tf.search.space import Space
from cnntrans_tf.search.trial import TrialValues

# Tuning gains most, so it gets every second bracket.
_TURNS = ("tokens", "solved", "tokens", "trained")


class GuidedOracle(BayesianOracle):
    """Each bracket holds one kind of head, and opens with configurations known to be good."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        # Whole runs come first, since a tight budget buys one bracket. A tuned run's first steps
        # favour too high a rate, or a head that gives every row the same answer.
        self._current_bracket = 0
        self._brackets.clear()
        self._start_new_bracket()

    def _get_size(self, bracket_num: int, round_num: int) -> int:
        """Brackets of 6, 3 and 2 trials, half of stock's, so that every kind gets an early turn."""
        return -(-2 * self.factor ** (bracket_num - round_num) // (bracket_num + 1))

    def _random_values(self) -> TrialValues | None:
        number = self._current_iteration * self._get_num_brackets() - self._current_bracket
        random = np.random.default_rng([self._seed_state, len(self.trials)])
        for turn in range(number, number + len(_TURNS)):  # One with nothing to try is passed over.
            kind = _TURNS[turn % len(_TURNS)]
            if known := next(filter(self._is_open, self._known_good(kind)), None):
                return known
            own = [trial for trial in self.completed() if self.space.kind(trial.values) == kind]
            parents = [*sorted(own, key=lambda trial: trial.rank)[:2], *own[-1:]]
            drawn = self._candidates(random, [trial.values for trial in parents])
            drawn = [values for values in drawn if self.space.kind(values) == kind]
            if drawn:
                return self._choose(random, drawn)
        return super()._random_values()

    def _is_open(self, values: TrialValues) -> bool:
        return self.allows(values) and not self._duplicate(values)

    def _known_good(self, kind: str) -> list[TrialValues]:
        num_layers, hidden_dim = self.space.shape
        trials = default_space.known_good_frozen(num_layers)
        if depths := [str(layers) for _, layers in self.space.tunings()]:
            for effort in default_space.tuning_effort(depths, self.rows):
                tuned = default_space.known_good_tuning(effort, self.rows, hidden_dim)
                if self.allows(self._nearest(tuned[0])):
                    trials += tuned
                    break
        found = [(fields["head"], self._nearest(fields)) for fields in trials]
        return [v for head, v in found if v["head"] == head and self.space.kind(v) == kind]

    def _nearest(self, fields: Mapping[str, Any]) -> TrialValues:
        """The values most like these, within a space that the user may have narrowed."""
        values: TrialValues = {}
        for hp in self.hyperparameters.space:
            if all(condition.is_active(values) for condition in hp.conditions):
                values[hp.name] = _nearest_value(hp, fields.get(hp.name.rpartition("/")[2]))
        return values


def oracle_class(tuner: str | None, space: Space) -> type[SearchOracle]:
    bayesian = GuidedOracle if len(space.preset.kinds) > 1 else BayesianOracle
    stock: dict[str | None, type[SearchOracle]] = {
        "random": RandomOracle,
        "hyperband": BracketOracle,
    }
    return stock.get(tuner, bayesian)


def _nearest_value(hp: "keras_tuner.src.engine.hyperparameters.HyperParameter", wanted: Any) -> Any:
    if hasattr(hp, "min_value"):
        if wanted is None:
            return hp.prob_to_value(0.5)
        return type(hp.min_value)(min(max(wanted, hp.min_value), hp.max_value))
    if getattr(hp, "ordered", False) and isinstance(wanted, int | float):
        return min(hp.values, key=lambda value: abs(value - wanted))
    return wanted if wanted in hp.values else hp.default
