"""The kernel and the n-grams as heads."""

import zipfile

import numpy as np
import pytest

import cnntrans_tf as ct
from cnntrans_tf.heads.inputs import predict
from cnntrans_tf.metrics.scores import Forecast, score_forecast
from cnntrans_tf.tasks.decision import Decision
from cnntrans_tf.training import train_head

import tiny_bert


def both(source):
    return ct.Features.from_arrays(dict.fromkeys(["cls", "mean"], source.to_numpy()), source.labels)


@pytest.mark.parametrize("landmarks", [1000, 60])
def test_left_out_scores_foretell_new_rows(landmarks, stacks, tmp_path):
    features = both(stacks(rows=1500, gap=0.22))
    recipe = ct.Recipe(head_options={"max_landmarks": landmarks, "rank": 8})
    result = train_head("kernel", recipe, features.take(slice(600)))
    assert result.findings.landmarks == min(600, landmarks)
    new, held = features.take(slice(600, None)), result.held_out
    scores = [
        score_forecast(Forecast(rows.task, Decision(), rows.labels, values), rows.classes)
        for rows, values in [(held.rows, held.probabilities), (new, predict(result.head, new))]
    ]
    assert 0.65 < scores[1]["accuracy"] == pytest.approx(scores[0]["accuracy"], abs=0.06)
    assert scores[1]["calibration_error"] < 0.06
    result.head.save(tmp_path / "head.keras")
    stored = zipfile.ZipFile(tmp_path / "head.keras").getinfo("model.weights.h5").file_size
    # Each landmark has 8 values, 3 coefficients and a norm, in place of its 120 features.
    assert stored < 50_000 + 4 * 12 * result.findings.landmarks


@pytest.mark.slow
@pytest.mark.parametrize("landmarks", [1000, 50])
@pytest.mark.parametrize("related", ["repeats", "groups"])
def test_related_rows_do_not_flatter_the_score(related, landmarks, settings_for_bert):
    random = np.random.default_rng(0)
    stems = ["".join(random.choice(list("abcdefgh"), 12)) for _ in range(80)]
    texts = [f"{stem} {n * (related == 'groups')}" for stem in stems for n in range(4)]
    labels = np.repeat(random.integers(2, size=80), 4)
    classifier = ct.TextClassifier(options={"max_landmarks": landmarks}, **settings_for_bert)
    groups = np.repeat(stems, 4) if related == "groups" else None
    assert classifier.fit(texts, labels, groups=groups).scores_["validation"]["accuracy"] < 0.68
    if related == "groups" and landmarks == 1000:
        assert classifier.fit(texts, labels).scores_["validation"]["accuracy"] > 0.9


@pytest.mark.slow
def test_little_data_many_classes_and_skew(settings_for_bert, caplog, stacks):
    texts, labels = tiny_bert.rows(21)
    assert (
        ct.TextClassifier(**settings_for_bert).fit(texts, labels).score(*tiny_bert.rows(60, 1))
        > 0.8
    )
    assert "only 21 different texts" in caplog.text

    features = both(stacks((1, 24), rows=900, classes=300, gap=3))
    result = train_head("kernel", None, features.take(slice(600)))
    new = features.take(slice(600, None))
    assert np.mean(predict(result.head, new).argmax(axis=1) == new.labels) > 0.8

    texts, labels = tiny_bert.rows(900)
    texts, labels = texts[:297] + texts[-3:], labels[:297] + labels[-3:]
    classifier = ct.TextClassifier(**settings_for_bert).fit(texts, labels)
    assert classifier.decision_.metric == "macro-f1"
    assert classifier.predict(["my saw drill nail", "my pear plum"]).tolist() == [
        "tools & more",
        "Fruit",
    ]


def test_settings_that_a_solved_head_cannot_take(settings_for_bert, corpus, caplog):
    mistakes = [
        ({"recipe": "paper"}, "head='cnn-trans-enc'"),
        ({"head": "kernel", "fine_tune": 1}, "no gradient"),
        ({"options": {"dropout": 0.1}}, "dropout"),
        ({"options": {"max_landmarks": 0}}, "max_landmarks"),
        ({"budget": "soon"}, "budget must be"),
    ]
    for settings, message in mistakes:
        with pytest.raises(ct.InputError, match=message):
            ct.TextClassifier(**settings, **settings_for_bert).fit(*corpus)
    ct.TextClassifier("ngrams", options={"epochs": 3}, **settings_for_bert).fit(*corpus)
    assert "ignores epochs" in caplog.text
