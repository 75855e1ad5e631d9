"""When the confirmation rows turn a search's find down."""

import numpy as np
import pytest

from cnntrans_tf.search.confirmation import Answers, Confirmation
from cnntrans_tf.search.predictions import Predictions


def answers(rows, wrong, sure_when_right, sure_when_wrong):
    truth = np.full(len(rows), sure_when_right)
    truth[wrong] = 1 - sure_when_wrong
    second = np.where(rows.targets == 1, truth, 1 - truth)
    probabilities = np.stack([1 - second, second], axis=1)
    return Answers(probabilities.argmax(axis=1), Predictions(rows.rows, probabilities))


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
    confirmation = Confirmation(rows, "accuracy", answers(rows, slice(20), 0.8, 0.8))
    finalist = answers(rows, wrong, 0.9, sure_when_wrong)
    assert confirmation.is_better(finalist) == is_better
    assert confirmation.is_worse(finalist) == is_worse
    check = confirmation.compare(finalist)
    assert check["baseline_brier"] == pytest.approx(0.8 * 2 * 0.2**2 + 0.2 * 2 * 0.8**2)
    assert (check["finalist_brier"] < check["baseline_brier"]) == (
        is_better or sure_when_wrong < 0.6
    )
