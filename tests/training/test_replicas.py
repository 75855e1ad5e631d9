"""Several devices and workers, on logical devices and on loopback."""

import signal
from unittest import mock

import keras
import pytest
import tensorflow as tf

import cnntrans_tf as ct
from cnntrans_tf.catalogue import find_head
from cnntrans_tf.runtime.placement import Placement
from cnntrans_tf.training.gradient.optimizers import ReplicatedLossScale

from helpers import SUPPORT, cluster, output

pytestmark = pytest.mark.slow

SCRIPT = SUPPORT / "train_on_replicas.py"


@pytest.mark.parametrize("strategy", ["mirrored:CPU:0,CPU:1", "multi-worker"])
def test_replicas_change_the_weights_as_one_device_does(processes, data, bert, strategy):
    command = [SCRIPT, data, bert, strategy]
    jobs = cluster(*command) if strategy == "multi-worker" else [{"command": command}]
    results = list(map(output, processes(*jobs)))
    for result in results:
        assert (result["replicas"], result["steps"]) == (2, [3, 3, 3])
        assert result["error"] < 1e-3
        assert result["accuracies"][0] == pytest.approx(result["accuracies"][1])
        assert result["scaled"] == [[1, 4], [1 - 2 / 4, 4]]
        assert result["moved"] > 0.9
        assert result["checksum"] == results[0]["checksum"]
        assert result["computed"] > 40
    assert sum(result["computed"] for result in results) == 120


def test_workers_start_before_any_other_op(processes, data, bert, tmp_path):
    options = ["--backbone", bert, "--layers", 1, "--strategy", "multi-worker"]
    results = processes(*cluster("extract", data, *options, "--out", tmp_path / "out"))
    assert sum(output(result)["computed"] for result in results) == 120


def test_losing_a_worker_is_an_error_only_until_all_have_finished():
    placement, lost = Placement(), tf.errors.UnavailableError(None, None, "Socket closed")
    placement.addresses = ["a:1", "b:1"]
    placement.gather = mock.Mock(side_effect=[lost])
    with pytest.raises(ConnectionError, match="Another worker has stopped"), placement.together():
        pass
    placement.gather = mock.Mock(side_effect=[[0, 0], lost])
    with placement.together():
        pass
    assert placement.gather.call_count == 2


def test_a_killed_workers_job_resumes_and_only_the_chief_writes(processes, data, bert, tmp_path):
    command = ["train", data, "--backbone", bert, "--head", "softmax", "--steps", 48]
    command += ["--layers", 1, "--set", "patience=12", "--strategy", "multi-worker", "--out"]
    killed = processes(*cluster(*command, tmp_path / "a", watch="backups", change=20))
    assert killed[0]["status"] == -signal.SIGKILL
    jobs = cluster(*command, tmp_path / "a")
    jobs[1]["command"] = [*command, tmp_path / "b"]
    results = processes(*jobs)
    assert all("Resuming an interrupted training" in result["stderr"] for result in results)
    assert [output(result)["training"]["steps"] for result in results] == [48, 48]
    assert ct.TextClassifier.load(tmp_path / "a").score(data) > 0.6
    assert not (tmp_path / "b").exists()


def test_on_a_gpu_heads_train_in_float16_with_loss_scaling(stacks, monkeypatch):
    monkeypatch.setattr(Placement, "on_gpu", True)
    recipe = find_head("cnn-cls").recipe("default", {"steps": 36, "cnn_learning_rate": 0.01})
    result = ct.training.train_head("cnn-cls", recipe, stacks(), placement=Placement())
    assert result.head.compute_dtype == "float16"
    assert isinstance(result.head.optimizer, ReplicatedLossScale)
    assert result.history["loss"][-1] < result.history["loss"][0] / 2
    assert keras.config.dtype_policy().name == "float32"
