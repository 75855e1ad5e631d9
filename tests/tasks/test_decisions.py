"""Decision rules and their scores."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import f1_score

import cnntrans_tf as ct
from cnntrans_tf.data import as_examples
from cnntrans_tf.metrics.scores import Forecast, score_forecast
from cnntrans_tf.model.config import wanted_decision
from cnntrans_tf.model.manifest import Manifest
from cnntrans_tf.model.predictions import prediction_columns
from cnntrans_tf.tasks.decision import Decision, Outputs
from cnntrans_tf.tasks.multi_label import MULTI_LABEL
from cnntrans_tf.tasks.single_label import SINGLE_LABEL
from cnntrans_tf.training.gradient.objectives import SmoothedCrossentropy

P = np.float32([[0.7, 0.2, 0.1], [0.4, 0.35, 0.25], [0.1, 0.3, 0.6]])


def drawn(probabilities, random):
    return (random.random((len(probabilities), 1)) > probabilities.cumsum(axis=1)).sum(axis=1)


def manifest(task, decision):
    known = {"classes": list("abc"), "columns": ct.Columns(), "backbone": None}
    return Manifest(head="any", task=task.name, decision=decision, **known)


def test_one_label_by_hand():
    decision = Decision(weights=[1, 1, 2], min_confidence=0.5)
    assert SINGLE_LABEL.choose(decision, P).tolist() == [0, 2, 2]
    assert prediction_columns(manifest(SINGLE_LABEL, decision), Outputs(P), top_k=2) == {
        "prediction": ["a", None, "c"],
        "confidence": [0.7, 0.25, 0.6],
        "reason": [None, "low confidence", None],
        "top_1": ["a", "c", "c"],
        "top_1_probability": [0.7, 0.25, 0.6],
        "top_2": ["b", "a", "b"],
        "top_2_probability": [0.2, 0.4, 0.3],
    }
    score = score_forecast(Forecast(SINGLE_LABEL, decision, np.array([0, 0, 1]), P), "abc", top_k=2)
    assert (score["accuracy"], score["top_k_accuracy"], score["never_predicted"]) == (
        1 / 3,
        1,
        ["b"],
    )
    assert score["answered"] == {"min_confidence": 0.5, "share": 2 / 3, "accuracy": 0.5}


def test_several_labels_by_hand():
    decision = Decision(thresholds=[0.5, 0.3, 0.5], at_least_one=True)
    probabilities = P * np.float32([[1], [0.5], [1]])
    columns = prediction_columns(manifest(MULTI_LABEL, decision), Outputs(probabilities))
    assert columns == {"prediction": [["a"], ["a"], ["b", "c"]], "confidence": [0.7, 0.2, 0.3]}
    truth = np.array([[1, 0, 0, 0], [1, 0, 0, 1], [0, 0, 1, 0]])
    score = score_forecast(Forecast(MULTI_LABEL, decision, truth, probabilities), "abc")
    assert (score["accuracy"], score["micro_f1"], score["unseen_label_rows"]) == (1 / 3, 0.75, 1)
    assert score["macro_f1"] == 0.5


@pytest.mark.parametrize(("task", "shape"), [(SINGLE_LABEL, (50,)), (MULTI_LABEL, (50, 5))])
@pytest.mark.parametrize("average", ["macro", "micro"])
def test_f1_is_scikit_learns(task, shape, average):
    truth, chosen = np.random.default_rng(0).integers(2 if shape[1:] else 5, size=(2, *shape))
    ours = task.agreement(truth, chosen, 5).score(f"{average}-f1")
    assert ours == pytest.approx(f1_score(truth, chosen, average=average))


def wanted(labels, **settings):
    rows = as_examples(["a text"] * len(labels), labels)
    return wanted_decision(rows, rows.classes(), **settings)


def test_tuned_rules_gain_on_new_rows():
    random = np.random.default_rng(0)
    probabilities = softmax(1.5 * random.normal(size=(8000, 3)) + [4, 0, 0], axis=1)
    truth = drawn(probabilities, random)
    assert wanted(truth).metric == "macro-f1"
    assert wanted(np.arange(9) % 3).metric == "accuracy"
    rule = SINGLE_LABEL.tune(Decision("macro-f1"), truth, probabilities[:4000], truth[:4000])
    tuned, plain = (
        f1_score(truth[4000:], SINGLE_LABEL.choose(r, probabilities[4000:]), average="macro")
        for r in (rule, Decision())
    )
    assert tuned > plain + 0.02
    probabilities = expit(random.normal(size=(8000, 3)) + np.array([0, -2, -3]))
    truth = random.random(probabilities.shape) < probabilities
    rule = MULTI_LABEL.tune(Decision("macro-f1"), truth, probabilities, truth)
    # For calibrated probabilities, the best threshold is half of the best F1.
    best = f1_score(truth, MULTI_LABEL.choose(rule, probabilities), average=None)
    np.testing.assert_allclose(rule.thresholds, best / 2, atol=0.07)


def test_class_weights():
    truth = [7, 7, 7, 8]
    assert wanted(truth, class_weight="balanced").weights == [2 / 3, 2]
    assert wanted(truth, class_weight={"8": 5}).weights == [1, 5]
    for given, message in [({9: 1}, "Unknown class"), ({7: 0}, "above 0"), ("even", "must be")]:
        with pytest.raises(ct.InputError, match=message):
            wanted(truth, class_weight=given)


@pytest.mark.parametrize(
    ("labels", "task", "matrix"),
    [
        (["b", "a", "new"], SINGLE_LABEL, [[0, 1, 0], [1, 0, 0], [0, 0, 1]]),
        ([["b"], ["a", "new"], []], MULTI_LABEL, [[0, 1, 0], [1, 0, 1], [0, 0, 0]]),
    ],
)
def test_a_task_encodes_labels_and_undoes_its_activation(labels, task, matrix):
    rows = as_examples(["x", "y", "z"], labels)
    targets = rows.targets(["a", "b"])
    assert rows.task is task
    assert task.matrix(targets, 2).toarray().tolist() == matrix
    cells = task.cells(task.decode(targets, np.array(["a", "b"], object)))
    assert cells[:2] == ([["b"], ["a"]] if task == MULTI_LABEL else ["b", "a"])
    np.testing.assert_allclose(task.probabilities(task.logits(P)), P, atol=1e-6)


def test_the_task_sets_the_loss_whatever_the_shape_of_the_targets():
    column, scores = np.float32([[1], [0]]), np.float32([[0.2, 0.8], [0.9, 0.1]])
    one = SmoothedCrossentropy(task="single-label")(column, scores)
    several = SmoothedCrossentropy.from_config({"multi_label": True})(column, scores[:, 1:])
    assert (float(one), float(several)) == pytest.approx([-np.log(0.8 * 0.9) / 2] * 2)
