import json
import os
import signal

import pytest

import cnntrans_tf as ct
from cnntrans_tf.search.keras_tuner import chief

from helpers import LINEAR_SPACE, ROOT, cluster

pytestmark = pytest.mark.slow


def test_a_search_finishes_when_a_worker_is_killed(
    corpus, settings_for_bert, tmp_path, monkeypatch, caplog
):
    workers, start, create = [], chief._Local._start, chief._Service.CreateTrial

    def noted(self):
        start(self)
        workers.append((self.name, self.process))

    def create_and_kill(self, request, context):
        answer = create(self, request, context)
        if len(self.oracle.trials) == 1 and all(p.poll() is None for _, p in workers):
            os.kill(dict(workers)[request.tuner_id].pid, signal.SIGKILL)
            dict(workers)[request.tuner_id].wait()
        return answer

    monkeypatch.setattr(chief._Local, "_start", noted)
    monkeypatch.setattr(chief._Service, "CreateTrial", create_and_kill)
    options = {
        "space": LINEAR_SPACE,
        "workers": 2,
        "max_trials": 2,
        "head": "ngrams",
        "tuner": "hyperband",
    }
    summary = ct.search.run(*corpus, out=tmp_path / "model", **options, **settings_for_bert).summary
    assert sorted(row["trial"] for row in summary["leaderboard"]) == [0, 1]
    assert summary["failed"] == 0
    assert "died. Its trial 0000 will be run again" in caplog.text
    assert [process.poll() is not None for _, process in workers] == [True] * 3


def test_another_machine_joins_a_search_and_ends_if_it_is_over(processes, data, bert, tmp_path):
    (tmp_path / "space.json").write_text(json.dumps(LINEAR_SPACE))
    script = ROOT / "tuner" / "across_machines.py"
    options = ["--backbone", bert, "--space", tmp_path / "space.json", "--max-trials", 1]
    chief, worker = cluster(script, data, tmp_path, *options)
    results = processes(chief, worker)
    assert [result["status"] for result in results] == [0, 0], results
    assert "1 trial" in results[0]["stdout"]
    assert ct.TextClassifier.load(tmp_path / "model").score(data) > 0.7

    assert [result["status"] for result in processes(chief, worker)] == [0, 0]
    assert processes(worker)[0]["status"] == 0  # It may also come after the chief has gone.
