import numpy as np
import pytest

import cnntrans_tf as ct
from cnntrans_tf.metrics.abstention import coverage, floor_for, score_with_unknown
from cnntrans_tf.tasks.decision import Decision

import tiny_bert


def answers(confidence):
    return np.stack([confidence, 1 - np.array(confidence)], axis=1).astype(np.float32)


def test_coverage_by_hand():
    steps = coverage(np.array([0, 0, 1, 0]), answers([0.875, 0.75, 0.625, 0.5625]), Decision())
    assert [tuple(step.values()) for step in steps] == [
        (0, 1, 0.75),
        (0.625, 0.75, 2 / 3),
        (0.75, 0.5, 1),
        (0.875, 0.25, 1),
    ]


def test_a_floor_holds_on_new_rows():
    reached = []
    for seed in range(40):
        random = np.random.default_rng(seed)
        confidence = 1 - random.random(1000) ** 2 / 2
        truth = (random.random(1000) > confidence).astype(int)
        floor = floor_for(0.95, truth, answers(confidence), Decision())
        fresh = 1 - np.linspace(0, 1, 10_000) ** 2 / 2
        reached.append(fresh[fresh >= floor].mean())
    assert min(reached) > 0.94
    assert np.mean(reached) < 0.975


def test_few_rows_promise_nothing():
    few, many = ((np.zeros(n, int), answers([0.9] * n), Decision()) for n in (20, 60))
    assert (floor_for(0.95, *few), floor_for(0.95, *many)) == (None, 0)


def test_no_answer_is_right_for_an_unknown_row_alone():
    probabilities = answers([0.9, 0.6, 0.6, 0.9])
    truth, classes = np.array([0, 0, 2, 2]), ["a", "b", "other"]
    scores = score_with_unknown(truth, probabilities, classes, Decision(min_confidence=0.8), 2)
    assert scores["accuracy"] == 0.5
    assert scores["per_class"]["other"] == {"precision": 0.5, "recall": 0.5, "f1": 0.5, "rows": 2}
    rule, truth = Decision(thresholds=[0.8, 0.8]), np.eye(4, dtype=np.int8)[truth]
    assert score_with_unknown(truth, probabilities, classes, rule, 2)["accuracy"] == 0.5


def test_a_target_accuracy_is_saved_with_the_model(cnntrans, write_csv, bert, tmp_path):
    texts, labels = tiny_bert.rows(300)
    vague = [f"my {'new ' * (n % 7)}{'old ' * (n // 7)}" for n in range(63)]
    data = write_csv("a.csv", text=[*texts, *vague], label=[*labels, *sorted(set(labels)) * 21])
    command = ["train", data, "--backbone", bert, "--head", "ngrams", "--out", tmp_path / "m"]
    floor = cnntrans(*command, "--target-accuracy", 0.97)["min_confidence"]
    loaded = ct.TextClassifier.load(tmp_path / "m")
    assert loaded.decision_.min_confidence == floor > 0.34
    assert loaded.predict(["my new", texts[0]]).tolist() == [None, labels[0]]

    test = write_csv("b.csv", text=[*texts[:6], "my new", "my old"], label=[*labels[:6], *"??"])
    assert cnntrans("evaluate", tmp_path / "m", test)["accuracy"] == 0.75
    assert cnntrans("evaluate", tmp_path / "m", test, "--unknown-label", "?")["accuracy"] == 1

    assert cnntrans(*command, "--target-accuracy", 0.999)["min_confidence"] == 0
    assert "cannot be reached" in cnntrans.stderr


@pytest.mark.parametrize(
    "settings", [{"target_accuracy": 95}, {"target_accuracy": 0.9, "min_confidence": 0.5}]
)
def test_a_bad_target(settings, corpus):
    with pytest.raises(ct.InputError, match=r"target.accuracy"):
        ct.TextClassifier(**settings).fit(*corpus)
