import itertools

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import f1_score

from cnntrans_tf import InputError
from cnntrans_tf.metrics import aso, paired_interval, violation_ratio
from cnntrans_tf.metrics.intervals import accuracy_interval, f1_interval
from cnntrans_tf.metrics.scores import score_agreement
from cnntrans_tf.tasks.single_label import SINGLE_LABEL


def score(truth, chosen, classes):
    return score_agreement(SINGLE_LABEL.agreement(truth, chosen, len(classes)), classes)


def test_scores_by_hand():
    result = score(np.array([0, 0, 0, 1, -1]), np.array([0, 0, 1, 1, 0]), ["a", "b", "c"])
    assert (result["accuracy"], result["rows"], result["unseen_label_rows"]) == (0.6, 5, 1)
    # F1 is 2/3 for a, 2/3 for b and 0 for the unseen label. The class c does not occur.
    assert result["macro_f1"] == pytest.approx(4 / 9)
    assert result["per_class"]["b"] == pytest.approx(
        {"precision": 0.5, "recall": 1, "f1": 2 / 3, "rows": 1}
    )
    assert result["accuracy_interval"] == pytest.approx([0.2307, 0.8824], abs=1e-4)


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ([4, 5, 6], [1, 2, 3], 0),
        ([3, 1, 2], [1, 2, 3], 0.5),
        ([0.1 + 0.2], [0.3], 0.5),
        # B - A is +1, 0, -3 over the thirds.
        ([1, 4, 9], [2, 4, 6], 1 / 10),
        # B - A is +1 on (0, 1/3), +2 on (1/3, 1/2), -2 on (1/2, 2/3) and -1 on (2/3, 1).
        ([0, 4], [1, 2, 3], 0.5),
        # B - A is +1 on the first quarter, and -2 on the rest.
        ([1, 4, 4, 4], [2], 1 / 13),
    ],
)
def test_violation_ratio_by_hand(a, b, expected):
    assert violation_ratio(a, b) == pytest.approx(expected)
    assert violation_ratio(b, a) == pytest.approx(1 - expected)


def test_aso_when_no_resample_can_change_the_order():
    assert aso([6, 7, 8, 9, 10], [1, 2, 3, 4, 5]) == 0
    assert aso([1, 2, 3, 4, 5], [6, 7, 8, 9, 10]) == 1
    assert aso([1] * 5, [1] * 5) == 0.5


@pytest.mark.parametrize(("comparisons", "z"), [(1, 1.6449), (10, 2.5758)])
def test_aso_against_every_possible_resample(comparisons, z):
    a, b = [1, 6, 7], [2]
    gaps = 2 - np.array(list(itertools.product(a, repeat=3)))
    spread = np.std(np.sum(np.maximum(gaps, 0) ** 2, 1) / np.sum(gaps**2, 1))
    bounds = [aso(a, b, comparisons=comparisons, seed=seed) for seed in range(20)]
    assert np.mean(bounds) == pytest.approx(1 / 42 + z * spread, rel=0.04)


def test_pooled_runs_are_resampled_within_their_data_set():
    b = np.array([[0.40, 0.41, 0.42, 0.41, 0.40], [0.90, 0.91, 0.92, 0.91, 0.90]])
    assert aso(b + 0.05, b) == 0
    assert aso((b + 0.05).ravel(), b.ravel()) > 0.2


def test_aso_refuses_missing_scores():
    with pytest.raises(InputError, match="finite"):
        aso([1, float("nan")], [1, 2])


def test_the_paired_interval_matches_the_normal_one():
    differences = np.repeat([1, -1, 0], [300, 200, 1500])
    half = 1.96 * differences.std() / 2000**0.5
    assert paired_interval([differences]) == pytest.approx((0.05 - half, 0.05 + half), abs=1.5e-3)
    # Four copies of each row are no more evidence than one.
    copies = paired_interval([np.tile(differences, 4)], [np.tile(np.arange(2000), 4)])
    assert copies == pytest.approx((0.05 - half, 0.05 + half), abs=1.5e-3)
    assert paired_interval([np.ones(10), np.zeros(1000)]) == (0.5, 0.5)


def test_rows_that_are_all_right_still_leave_doubt():
    labels = np.arange(60) % 3
    interval = f1_interval(SINGLE_LABEL.agreement(labels, labels, 3), "macro-f1")
    # Wilson's bound for 20 of 20 is 0.8389, which is an F1 of 0.9124 for each of three classes.
    assert interval == pytest.approx([1 - (1 - 0.9124) / 3**0.5, 1], abs=1e-4)


def test_a_rare_class_that_is_always_missed_leaves_doubt():
    truth = np.repeat([0, 1], [995, 5])
    low, high = score(truth, np.zeros(1000, int), "ab")["macro_f1_interval"]
    # Wilson's bound for 0 of 5 is 0.4345, which is an F1 of 0.606 for one of two classes.
    assert (low, high) == pytest.approx((0.4975, 0.4987 + 0.606 / 2), abs=2e-3)


@pytest.mark.parametrize("shares", [[0.97, 0.03], [0.5, 0.3, 0.15, 0.05]])
def test_the_macro_f1_interval_covers_the_truth(shares):
    random, count = np.random.default_rng(0), len(shares)

    def draw(rows):
        truth = random.choice(count, rows, p=shares)
        guesses = random.choice(count, rows, p=shares)
        return truth, np.where(random.random(rows) < 0.6, truth, guesses)

    true = f1_score(*draw(300_000), average="macro")
    ends = [f1_interval(SINGLE_LABEL.agreement(*draw(200), count), "macro-f1") for _ in range(900)]
    assert np.mean([low <= true <= high for low, high in ends]) > 0.92


def test_copies_of_a_row_are_no_more_evidence_than_it():
    right = np.arange(50) < 35
    copies = accuracy_interval(np.tile(right, 3), np.tile(np.arange(50), 3))
    assert copies == pytest.approx(tuple(binomtest(35, 50).proportion_ci(method="wilson")))
