import types

import pytest
import tensorflow as tf

import cnntrans_tf as ct
from cnntrans_tf.runtime.devices import prepare_devices
from cnntrans_tf.runtime.placement import Placement, has_nvidia_gpu


@pytest.fixture(autouse=True)
def _as_in_a_new_process():
    prepare_devices.cache_clear()
    has_nvidia_gpu.cache_clear()
    yield
    has_nvidia_gpu.cache_clear()


def test_a_run_names_its_device_and_keeps_float32_exact(cnntrans, data, bert):
    tf.config.experimental.enable_tensor_float_32_execution(True)
    assert (
        cnntrans("extract", data, "--backbone", bert, "--engine", "tensorflow")["device"] == "CPU:0"
    )
    assert cnntrans.stderr.count("Running on CPU:0.") == 1
    assert not tf.config.experimental.tensor_float_32_execution_enabled()


@pytest.mark.parametrize(
    ("visible", "strategy", "warns"),
    [("0", "auto", True), ("-1", "auto", False), ("0", "one-device:CPU:0", False)],
)
def test_an_unused_gpu_draws_a_warning(file, monkeypatch, caplog, visible, strategy, warns):
    tf.config.list_physical_devices()  # TensorFlow looks once, while every GPU is hidden.
    (tool := file("#!/bin/sh\necho 'GPU 0: Some Card'\n", "bin/nvidia-smi")).chmod(0o755)
    monkeypatch.setenv("PATH", str(tool.parent))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    Placement(strategy).start()
    assert ("GPU that TensorFlow cannot use" in caplog.text) == warns


def test_the_default_strategy_object(corpus, settings_for_bert):
    strategy = tf.distribute.get_strategy()
    classifier = ct.TextClassifier("softmax", options={"steps": 2}, **settings_for_bert)
    assert len(classifier.set_params(strategy=strategy).fit(*corpus).predict(["a"])) == 1


def test_a_cluster_comes_from_the_strategys_own_resolver(monkeypatch):
    monkeypatch.delenv("TF_CONFIG", raising=False)
    for name, value in {"PROCID": 1, "STEP_NUM_TASKS": 2, "STEP_TASKS_PER_NODE": "1(x2)"}.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    monkeypatch.setenv("SLURM_STEP_NODELIST", "node[1-2]")
    resolver = tf.distribute.cluster_resolver.SlurmClusterResolver(
        gpus_per_node=1, gpus_per_task=1, auto_set_gpu=False
    )
    placement = Placement(types.SimpleNamespace(num_replicas_in_sync=2, cluster_resolver=resolver))
    assert (placement.addresses, placement.index) == (["node1:8888", "node2:8888"], 1)
