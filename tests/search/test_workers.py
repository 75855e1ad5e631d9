import json
import multiprocessing
import socket
import subprocess
import threading
from multiprocessing.connection import Client
from types import SimpleNamespace

import pytest

import cnntrans_tf as ct
from cnntrans_tf.search.schedule import Schedule
from cnntrans_tf.search.workers import Chief, Cluster

from helpers import LINEAR_SPACE, ROOT, cluster

pytestmark = pytest.mark.slow


def test_a_search_finishes_when_a_worker_is_killed(
    corpus, settings_for_bert, tmp_path, monkeypatch, caplog
):
    processes, start, begin = [], subprocess.Popen, Schedule.begin
    own = threading.local()  # Each worker has a thread that starts it and hands it trials.
    first = threading.Lock()

    def noted(command, **options):
        own.process = start(command, **options)
        processes.append(own.process)
        return own.process

    def begin_and_kill(self, worker):
        trial = begin(self, worker)
        if trial and first.acquire(blocking=False):
            own.process.kill()
            own.process.wait()
        return trial

    monkeypatch.setattr(
        "cnntrans_tf.search.workers.subprocess",
        SimpleNamespace(**vars(subprocess) | {"Popen": noted}),
    )
    monkeypatch.setattr(Schedule, "begin", begin_and_kill)
    options = {"space": LINEAR_SPACE, "workers": 2, "max_trials": 2, "head": "ngrams"}
    summary = ct.search.run(*corpus, out=tmp_path / "model", **options, **settings_for_bert).summary
    assert sorted(row["trial"] for row in summary["leaderboard"]) == [0, 1]
    assert summary["failed"] == 0
    assert "died. Its trial 0000 will be run again" in caplog.text
    assert len(processes) > 2
    assert None not in [process.poll() for process in processes]


def test_only_a_worker_with_the_folders_key_is_let_in(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        cluster = Cluster(f"127.0.0.1:{free.getsockname()[1]}", tmp_path, "this search", "")
    (tmp_path / "search.json").touch()
    schedule = Schedule(None, None, None, None, None)
    with Chief(schedule, None, cluster)._listening():
        with pytest.raises(multiprocessing.AuthenticationError):
            Client(cluster.endpoint, authkey=b"a guess")
        with Client(cluster.endpoint, authkey=cluster.read().key.encode()) as connection:
            assert connection.recv_bytes() == b"this search"
        assert (tmp_path / "chief.json").stat().st_mode & 0o077 == 0
    schedule.is_closed = True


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
