"""The rules of the race between backbones, on made-up losses."""

import math

import numpy as np
import pytest

from cnntrans_tf.ensemble.successive_halving import Entrant, successive_halving

SIZES = (200, 600, 1800)


def run(*entries, guess=0.69, allowance=math.inf):
    """From each one's mean loss and cost a row, the winner's place and the rows that each got."""

    def entrant(number, loss, price):
        def score(size):
            noise = np.random.default_rng(number).normal(0, 0.3, size)
            return loss + noise - noise.mean()

        return Entrant(str(number), score, lambda size: price * size)

    entrants = [entrant(number, *entry) for number, entry in enumerate(entries)]
    winner = successive_halving(entrants, SIZES, lambda size: np.full(size, guess), allowance)
    return int(winner.name), [len(each.losses) for each in entrants]


def test_a_clear_loser_drops_out_early_and_a_close_one_later():
    # Two standard errors of a difference are 0.06 on 200 rows, 0.035 on 600 and 0.02 on 1,800.
    assert run((0.5, 1), (0.345, 8), (0.3, 8)) == (2, [200, 600, 600])
    assert run((0.5, 1), (0.3, 8)) == (1, [200, 200])


@pytest.mark.parametrize(
    ("loss", "price", "winner"), [(0.308, 1, 0), (0.315, 1, 1), (0.308, 7.9, 1)]
)
def test_the_cheaper_of_two_that_are_level(loss, price, winner):
    assert run((loss, price), (0.3, 8)) == (winner, [1800, 1800])


def test_on_a_hard_task_a_small_gap_is_not_level():
    assert run((0.66, 1), (0.65, 8))[0] == 1


def test_within_an_allowance_a_dear_rival_drops_out_and_a_cheap_one_goes_on():
    entries = (0.32, 1), (0.3, 8), (0.31, 8)
    assert run(*entries) == (1, [1800, 1800, 1800])
    assert run(*entries, allowance=2400) == (1, [600, 600, 200])
    assert run(*entries, allowance=0) == (1, [200, 200, 200])
