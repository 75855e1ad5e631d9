"""What mattered in a search, for its summary and its page."""

from collections.abc import Sequence
from typing import Any

from cnntrans_tf.data.table import Row
from cnntrans_tf.search.finalist import Ensemble
from cnntrans_tf.search.predictions import Predictions
from cnntrans_tf.search.ranking import Ranking
from cnntrans_tf.search.references import Reference

_MAX_VALUES = 8


def gains(baseline: Reference, frozen: Reference, ensemble: Ensemble) -> list[Row]:
    """The validation scores after each choice, from the baseline to the whole blend."""
    validation, ranking = frozen.features["validation"], Ranking(frozen.features)

    def after(choice: str, predictions: Predictions | None, latency: float | None) -> Row:
        assert predictions is not None
        scores = {"accuracy": predictions.accuracy(validation), "brier": ranking.score(predictions)}
        return {"choice": choice, **scores, "latency": latency}

    steps = [after("the baseline", baseline.predictions, baseline.row["latency"])]
    for member, mix in zip(ensemble.members, ensemble.stages, strict=True):
        if member.trial:
            latency = ensemble.latency if mix is ensemble.mix else None
            tuned = f", tuning {n} layer(s)" if (n := member.row["options"]["fine_tune"]) else ""
            choice = f"with {member.name}: {member.row['head']}{tuned}"
            steps.append(after(choice, mix.predictions, latency))
        elif frozen is not baseline:
            choice = f"the default head on {frozen.row['backbone']}"
            steps.append(after(choice, frozen.predictions, frozen.row["latency"]))
    return steps


def choices(leaderboard: Sequence[Row]) -> list[dict[str, Any]]:
    """For the head, and each option of the best one with a few values: each value's best score."""
    rows = [row for row in leaderboard if row["failure"] is None]
    best: dict[str, dict[str, float]] = {}
    for row in rows:  # The first to have a value is its best.
        options = row["options"] if row["head"] == rows[0]["head"] else {}
        for field, value in {"head": row["head"], **options}.items():
            text = f"{value:.2g}" if isinstance(value, float) else str(value)
            best.setdefault(field, {}).setdefault(text, row["brier"])
    return [
        {"field": field, "brier": values}
        for field, values in best.items()
        if 1 < len(values) <= _MAX_VALUES
    ]
