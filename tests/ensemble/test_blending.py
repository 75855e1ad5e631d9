"""Blending, on predictions whose worth is known."""

import numpy as np
import pytest
from scipy.special import softmax

import cnntrans_tf as ct
from cnntrans_tf.ensemble.blending import fit_blend
from cnntrans_tf.training.candidate import Candidate, HeldOut


def evidence(rows, strength, seed):
    """Exact log odds from a noisy look at each label. Independent looks add up."""
    noise = np.random.default_rng(seed).normal(size=(len(rows), 3))
    return strength * (strength * np.eye(3)[rows.targets] + noise)


def candidate(name, rows, logits, **more):
    held = HeldOut(rows, softmax(logits, axis=1), "leave-one-out")
    return Candidate(name, ct.heads.Softmax(rows.spec), held, **more)


def names(rows, *candidates):
    return [member.name for member in fit_blend(candidates, rows).members]


def test_independent_evidence_is_added_up(stacks):
    rows = stacks(rows=4000)
    first, second = evidence(rows, 1, 0), evidence(rows, 1, 1)
    # The second is three times too sure of itself.
    mixture = fit_blend([candidate("a", rows, first), candidate("b", rows, 3 * second)], rows)
    a, b = mixture.weights[:, 0]
    assert (a, b) == pytest.approx((1, 1 / 3), rel=0.12)
    expected = softmax(a * first + b * 3 * second, axis=1)
    np.testing.assert_allclose(mixture.held_out.probabilities, expected, atol=1e-5)
    stack = rows.to_numpy()[:5]
    own = [np.log(member.head(stack)) for member in mixture.members]
    np.testing.assert_allclose(
        mixture.head()(stack), softmax(a * own[0] + b * own[1], 1), atol=1e-5
    )


def test_a_member_must_earn_its_place(stacks):
    rows = stacks(rows=300)
    logits = evidence(rows, 1.5, 0)
    good = candidate("good", rows, logits)
    useless = candidate("useless", rows, evidence(rows, 0.01, 1))
    noisier = candidate(
        "noisier", rows, logits + np.random.default_rng(1).normal(0, 6, logits.shape)
    )
    assert names(rows, good, useless, noisier) == names(rows, useless, good) == ["good"]
    # Where the rows cannot tell, the prior and the cost decide.
    assert fit_blend([good, candidate("free", rows, logits)], rows).shares == pytest.approx(
        [0.5, 0.5]
    )
    assert names(rows, good, candidate("dear", rows, logits, cost=20)) == ["good"]


def test_a_class_that_only_one_member_knows_is_left_to_it(stacks):
    rows = stacks(rows=300)
    first = candidate("rows", rows, evidence(rows, 1.5, 0), known_classes=np.array([1, 1, 0]) > 0)
    mixture = fit_blend([first, candidate("names", rows, evidence(rows, 0.01, 1))], rows)
    assert (mixture.weights > 0).tolist() == [[True, True, False], [False, False, True]]
