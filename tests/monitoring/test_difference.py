import csv

import numpy as np
import pytest

import cnntrans_tf as ct
from cnntrans_tf.monitoring.difference import class_leads, overall_lead
from cnntrans_tf.tasks import SINGLE_LABEL

import tiny_bert

TEXTS, LABELS = tiny_bert.rows(150)
NEW, NEW_LABELS = tiny_bert.rows(120, seed=5)


@pytest.fixture(scope="module")
def models(settings_for_bert):
    """A good one, and one that has renamed a class."""
    renamed = ["Place" if label == "NA" else label for label in LABELS]
    return [
        ct.TextClassifier("ngrams", **settings_for_bert).fit(TEXTS, y) for y in (LABELS, renamed)
    ]


def fails(random, classes, rows, skills, copies=1):
    """Whether two models that err independently on the harder rows fail the check."""
    truth = random.integers(classes, size=rows)
    hardness = random.random(rows)
    agreements = []
    for skill in skills:
        is_right = random.random(rows) > 2 * hardness * (1 - np.take(skill, truth, mode="clip"))
        chosen = np.where(is_right, truth, (truth + random.integers(1, classes, rows)) % classes)
        agreements.append(
            SINGLE_LABEL.agreement(truth.repeat(copies), chosen.repeat(copies), classes)
        )
    groups = np.arange(rows).repeat(copies)
    leads = class_leads(*agreements, groups, range(classes)).values()
    return overall_lead(*agreements, groups).worse or any(lead.worse for lead in leads)


@pytest.mark.parametrize(("classes", "rows", "copies"), [(2, 30, 1), (4, 400, 1), (12, 200, 4)])
def test_equally_good_models_seldom_fail(classes, rows, copies, monkeypatch):
    monkeypatch.setattr("cnntrans_tf.metrics.intervals.RESAMPLES", 400)
    random = np.random.default_rng(0)
    assert np.mean([fails(random, classes, rows, [[0.8]] * 2, copies) for _ in range(150)]) <= 0.05


@pytest.mark.parametrize("skills", [([0.85], [0.77]), ([0.8], [0.3, 0.86])], ids=["all", "a class"])
def test_a_worse_model_fails(skills):
    random = np.random.default_rng(0)
    assert np.mean([fails(random, 10, 1500, skills) for _ in range(10)]) >= 0.9


@pytest.mark.slow
def test_the_command_on_a_folder_and_an_export(models, cnntrans, write_csv, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    models[0].save(old)
    models[1].export(new, format="onnx")
    data = write_csv("a.csv", text=TEXTS[:10] + NEW, label=[*LABELS[:10], *NEW_LABELS])
    files = "--out", tmp_path / "changed.csv", "--report", tmp_path / "diff.html"
    result = cnntrans("diff", old, new, data, *files, status=1)
    scores = cnntrans("evaluate", old, data)
    assert result["rows_in_training"] == scores["rows_also_in_training"] >= 10
    assert result["old"]["scores"]["accuracy"] == scores["unseen"]["accuracy"]
    assert result["lead"]["difference"] == pytest.approx(-1 / 3, abs=0.06)
    classes = result["classes"]
    assert (classes["added"], classes["removed"], classes["worse"]) == (["Place"], ["NA"], ["NA"])
    with (tmp_path / "changed.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    assert len(rows) == result["changed"]
    assert {(row["old"], row["new"]) for row in rows} == {("NA", "Place")}
    assert "The new model is worse overall" in (tmp_path / "diff.html").read_text()

    assert cnntrans("diff", new, old, data)["verdict"].startswith("The new model is better")
    assert cnntrans("diff", new, new, data)["rows_in_training"] == result["rows_in_training"]
    unlabelled = cnntrans("diff", old, new, write_csv("b.csv", text=NEW))
    assert (unlabelled["lead"], unlabelled["changed"]) == (None, result["changed"])
    assert (
        "cnntrans diff OLD NEW"
        in cnntrans("compare", old, new, "--out", tmp_path / "c", status=2)["error"]
    )


def test_in_python(models):
    same = ct.diff(models[0], models[0], NEW, NEW_LABELS)
    assert (same.worse, same.changed, same.lead.interval) == (False, 0, (0, 0))
    assert ct.diff(*models, NEW, NEW_LABELS).worse
    with pytest.raises(ct.InputError, match="trained on every row"):
        ct.diff(*models, TEXTS, LABELS)
