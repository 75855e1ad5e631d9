"""Ranking trials, and when the confirmation rows turn a search's find down."""

import numpy as np
import pytest
from scipy.special import softmax

from cnntrans_tf.search.ranking import Answers, Confirmation, Ranking
from cnntrans_tf.search.rows import SearchFeatures
from cnntrans_tf.training.candidate import HeldOut


def answers(rows, wrong, sure_when_right, sure_when_wrong):
    truth = np.full(len(rows), sure_when_right)
    truth[wrong] = 1 - sure_when_wrong
    second = np.where(rows.targets == 1, truth, 1 - truth)
    probabilities = np.stack([1 - second, second], axis=1)
    return Answers(probabilities.argmax(axis=1), HeldOut(rows, probabilities, "validation"))


@pytest.mark.parametrize(
    ("wrong", "sure_when_wrong", "is_better", "is_worse"),
    [
        (slice(20, 38), 0.9, True, False),
        (slice(20, 40), 0.9, False, False),
        # Two rows behind, of 42 on which the models differ, is chance.
        (slice(20, 42), 0.55, False, False),
        (slice(20, 42), 0.9, False, True),
        # Eight rows behind, of eight, is not. Good probabilities do not make up for it.
        (slice(28), 0.55, False, True),
    ],
)
def test_a_lag_counts_unless_it_is_chance_and_the_probabilities_are_better(
    stacks, wrong, sure_when_wrong, is_better, is_worse
):
    rows = stacks(rows=100, classes=2)
    finalist = answers(rows, wrong, 0.9, sure_when_wrong)
    check = Confirmation.of(rows, "accuracy", finalist, answers(rows, slice(20), 0.8, 0.8))
    assert (check.is_better, check.is_worse) == (is_better, is_worse)
    assert check.baseline_brier == pytest.approx(0.8 * 2 * 0.2**2 + 0.2 * 2 * 0.8**2)
    assert (check.finalist_brier < check.baseline_brier) == (is_better or sure_when_wrong < 0.6)


def test_a_lead_on_few_rows_counts_for_less_than_on_many(stacks):
    rows = stacks(rows=3000)
    features = SearchFeatures(rows, np.repeat(["validation", "train"], [30, 2970]))

    def evidence(strength, seed):
        noise = np.random.default_rng(seed).normal(size=(len(rows), 3))
        return strength * (strength * rows.indicators() + noise)

    def predicted(logits):
        return HeldOut(rows.take(slice(len(logits))), softmax(logits, axis=1), "validation")

    default = evidence(1, 0)
    alone, beside = Ranking(features), Ranking(features, predicted(default))
    level = beside.score(predicted(default))
    assert level == pytest.approx(np.square(softmax(default, 1) - rows.indicators()).sum(1).mean())
    sure = predicted(default + evidence(0.5, 1))
    tries = (default[:30] + np.random.default_rng(n).normal(0, 1, (30, 3)) for n in range(300))
    lucky = min(map(predicted, tries), key=alone.score)
    assert alone.score(lucky) < alone.score(sure)
    assert beside.score(sure) < beside.score(lucky) < level
