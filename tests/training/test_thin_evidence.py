"""With few rows, whatever is tuned on them stays near neutral."""

import numpy as np
import pytest
from scipy.special import expit, softmax

import cnntrans_tf as ct
from cnntrans_tf.metrics.calibration import fit_temperature
from cnntrans_tf.tasks.decision import Decision
from cnntrans_tf.tasks.multi_label import MULTI_LABEL
from cnntrans_tf.tasks.single_label import SINGLE_LABEL


@pytest.mark.parametrize("rows", [20, 21, 23, 40])
def test_one_row_of_each_class_does_as_well_as_its_nearest_neighbour(stacks, rows):
    every = stacks(rows=400, classes=20)
    train, test = every.take(slice(rows)), every.take(slice(100, None))
    head = ct.training.train_head("kernel", ct.Recipe(head_options={"poolings": "cls"}), train).head
    known, new = (part.to_numpy().reshape(len(part), -1) for part in (train, test))
    nearest = train.targets[np.square(new[:, None] - known).sum(axis=2).argmin(axis=1)]
    chosen = ct.heads.inputs.predict(head, test).argmax(axis=1)
    assert np.mean(chosen == test.targets) > np.mean(nearest == test.targets) - 0.03 > 0.8


@pytest.mark.parametrize("head", ["auto", "ngrams"])
@pytest.mark.parametrize("several", [False, True])
def test_one_text_of_each_class_is_learnt(corpus, settings_for_bert, head, several, caplog):
    texts, labels = corpus[0][:12], [[n] if several else n for n in range(12)]
    classifier = ct.TextClassifier(head, **settings_for_bert).fit(texts, labels)
    assert classifier.predict(texts).tolist() == labels
    if not several:
        assert classifier.scores_["validation"] is None
        assert "cannot score the model" in caplog.text


def test_a_few_unlucky_rows_barely_move_the_temperature():
    scores, wrong = np.float32([[0.5, 0], [0, 0.5]]), np.array([1, 0])
    few, many = (
        fit_temperature(SINGLE_LABEL, np.tile(scores, (n, 1)), np.eye(2)[np.tile(wrong, n)])
        for n in (1, 2000)
    )
    assert 0.8 < few.scale < 1
    assert many.scale < 0.05


def test_class_weights_and_thresholds_need_evidence():
    weights, thresholds = [], []
    for seed in range(30):
        random = np.random.default_rng(seed)
        probabilities = softmax(random.normal(size=(30, 6)) + np.log([1, 9, 9, 9, 9, 9]), axis=1)
        truth = (probabilities.cumsum(axis=1) < random.random((30, 1))).sum(axis=1)
        training = np.repeat(range(6), [5, 50, 50, 50, 50, 50])
        rule = SINGLE_LABEL.tune(Decision("macro-f1"), training, probabilities, truth)
        weights.append(max(rule.weights or [1]))
        probabilities = expit(3 * random.normal(size=(8, 3)))
        truth = random.random((8, 3)) < probabilities
        thresholds += MULTI_LABEL.tune(Decision("micro-f1"), truth, probabilities, truth).thresholds
    assert np.median(weights) == 1
    assert max(weights) < 1.6  # The full correction would be 8.5.
    assert np.abs(np.subtract(thresholds, 0.5)).max() < 0.15
