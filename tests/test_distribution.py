"""Several devices, processes and runners, on loopback and on logical devices."""

import json
import os
import signal
import socket
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from conftest import output
from sklearn.base import clone

import cnntrans_tf as ct
from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.runner import Runner
from cnntrans_tf.catalogue import find_head
from cnntrans_tf.data import as_examples
from cnntrans_tf.placement import Placement
from cnntrans_tf.records import FeatureStore, beam, shards
from cnntrans_tf.search import chief

SCRIPT = Path(__file__).with_name("fixtures") / "train_on_replicas.py"
LINEAR = {"head": "softmax", "steps": 24, "layer": 2, "input_dropout": 0.0}


def cluster(*command, **chiefs_fault):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        workers = [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]
    jobs = []
    for index in range(2):
        config = {"cluster": {"worker": workers}, "task": {"type": "worker", "index": index}}
        env = {"TF_CONFIG": json.dumps(config), "no_proxy": "127.0.0.1"}
        jobs.append({"command": command, "env": env, **({} if index else chiefs_fault)})
    return jobs


@pytest.mark.parametrize("strategy", ["mirrored:CPU:0,CPU:1", "multi-worker"])
def test_replicas_change_the_weights_as_one_device_does(processes, data, bert, strategy):
    command = [SCRIPT, data, bert, strategy]
    jobs = cluster(*command) if strategy == "multi-worker" else [{"command": command}]
    results = list(map(output, processes(*jobs)))
    for result in results:
        assert (result["replicas"], result["steps"]) == (2, [3, 3, 3])
        assert result["error"] < 1e-3
        assert result["accuracies"][0] == pytest.approx(result["accuracies"][1])
        assert result["moved"] > 0.9
        assert result["checksum"] == results[0]["checksum"]
        assert result["computed"] > 40
    assert sum(result["computed"] for result in results) == 120


@pytest.mark.parametrize("command", ["extract", "train"])
def test_workers_start_before_any_other_op(processes, data, bert, tmp_path, command):
    options = ["--backbone", bert, "--strategy", "multi-worker", "--out", tmp_path / "out"]
    results = processes(*cluster(command, data, *options))
    assert sum(output(result)["computed"] for result in results) == 120


def test_a_killed_workers_job_resumes_and_only_the_chief_writes(processes, data, bert, tmp_path):
    command = ["train", data, "--backbone", bert, "--head", "softmax", "--steps", 48]
    command += ["--set", "patience=12", "--strategy", "multi-worker", "--out"]
    killed = processes(*cluster(*command, tmp_path / "a", watch="backups", change=20))
    assert killed[0]["status"] == -signal.SIGKILL
    jobs = cluster(*command, tmp_path / "a")
    jobs[1]["command"] = [*command, tmp_path / "b"]
    results = processes(*jobs)
    assert all("Resuming an interrupted training" in result["stderr"] for result in results)
    assert [output(result)["training"]["steps"] for result in results] == [48, 48]
    assert ct.TextClassifier.load(tmp_path / "a").score(data) > 0.7
    assert not (tmp_path / "b").exists()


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
        "space": LINEAR,
        "workers": 2,
        "max_trials": 3,
        "head": "ngrams",
        "tuner": "hyperband",
    }
    summary = ct.search.run(*corpus, out=tmp_path / "model", **options, **settings_for_bert).summary
    assert sorted(row["trial"] for row in summary["leaderboard"]) == [0, 1, 2]
    assert summary["failed"] == 0
    assert "died. Its trial 0000 will be run again" in caplog.text
    assert [process.poll() is not None for _, process in workers] == [True] * 3


def test_another_machine_joins_a_search(processes, data, bert, tmp_path):
    (tmp_path / "space.json").write_text(json.dumps(LINEAR))
    script = Path(__file__).parents[1] / "tuner" / "across_machines.py"
    options = ["--backbone", bert, "--space", tmp_path / "space.json", "--max-trials", 2]
    results = processes(*cluster(script, data, tmp_path, *options))
    assert [result["status"] for result in results] == [0, 0], results
    assert "2 trials" in results[0]["stdout"]
    assert ct.TextClassifier.load(tmp_path / "model").score(data) > 0.7


def test_beam_fills_the_same_cache(cnntrans, data, bert, cache, features, corpus, tmp_path):
    settings = ["--backbone", bert, "--precision", "float32", "--cache", f"file://{cache}"]
    ct.extract(corpus[0][:20], backbone=bert, precision="float32")
    options = ["--direct_num_workers", 2, "--direct_running_mode", "multi_processing"]
    result = cnntrans("extract", data, *settings, "--runner", "FnApiRunner", *options)
    assert (result["computed"], result["cached"]) == (100, 20)
    assert sum(len(shards.read_index(path)) for path in cache.rglob("cls/*.tfrecord")) == 120
    assert not list(cache.rglob("*.bundle"))
    found = ct.extract(corpus[0], backbone=bert, precision="float32")
    np.testing.assert_allclose(found.to_numpy("mean"), features.to_numpy("mean"), atol=2e-3)
    assert cnntrans("train", data, *settings, "--out", tmp_path / "model")["computed"] == 0


def test_a_retried_bundle_leaves_no_duplicates(bert, corpus, cache, monkeypatch):
    backbone, examples = Backbone(bert, precision="float32"), as_examples(corpus[0])
    wanted = dict.fromkeys(["cls", "mean"], np.ones(120, bool))
    bundle = next(beam._stage(examples, wanted, np.ones(120, int), cache / "staging"))
    address = beam.StoreAddress(
        str(cache), str(bert), backbone.checkpoint.fingerprint, (None, "float32")
    )
    publish, calls = shards.publish, []

    def flaky(draft, path):
        calls.append(path.parent.name)
        if len(calls) == 2:
            raise OSError("The worker is gone.")
        publish(draft, path)

    monkeypatch.setattr(shards, "publish", flaky)
    with pytest.raises(OSError, match="gone"):
        beam.run_bundle(bundle, address)
    beam.run_bundle(bundle, address), beam.run_bundle(bundle, address)
    assert calls == ["cls", "mean", "mean"]
    assert FeatureStore(backbone).locate("mean", examples.keys).found.sum() == 15


def test_a_cache_that_only_gfile_can_reach(bert, corpus, features, caplog):
    settings = {"backbone": bert, "precision": "float32", "cache": "ram://bucket/cache"}
    report = ct.extract(corpus[0], **settings).report
    assert ct.extract(corpus[0], **settings).report.computed == 0
    (shard,) = tf.io.gfile.glob(f"{report.path}/cls/*.tfrecord")
    tf.io.write_file(shard, "damaged")
    again = ct.extract(corpus[0], **settings)
    assert again.report.computed == 120
    np.testing.assert_allclose(again.to_numpy(), features.to_numpy(), atol=2e-3)


def test_a_device_out_of_memory_halves_the_batch(bert, corpus, features, caplog):
    backbone, found = Backbone(bert, precision="float32"), np.zeros((120, 4, 32))
    forward, room = backbone.forward(("cls", "mean")), [60]

    def small(ids, segments, lengths):
        if len(ids) > room[0]:
            raise tf.errors.ResourceExhaustedError(None, None, "OOM")
        return forward(ids, segments, lengths)

    tokens = backbone.tokenize(as_examples(corpus[0]))
    for batch in Runner([small], "it").run([tokens]):
        found[batch.rows] += batch.features["cls"]
    np.testing.assert_allclose(found, features.to_numpy(), atol=2e-3)
    assert "ran out of memory" in caplog.text
    room[0] = 1
    with pytest.raises(ct.InputError, match="no memory for one row"):
        list(Runner([small], "it").run([tokens]))


def test_on_a_gpu_heads_train_in_float16_with_loss_scaling(stacks, monkeypatch):
    monkeypatch.setattr(Placement, "on_gpu", True)
    recipe = find_head("cnn-cls").recipe("default", {"steps": 36, "cnn_learning_rate": 0.01})
    result = ct.training.train_head("cnn-cls", recipe, stacks(), placement=Placement())
    assert result.head.compute_dtype == "float16"
    assert isinstance(result.head.optimizer, keras.optimizers.LossScaleOptimizer)
    assert result.history["loss"][-1] < result.history["loss"][0] / 2
    assert keras.config.dtype_policy().name == "float32"


def test_strategies_that_cannot_be_had(cnntrans, data, bert, monkeypatch):
    monkeypatch.delenv("TF_CONFIG", raising=False)
    for strategy, message in {
        "one-device:GPU:99": "no device GPU:99",
        "mirrored:CPU:0,TPU:0": "no device TPU:0",
        "multi-worker": "needs a sound TF_CONFIG",
        "mirored": "Did you mean 'mirrored'",
    }.items():
        command = ["extract", data, "--backbone", bert, "--strategy", strategy]
        assert message in cnntrans(*command, status=2)["error"]
    strategy = tf.distribute.OneDeviceStrategy("CPU:0")
    assert clone(ct.TextClassifier(strategy=strategy)).strategy is strategy


def test_streamed_rows_that_were_sorted_by_label_come_mixed(settings_for_bert, corpus, monkeypatch):
    monkeypatch.setenv("CNNTRANS_MEMORY_MB", "0")
    labels, texts = zip(*sorted(zip(corpus[1], corpus[0], strict=True)), strict=True)
    batches = ct.extract(texts, labels, **settings_for_bert).dataset(batch_size=24, shuffle=True)
    assert [len(set(y.numpy())) for _, y in batches] == [3] * 5
