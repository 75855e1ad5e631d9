import dataclasses
import re

import numpy as np
import pytest
from scipy.stats import binomtest

import cnntrans_tf as ct
from cnntrans_tf.metrics.abstention import assured_accuracies, coverage
from cnntrans_tf.metrics.scores import Forecast, Unknown, score_forecast
from cnntrans_tf.tasks.decision import Decision
from cnntrans_tf.tasks.multi_label import MULTI_LABEL
from cnntrans_tf.tasks.single_label import SINGLE_LABEL

import tiny_bert


def answers(confidence):
    return np.stack([confidence, 1 - np.array(confidence)], axis=1).astype(np.float32)


def forecast(truth, confidence, decision=None, task=SINGLE_LABEL):
    return Forecast(task, decision or Decision(), np.array(truth), answers(confidence))


def test_coverage_by_hand():
    steps = coverage(forecast([0, 0, 1, 0], [0.875, 0.75, 0.625, 0.5625]))
    assert [tuple(step.values()) for step in steps] == [
        (0, 1, 0.75),
        (0.625, 0.75, 2 / 3),
        (0.75, 0.5, 1),
        (0.875, 0.25, 1),
    ]


@pytest.mark.parametrize("rows", [50, 100, 1000])
@pytest.mark.parametrize(
    "chance",
    [lambda c: c, lambda c: c**3, lambda c: np.full_like(c, 0.89), lambda c: 0.87 + c / 30],
    ids=["calibrated", "overconfident", "flat", "nearly flat"],
)
def test_every_target_holds_in_19_of_20_runs(rows, chance):
    """`chance` is that of a right answer at each confidence. A run fails if any bound is wrong."""
    random, runs = np.random.default_rng(rows), 400
    fresh = 1 - np.linspace(0, 1, 10_000) ** 2 / 2  # From the most confident.
    accuracies = np.cumsum(chance(fresh)) / np.arange(1, len(fresh) + 1)
    failures, best = 0, []
    for _ in range(runs):
        confidence = random.choice(fresh, rows)
        truth = (random.random(rows) > chance(confidence)).astype(int)
        floors, assured = assured_accuracies(forecast(truth, confidence))
        answered = np.searchsorted(-fresh, -floors).clip(1)
        failures += np.any(assured > accuracies[answered - 1])
        best.append(assured.max())
    assert binomtest(failures, runs, 0.05, "greater").pvalue > 0.05
    assert np.mean(best) > accuracies[len(fresh) // 2] - 1.5 / rows**0.5  # Nor is it idle.


def test_few_rows_promise_little():
    _, assured = assured_accuracies(forecast([0] * 20, [0.9] * 20))
    assert assured.max() == pytest.approx(0.05 ** (1 / 20))


def test_no_answer_is_right_for_an_unknown_row_alone():
    confidence = [0.9, 0.6, 0.6, 0.9]
    truth, classes = np.array([0, 0, 2, 2]), ["a", "b", "other"]

    marks = np.eye(4, dtype=np.int8)[truth]
    own = np.where(truth == 2, -1, truth)
    single = forecast(own, confidence, Decision(min_confidence=0.8))
    scores = score_forecast(
        dataclasses.replace(single, unknown=Unknown(classes, 2, truth)), classes[:2]
    )
    assert scores["off_topic"] == {"rows": 2, "caught": 0.5, "given_up": 0.5}
    assert scores["unanswered"] == {"low confidence": 2}
    assert scores["accuracy"] == 0.5
    assert scores["per_class"]["other"] == {"precision": 0.5, "recall": 0.5, "f1": 0.5, "rows": 2}
    several = forecast(marks[:, :3], confidence, Decision(thresholds=[0.8, 0.8]), MULTI_LABEL)
    several = dataclasses.replace(several, unknown=Unknown(classes, 2, marks))
    assert several.judged().score("accuracy") == 0.5


def test_a_target_accuracy_is_saved_with_the_model(cnntrans, write_csv, bert, tmp_path):
    texts, labels = tiny_bert.rows(300)
    vague = [f"my {n}" for n in range(63)]
    data = write_csv("a.csv", text=[*texts, *vague], label=[*labels, *sorted(set(labels)) * 21])
    command = ["train", data, "--backbone", bert, "--head", "ngrams", "--out", tmp_path / "m"]
    floor = cnntrans(*command, "--target-accuracy", 0.93)["min_confidence"]
    loaded = ct.TextClassifier.load(tmp_path / "m")
    assert loaded.decision_.min_confidence == floor > 0.34
    assert loaded.predict(["my new", texts[0]]).tolist() == ["", labels[0]]

    test = write_csv("b.csv", text=[*texts[:6], "my new", "my old"], label=[*labels[:6], *"??"])
    assert cnntrans("evaluate", tmp_path / "m", test)["accuracy"] == 0.75
    assert cnntrans("evaluate", tmp_path / "m", test, "--unknown-label", "?")["accuracy"] == 1

    error = cnntrans(*command, "--target-accuracy", 0.999, status=2)["error"]
    assert ct.TextClassifier.load(tmp_path / "m").decision_.min_confidence == floor
    (best,) = re.findall(r"best that can be had is --target-accuracy ([\d.]+\d)", error)
    assert cnntrans(*command, "--target-accuracy", best)["min_confidence"] >= floor
    assert cnntrans(*command, "--target-accuracy", 0.5)["min_confidence"] == 0
    assert "No threshold is needed" in cnntrans.stderr


@pytest.mark.parametrize(
    "settings", [{"target_accuracy": 95}, {"target_accuracy": 0.9, "min_confidence": 0.5}]
)
def test_a_bad_target(settings, corpus):
    with pytest.raises(ct.InputError, match=r"target.accuracy"):
        ct.TextClassifier(**settings).fit(*corpus)
