"""Calibration, decision rules and their scores."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import f1_score

import cnntrans_tf as ct
from cnntrans_tf.answers import answer_columns
from cnntrans_tf.metrics import Decision, calibration_error, score_probabilities
from cnntrans_tf.metrics.calibration import fit_calibration
from cnntrans_tf.metrics.decision import choose_metric, class_weights, tune_decision, value

P = np.float32([[0.7, 0.2, 0.1], [0.4, 0.35, 0.25], [0.1, 0.3, 0.6]])


def drawn(probabilities, random):
    return (random.random((len(probabilities), 1)) > probabilities.cumsum(axis=1)).sum(axis=1)


def test_calibration_recovers_the_true_model():
    random = np.random.default_rng(0)
    signal, noise = random.normal(size=(2, 20_000, 3)).astype(np.float32)
    true = softmax(2 * signal + [1, 0, -1], axis=1)
    fit = fit_calibration([signal / 10, noise], drawn(true, random))
    np.testing.assert_allclose(fit.weights[:, 0], [20, 0], atol=0.6)
    np.testing.assert_allclose(fit.probabilities([signal / 10, noise]), true, atol=0.04)
    true = expit(signal * [1, 3, 0] + [0, -2, 1])
    fit = fit_calibration([signal], random.random(true.shape) < true)
    np.testing.assert_allclose(fit.probabilities([signal]), true, atol=0.04)


def test_a_few_right_rows_do_not_make_a_model_certain():
    scores = np.float32([[1, 0], [0, 1]] * 4)
    fit = fit_calibration([scores], np.array([0, 1] * 4), bias=False)
    assert fit.probabilities([scores]).max() == pytest.approx(0.95, abs=0.005)


def test_calibration_error_by_hand():
    confidence, right = np.array([0.9, 0.9, 0.9, 0.9, 0.55]), np.array([1, 1, 1, 0, 1]) > 0
    assert calibration_error(confidence, right) == pytest.approx(0.8 * 0.15 + 0.2 * 0.45)


def test_one_label_by_hand():
    decision = Decision(weights=[1, 1, 2], min_confidence=0.5)
    assert decision.choose(P).tolist() == [0, 2, 2]
    assert answer_columns(P, ["a", "b", "c"], decision, top_k=2) == {
        "prediction": ["a", None, "c"],
        "confidence": [0.7, 0.25, 0.6],
        "top_1": ["a", "c", "c"],
        "top_1_probability": [0.7, 0.25, 0.6],
        "top_2": ["b", "a", "b"],
        "top_2_probability": [0.2, 0.4, 0.3],
    }
    score = score_probabilities(np.array([0, 0, 1]), P, "abc", decision, top_k=2)
    assert (score["accuracy"], score["top_k_accuracy"], score["never_predicted"]) == (
        1 / 3,
        1,
        ["b"],
    )
    assert score["answered"] == {"min_confidence": 0.5, "share": 2 / 3, "accuracy": 0.5}


def test_several_labels_by_hand():
    decision = Decision(thresholds=[0.5, 0.3, 0.5], at_least_one=True)
    probabilities = P * np.float32([[1], [0.5], [1]])
    columns = answer_columns(probabilities, ["a", "b", "c"], decision)
    assert columns == {"prediction": ["a", "a", "b,c"], "confidence": [0.7, 0.2, 0.3]}
    truth = np.array([[1, 0, 0, 0], [1, 0, 0, 1], [0, 0, 1, 0]])
    score = score_probabilities(truth, probabilities, "abc", decision)
    assert (score["accuracy"], score["micro_f1"], score["unseen_label_rows"]) == (1 / 3, 0.75, 1)
    assert score["macro_f1"] == 0.5


@pytest.mark.parametrize("shape", [(50,), (50, 4)])
@pytest.mark.parametrize("average", ["macro", "micro"])
def test_f1_is_scikit_learns(shape, average):
    truth, chosen = np.random.default_rng(0).integers(2 if shape[1:] else 5, size=(2, *shape))
    ours = value(f"{average}-f1", truth, chosen > 0 if shape[1:] else chosen)
    assert ours == pytest.approx(f1_score(truth, chosen, average=average))


def test_tuned_rules_gain_on_new_rows():
    random = np.random.default_rng(0)
    probabilities = softmax(1.5 * random.normal(size=(8000, 3)) + [4, 0, 0], axis=1)
    truth = drawn(probabilities, random)
    assert (choose_metric("auto", truth), choose_metric("auto", truth % 1)) == (
        "macro-f1",
        "accuracy",
    )
    rule = tune_decision("macro-f1", truth, probabilities[:4000], truth[:4000])
    tuned, plain = (
        f1_score(truth[4000:], r.choose(probabilities[4000:]), average="macro")
        for r in (rule, Decision())
    )
    assert tuned > plain + 0.02
    probabilities = expit(random.normal(size=(8000, 3)) + np.array([0, -2, -3]))
    truth = random.random(probabilities.shape) < probabilities
    rule = tune_decision("macro-f1", truth, probabilities, truth)
    # For calibrated probabilities, the best threshold is half of the best F1.
    best = f1_score(truth, rule.choose(probabilities), average=None)
    np.testing.assert_allclose(rule.thresholds, best / 2, atol=0.07)


def test_class_weights():
    truth = np.array([0, 0, 0, 1])
    assert class_weights("balanced", truth, [7, 8]) == [2 / 3, 2]
    assert class_weights({"8": 5}, truth, [7, 8]) == [1, 5]
    for given, message in [({9: 1}, "Unknown class"), ({7: 0}, "above 0"), ("even", "must be")]:
        with pytest.raises(ct.InputError, match=message):
            class_weights(given, truth, [7, 8])
