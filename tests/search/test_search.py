"""`cnntrans search`, end to end."""

import csv
import json
import signal

import filelock
import numpy as np
import pytest
import tensorflow as tf

import cnntrans_tf as ct
from cnntrans_tf.data import as_examples
from cnntrans_tf.migrations import SearchRules
from cnntrans_tf.model.config import TrainingConfig
from cnntrans_tf.model.latency import Stopwatch
from cnntrans_tf.search.rows import SearchRows
from cnntrans_tf.training.data import TrainingData
from cnntrans_tf.training.gradient.spans import fit_span

import tiny_bert
from helpers import LINEAR_SPACE, step_clock


def leaderboard(folder):
    with (folder / "leaderboard.csv").open() as stream:
        return {int(row["trial"]): row for row in csv.DictReader(stream)}


@pytest.fixture(autouse=True)
def _undrawn(request, monkeypatch):
    """A search draws its page twice, which only one test looks at."""
    if request.function is not test_a_confirmed_winner_is_saved:
        monkeypatch.setattr("cnntrans_tf.search.study.write_search_page", lambda *_: None)


@pytest.fixture
def search(corpus, settings_for_bert, tmp_path):
    def run(space=LINEAR_SPACE, rows=corpus, **options):
        options = {"out": tmp_path / "model", "max_trials": 2, "tuner": "hyperband", **options}
        return ct.search.run(
            *rows, space=space, **{"head": "ngrams", **settings_for_bert, **options}
        )

    return run


def test_rows_are_kept_apart():
    texts, labels = tiny_bert.rows(300)
    rows = as_examples([*texts, *(f"{text.upper()} [1007]" for text in texts)], labels * 2)
    parts = SearchRows.divide(TrainingData(rows), 0, SearchRules()).parts
    sizes = {name: len(part) for name, part in parts.items()}
    assert sizes == pytest.approx({"train": 420, "confirmation": 90, "validation": 90}, rel=0.15)
    forms = [{text.lower().removesuffix(" [1007]") for text in p.texts} for p in parts.values()]
    assert sum(map(len, forms)) == 300
    with pytest.raises(ct.InputError, match="too few rows"):
        SearchRows.divide(TrainingData(as_examples(list("abcd"), list("xxyy"))), 0, SearchRules())


@pytest.mark.slow
def test_a_confirmed_winner_is_saved(search, corpus, tmp_path):
    test = tiny_bert.rows(60, seed=1)
    result = search(
        {**LINEAR_SPACE, "learning_rate": [0.01, 0.02], "layer": 3},
        head="kernel",
        options={"max_landmarks": 2},
        seed=1,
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
    assert len(list(folder.glob("tensorboard/*/validation/events*"))) == summary["trials"]
    page = (folder / "report.html").read_text()
    assert f"Trial {summary['best']['trial']}, softmax, was saved" in page
    assert page.count("<img") == 3
    recipe = TrainingConfig(folder / "best.json").entry_and_recipe()[1]
    assert recipe.learning_rate == summary["best"]["options"]["learning_rate"]


@pytest.mark.slow
def test_an_unconfirmed_winner_gives_way_to_plain_training(classifier, corpus, tmp_path):
    space = {**LINEAR_SPACE, "learning_rate": 1e-9}
    result = ct.search.run(
        *corpus, out=tmp_path / "model", space=space, baseline=classifier, max_trials=1
    )
    assert result.summary["best"]["is_baseline"]
    expected = classifier.predict_proba(corpus[0])
    np.testing.assert_allclose(result.classifier.predict_proba(corpus[0]), expected, atol=1e-6)


@pytest.mark.slow
def test_failed_trials_are_recorded_and_the_search_goes_on(search, monkeypatch):
    calls = []

    def troubled(head, rows, guidance, recipe, *rest):
        calls.append(None)
        if len(calls) <= 3:
            raise tf.errors.ResourceExhaustedError(None, None, "OOM when allocating")
        if len(calls) == 4:
            recipe = recipe.updated({"learning_rate": 1e38})
        return fit_span(head, rows, guidance, recipe, *rest)

    monkeypatch.setattr("cnntrans_tf.search.trial_runner.fit_span", troubled)
    rows = search(max_trials=5).summary["leaderboard"]
    assert [row["trial"] for row in rows] == [4, 0, 1, 2, 3]
    assert [row["failure"] for row in rows[:4]] == [None, *["Out of memory."] * 3]
    assert "diverged" in rows[4]["failure"]


@pytest.mark.slow
def test_the_budget_ends_a_trial_and_counts_across_runs(search, monkeypatch, tmp_path):
    # A clock that the steps move, so that the machine's speed plays no part.
    step_clock(monkeypatch)
    summary = search(budget=38, max_trials=None, tuner="random").summary
    assert 34 <= summary["seconds"] <= 39
    assert len(list(tmp_path.glob("model-search/trials/*/checkpoint*.h5"))) == 1 < summary["trials"]
    assert search(budget=38, max_trials=None, tuner="random").summary["trials"] == summary["trials"]


@pytest.mark.slow
def test_resuming_with_anything_else_is_refused(search, corpus, tmp_path):
    search(max_trials=1)
    texts, labels = corpus
    other = tiny_bert.write(tmp_path / "other", seed=1)
    changes = [
        ({"rows": (texts[1:], labels[1:])}, "other rows or labels"),
        ({"rows": (texts, [labels[-1], *labels[1:]])}, "other rows or labels"),
        ({"space": {**LINEAR_SPACE, "layer": 3}}, r"another space \(it differs in stack/layer\)"),
        ({"backbone": other}, "another backbone.*weights"),
        ({"tuner": "random"}, r"another tuner \('hyperband', not 'random'\)"),
        ({"seed": 1}, "another seed"),
        ({"head": "kernel"}, "another baseline"),
    ]
    for change, reason in changes:
        with pytest.raises(ct.InputError, match=f"Cannot resume.*{reason}.*restart"):
            search(**change)
    assert search(tuner="random", restart=True, max_trials=1).summary["trials"] == 1


@pytest.mark.slow
def test_a_killed_search_resumes(cnntrans, processes, data, bert, tmp_path):
    (tmp_path / "space.json").write_text(json.dumps(LINEAR_SPACE))
    options = ["--space", tmp_path / "space.json", "--backbone", bert, "--baseline", "ngrams"]
    options += ["--layers", 2, "--tuner", "random"]
    command = ["search", data, "--out", tmp_path / "model", *options]
    folder = tmp_path / "model-search"
    (killed,) = processes({"command": command, "watch": "trial_0001", "change": 3})
    assert killed["status"] == -signal.SIGKILL
    with filelock.FileLock(folder / ".lock"):
        assert "Another search is running" in cnntrans(*command, status=2)["error"]
    before = leaderboard(folder)
    assert list(before) == [0]
    result = cnntrans(*command, "--max-trials", 2, "--test", data)
    after = leaderboard(folder)
    assert sorted(after) == list(range(2))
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


@pytest.mark.slow
def test_a_search_keeps_to_the_latency(cnntrans, data, bert, tmp_path, monkeypatch):
    space = {"head": ["softmax", "cnn-cls"], "steps": 12, "layer": 2, "input_dropout": 0.0}
    (tmp_path / "space.json").write_text(json.dumps(space))
    command = ["search", data, "--out", tmp_path / "model", "--backbone", bert, "--restart"]
    command += ["--space", tmp_path / "space.json", "--max-trials", 4, "--max-latency"]
    assert "The backbone alone takes" in cnntrans(*command, "0.001ms", status=2)["error"]

    # Given times, so that the machine's speed plays no part.
    monkeypatch.setattr(Stopwatch, "of_features", lambda self, names, finish=len: 0.001)

    def fixed(self, head):
        return 0.01 if isinstance(head, ct.heads.Softmax) else 0.5

    monkeypatch.setattr(Stopwatch, "of_head", fixed)
    result = cnntrans(*command, "50ms")
    assert (result["best"]["head"], result["best"]["latency"]) == ("softmax", 0.01)
    slow = [row["failure"] for row in result["leaderboard"] if row["head"] != "softmax"]
    assert set(slow) == {"Too slow: 500.0 ms."}
    refused = cnntrans(*command, "5", "--max-trials", 1, status=2)
    assert "No model that was tried answers within 5 ms" in refused["error"]
