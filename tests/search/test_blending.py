"""Ranking and blending, on predictions whose worth is known."""

import numpy as np
import pytest
from scipy.special import softmax

from cnntrans_tf.search.blending import add_member, start_mix
from cnntrans_tf.search.predictions import Predictions
from cnntrans_tf.search.ranking import Ranking


def evidence(rows, strength, seed):
    """Exact log odds from a noisy look at each label. Independent looks add up."""
    noise = np.random.default_rng(seed).normal(size=(len(rows), 3))
    return strength * (strength * np.eye(3)[rows.targets] + noise)


def predicted(rows, logits):
    return Predictions(rows.rows, softmax(logits, axis=1))


def test_independent_evidence_is_added_up(stacks):
    rows = stacks(rows=4000)
    first, second = evidence(rows, 1, 0), evidence(rows, 1, 1)
    mix = start_mix("a", predicted(rows, first), rows)
    # The second is three times too sure of itself.
    mix = add_member(mix, "b", predicted(rows, 3 * second), rows, is_tuned=False)
    assert mix.weights == pytest.approx({"a": 1, "b": 1 / 3}, rel=0.12)
    expected = softmax(mix.weights["a"] * first + mix.weights["b"] * 3 * second, axis=1)
    np.testing.assert_allclose(mix.predictions.probabilities, expected, atol=1e-6)


def test_a_member_must_earn_its_place(stacks):
    rows = stacks(rows=300)
    first = evidence(rows, 1.5, 0)
    mix = start_mix("a", predicted(rows, first), rows)
    again = predicted(rows, first)
    assert add_member(mix, "b", again, rows, is_tuned=False) is mix
    # Where the rows cannot tell, a tuned model has the mean of the shares from 0 to 0.9.
    assert add_member(mix, "b", again, rows, True).shares["b"] == pytest.approx(0.45, abs=0.01)
    useless = predicted(rows, evidence(rows, 0.01, 1))
    assert add_member(mix, "b", useless, rows, is_tuned=True) is mix
    noisier = predicted(rows, first + np.random.default_rng(1).normal(0, 3, first.shape))
    assert add_member(mix, "b", noisier, rows, is_tuned=True) is mix


def test_a_lead_on_few_rows_counts_for_less_than_on_many(stacks):
    rows = stacks(rows=3000)
    train, validation = rows.take(slice(30, None)), rows.take(slice(30))
    parts, default = {"train": train, "validation": validation}, evidence(rows, 1, 0)
    ranking = Ranking(parts, predicted(rows, default))
    assert ranking.score(predicted(rows, default)) == ranking.level
    truth = np.eye(3)[rows.targets]
    assert ranking.level == pytest.approx(np.square(softmax(default, 1) - truth).sum(1).mean())

    sure = predicted(rows, default + evidence(rows, 0.5, 1))
    tries = (default[:30] + np.random.default_rng(n).normal(0, 1, (30, 3)) for n in range(300))
    lucky = min((predicted(validation, logits) for logits in tries), key=Ranking(parts).score)
    assert Ranking(parts).score(lucky) < Ranking(parts).score(sure)
    assert ranking.score(sure) < ranking.score(lucky) < ranking.level
