"""`cnntrans search`, end to end."""

import csv
import json
import subprocess
import sys
import time

import numpy as np
import pytest
import tensorflow as tf
import tiny_bert

import cnntrans_tf as ct
from cnntrans_tf.data import as_examples
from cnntrans_tf.search.rows import divide

LINEAR = {"head": "softmax", "steps": 24, "layer": 2, "input_dropout": 0.0}


def leaderboard(folder):
    with (folder / "leaderboard.csv").open() as stream:
        return {int(row["trial"]): row for row in csv.DictReader(stream)}


@pytest.fixture
def search(corpus, settings_for_bert, tmp_path):
    def run(space=LINEAR, rate=1e-2, rows=corpus, **options):
        baseline = ct.TextClassifier("softmax", options={"steps": 24, "learning_rate": rate})
        options = {"out": tmp_path / "model", "max_trials": 2, "tuner": "hyperband", **options}
        return ct.search.run(
            *rows, space=space, baseline=baseline, **{**settings_for_bert, **options}
        )

    return run


def test_rows_are_kept_apart():
    texts, labels = tiny_bert.rows(300)
    rows = divide(as_examples(texts * 2, labels * 2), None, None, seed=0)
    assert {name: len(part) for name, part in rows.parts.items()} == {
        "train": 420,
        "confirmation": 90,
        "validation": 90,
    }
    assert sum(len(set(part.texts)) for part in rows.parts.values()) == 300
    with pytest.raises(ct.InputError, match="too few rows"):
        divide(as_examples(list("abcd"), list("xxyy")), None, None, seed=0)


def test_a_confirmed_winner_is_saved(search, corpus, tmp_path):
    test = tiny_bert.rows(60, seed=1)
    result = search(
        {**LINEAR, "learning_rate": [0.01, 0.02], "layer": 3},
        rate=1e-9,
        max_trials=9,
        test_data=test,
    )
    summary, folder = result.summary, tmp_path / "model-search"
    assert summary["confirmation"]["finalist"] > summary["confirmation"]["baseline"]
    assert result.classifier is result.finalist
    # Both models in the space, and then the better one again, to its end.
    rows = sorted(summary["leaderboard"], key=lambda row: row["trial"])
    assert rows[2]["promoted_from"] == min(rows[:2], key=lambda row: row["brier"])["trial"]
    assert rows[2]["epochs"] > rows[0]["epochs"] == 2
    assert summary["best"]["trial"] == 2
    assert summary["validation"]["accuracy"] == pytest.approx(summary["best"]["accuracy"])
    assert summary["validation"]["used_for_selection"]
    assert not summary["test"]["used_for_selection"]
    saved = ct.TextClassifier.load(tmp_path / "model")
    assert saved.score(*test) == summary["test"]["accuracy"] > 0.8
    assert saved.scores_["test"] == summary["test"]

    assert len(leaderboard(folder)) == summary["trials"]
    assert len(list(folder.glob("tensorboard/*/*/validation/events*"))) == summary["trials"]
    page = (folder / "report.html").read_text()
    assert f"Trial {summary['best']['trial']}, softmax, was saved" in page
    assert page.count("<img") == 2
    recipe = ct.TextClassifier(folder / "best.json").plan()[1]
    assert recipe.learning_rate == summary["best"]["options"]["learning_rate"]


def test_an_unconfirmed_winner_gives_way_to_plain_training(search, corpus, settings_for_bert):
    result = search({**LINEAR, "learning_rate": 1e-9}, max_trials=1)
    assert result.summary["best"]["is_baseline"]
    plain = ct.TextClassifier("softmax", options={"steps": 24}, **settings_for_bert).fit(*corpus)
    expected = plain.predict_proba(corpus[0])
    np.testing.assert_allclose(result.classifier.predict_proba(corpus[0]), expected, atol=1e-6)


def test_failed_trials_are_recorded_and_the_search_goes_on(search, monkeypatch):
    fit, calls = ct.training.fit, []

    def troubled(*args, **kwargs):
        if kwargs.get("span"):
            calls.append(None)
            if len(calls) <= 3:
                raise tf.errors.ResourceExhaustedError(None, None, "OOM when allocating")
            if len(calls) == 4:
                kwargs["recipe"] = kwargs["recipe"].updated({"learning_rate": 1e38})
        return fit(*args, **kwargs)

    monkeypatch.setattr(ct.training, "fit", troubled)
    rows = search(max_trials=5).summary["leaderboard"]
    assert [row["trial"] for row in rows] == [4, 0, 1, 2, 3]
    assert [row["failure"] for row in rows[:4]] == [None, *["Out of memory."] * 3]
    assert "diverged" in rows[4]["failure"]


def test_the_budget_ends_a_trial_and_counts_across_runs(search, monkeypatch, tmp_path):
    # A clock that the steps move, so that the machine's speed plays no part.
    now, count = [0.0], ct.training.callbacks.StepCounter.on_train_batch_end

    def tick(self, batch, logs=None):
        now[0] += self.steps_per_call
        count(self, batch, logs)

    monkeypatch.setattr(ct.training.callbacks.StepCounter, "on_train_batch_end", tick)
    for module in ("budget", "training.callbacks", "search.trial_runner"):
        monkeypatch.setattr(
            f"cnntrans_tf.{module}.time", type("Time", (), {"monotonic": lambda: now[0]})
        )
    summary = search(budget=62, max_trials=None, tuner="random").summary
    assert 58 <= summary["seconds"] <= 63
    assert len(list(tmp_path.glob("model-search/trials/*/checkpoint*"))) == 1 < summary["trials"]
    assert search(budget=62, max_trials=None, tuner="random").summary["trials"] == summary["trials"]


def test_resuming_with_anything_else_is_refused(search, corpus, tmp_path):
    search(max_trials=1)
    texts, labels = corpus
    other = tiny_bert.write(tmp_path / "other", seed=1)
    changes = [
        ({"rows": (texts[1:], labels[1:])}, "other rows or labels"),
        ({"rows": (texts, [labels[-1], *labels[1:]])}, "other rows or labels"),
        ({"space": {**LINEAR, "layer": 3}}, r"another space \(it differs in stack/layer\)"),
        ({"backbone": other}, "another backbone.*weights"),
        ({"tuner": "random"}, r"another tuner \('hyperband', not 'random'\)"),
        ({"seed": 1}, "another seed"),
        ({"rate": 0.5}, "another baseline"),
    ]
    for change, reason in changes:
        with pytest.raises(ct.InputError, match=f"Cannot resume.*{reason}.*--restart"):
            search(**change)
    assert search(tuner="random", restart=True, max_trials=1).summary["trials"] == 1


def test_a_killed_search_resumes(cnntrans, data, bert, tmp_path):
    (tmp_path / "space.json").write_text(json.dumps(LINEAR))
    options = ["--space", tmp_path / "space.json", "--backbone", bert, "--baseline", "softmax"]
    command = ["search", data, "--out", tmp_path / "model", *options]
    folder = tmp_path / "model-search"
    process = subprocess.Popen([sys.executable, "-m", "cnntrans_tf", *command])
    try:
        while not (folder / "leaderboard.csv").exists() or len(leaderboard(folder)) < 2:
            assert process.poll() is None
            time.sleep(0.2)
        assert "Another search is running" in cnntrans(*command, status=2)["error"]
    finally:
        process.kill()
        process.wait()
    before = leaderboard(folder)
    result = cnntrans(*command, "--max-trials", len(before) + 2, "--test", data)
    after = leaderboard(folder)
    assert sorted(after) == list(range(len(before) + 2))
    assert {number: after[number] for number in before} == before
    assert "Training the baseline" not in cnntrans.stderr
    assert "Best: trial" in cnntrans.stderr
    assert (result["trials"], result["test"]["rows"]) == (len(after), 120)


def test_mistakes_end_before_any_work(cnntrans, data, bert, cache, tmp_path):
    command = ["search", data, "--out", tmp_path / "model", "--backbone", bert]
    mistakes = {
        "--budget=soon": "budget must be",
        "--space=stacks": "Did you mean 'stack'",
        "--space=none.toml": "no file none.toml",
        "--fine-tune=0,9": "'fine_tune' must be",
    }
    for option, message in mistakes.items():
        assert message in cnntrans(*command, option, status=2)["error"]
    assert not cache.exists()
    assert not (tmp_path / "model-search").exists()
    (tmp_path / "model-search").mkdir()
    (tmp_path / "model-search" / "notes.txt").touch()
    assert "is not a search's folder" in cnntrans(*command, "--restart", status=2)["error"]
