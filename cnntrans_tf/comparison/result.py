"""From cross-validated runs to scores, tests and a verdict."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from cnntrans_tf import metrics
from cnntrans_tf.backbone.backbone import BackboneDescription
from cnntrans_tf.comparison.cross_validation import Outcome
from cnntrans_tf.errors import option
from cnntrans_tf.recipe import Options

FORMAT_VERSION = 1
ALPHA = 0.05
ASO_THRESHOLD = 0.2
MIN_SEEDS = 5


class Spread(TypedDict):
    mean: float
    std: float | None


# The task's two scores as a `Spread` each, such as `accuracy`, and `parameters` and `seconds`.
HeadSummary = dict[str, Any]


class Pair(TypedDict):
    """`a`'s lead over `b` in accuracy."""

    a: str
    b: str
    difference: float
    interval: list[float]
    eps_min: float
    winner: str | None


class Settings(TypedDict, total=False):
    """`solved` names the heads that have no gradient."""

    first_seed: int
    backbone: BackboneDescription | None
    backbones: dict[str, BackboneDescription]
    solved: list[str]
    recipes: dict[str, Options]


class Design(Settings):
    rows: dict[str, int]
    folds: int
    seeds: int
    enough_seeds: bool
    alpha: float
    aso_threshold: float
    reused_runs: int
    metrics: dict[str, str]  # The two scores' keys, with their titles.


@dataclasses.dataclass(frozen=True)
class Comparison:
    """The result for one data set, or for several pooled.

    Attributes:
        verdict: The conclusion, in plain words.
        winner: The head that beats every other, or None.
        scores: Each head's accuracy for each seed, one data set after another. For a regressor, R²
            takes the place of accuracy throughout, and Spearman's correlation that of macro-F1.
        heads: Each head's mean and spread of accuracy and macro-F1, parameters and seconds,
            with the most accurate head first.
        aso: `aso[a][b]` is `eps_min` for the claim that a beats b.
        pairs: Each pair's difference in accuracy, its interval over rows, and its winner.
        protocol: The rows, folds, seeds and settings, and how many runs were reused.
        datasets: Each data set's own result, where several were pooled.
    """

    verdict: str
    winner: str | None
    scores: dict[str, list[float]]
    heads: dict[str, HeadSummary]
    aso: dict[str, dict[str, float | None]]
    pairs: list[Pair]
    protocol: Design
    datasets: dict[str, "Comparison"]

    def to_dict(self) -> dict[str, object]:
        return {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)}


@dataclasses.dataclass(frozen=True)
class Tally:
    """One head on one data set: a score for each seed, and each row's share of right answers."""

    accuracy: np.ndarray
    macro_f1: np.ndarray
    correct: np.ndarray
    parameters: int
    seconds: float


def too_few_seeds(seeds: int) -> str:
    return (
        f"No verdict: a test of significance needs at least {MIN_SEEDS} runs of each head, one "
        f"for each seed, and this has {seeds}. Use {option('seeds', MIN_SEEDS)}."
    )


def judge(outcomes: Mapping[str, Outcome], settings: Settings | None = None) -> Comparison:
    """Pools `outcomes`, which must have the same heads and the same number of seeds."""
    sets = list(outcomes.values())
    tallies = {head: [tally(outcome, head) for outcome in sets] for head in sets[0].runs}
    accuracy = {head: np.array([t.accuracy for t in parts]) for head, parts in tallies.items()}
    ranking = sorted(accuracy, key=lambda head: -accuracy[head].mean())
    task = sets[0].features.task
    names = [metric.replace("-", "_") for metric in task.compared]
    heads = {head: _summary(tallies[head], names) for head in ranking}
    seeds = len(sets[0].test_rows)

    couples = list(itertools.combinations(ranking, 2))
    aso = {
        a: {
            b: None if a == b else metrics.aso(accuracy[a], accuracy[b], ALPHA, len(couples))
            for b in heads
        }
        for a in heads
    }
    pairs: list[Pair] = []
    for a, b in couples:
        gaps = [x.correct - y.correct for x, y in zip(tallies[a], tallies[b], strict=True)]
        keys = [outcome.features.split_groups for outcome in sets]
        interval = metrics.paired_interval(gaps, keys, ALPHA / len(couples))
        eps_min = aso[a][b]
        assert eps_min is not None
        wins = seeds >= MIN_SEEDS and eps_min < ASO_THRESHOLD and interval[0] > 0
        pairs.append(
            {
                "a": a,
                "b": b,
                "difference": float(np.mean([gap.mean() for gap in gaps])),
                "interval": list(interval),
                "eps_min": eps_min,
                "winner": a if wins else None,
            }
        )
    winner, verdict = _verdict(ranking[0], pairs, seeds, task.titles[0])
    protocol: Design = {
        "rows": {name: len(outcome.features) for name, outcome in outcomes.items()},
        "folds": len(sets[0].test_rows[0]),
        "seeds": seeds,
        "enough_seeds": seeds >= MIN_SEEDS,
        "alpha": ALPHA,
        "aso_threshold": ASO_THRESHOLD,
        "reused_runs": sum(outcome.reused for outcome in sets),
        "metrics": dict(zip(names, task.titles, strict=False)),
        **(settings or {}),
    }
    scores = {head: values.ravel().tolist() for head, values in accuracy.items()}
    apart = {name: judge({name: one}) for name, one in outcomes.items()} if len(sets) > 1 else {}
    return Comparison(verdict, winner, scores, heads, aso, pairs, protocol, apart)


def tally(outcome: Outcome, head: str) -> Tally:
    truth = outcome.features.targets
    task = outcome.features.task
    classes = outcome.features.spec.num_classes
    correct = np.zeros(len(truth))
    by_seed = []
    for parts, runs in zip(outcome.test_rows, outcome.runs[head], strict=True):
        scores = []
        for rows, run in zip(parts, runs, strict=True):
            agreement = task.agreement(truth[rows], run.predictions, classes)
            correct[rows] += agreement.right
            scores.append([agreement.score(metric) for metric in task.compared])
        by_seed.append(np.mean(scores, axis=0))
    every = [run for runs in outcome.runs[head] for run in runs]
    seconds = float(np.mean([run.seconds for run in every]))
    accuracy, macro_f1 = np.transpose(by_seed)
    return Tally(accuracy, macro_f1, correct / len(by_seed), every[0].parameters, seconds)


def _summary(tallies: Sequence[Tally], names: Sequence[str]) -> HeadSummary:
    def spread(scores: list[np.ndarray]) -> Spread:
        by_seed = np.mean(scores, axis=0)
        deviation = float(by_seed.std(ddof=1)) if len(by_seed) > 1 else None
        return {"mean": float(by_seed.mean()), "std": deviation}

    return {
        names[0]: spread([tally.accuracy for tally in tallies]),
        names[1]: spread([tally.macro_f1 for tally in tallies]),
        "parameters": max(tally.parameters for tally in tallies),
        "seconds": float(np.mean([tally.seconds for tally in tallies])),
    }


def _verdict(best: str, pairs: list[Pair], seeds: int, title: str) -> tuple[str | None, str]:
    if not pairs:
        return (
            None,
            f"No verdict: {best} is the only head. Name two or more with {option('heads')}.",
        )
    if seeds < MIN_SEEDS:
        return None, too_few_seeds(seeds)
    beaten = [pair["b"] for pair in pairs if pair["winner"] == best]
    level = [pair["b"] for pair in pairs if pair["a"] == best and not pair["winner"]]
    if not level:
        return best, f"{best} is the winner: it beats {_listed(beaten)}."
    also = f" It does beat {_listed(beaten)}." if beaten else ""
    return None, (
        f"No clear winner: {best} has the highest mean {title}, but its lead over "
        f"{_listed(level)} could be chance.{also}"
    )


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
