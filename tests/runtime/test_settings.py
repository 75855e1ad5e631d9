import pytest
import tensorflow as tf
from sklearn.base import clone

import cnntrans_tf as ct
from cnntrans_tf.runtime.budget import parse_budget
from cnntrans_tf.runtime.settings import Runtime


@pytest.mark.parametrize(
    ("gpus", "flags", "expected"),
    [
        ([], {"avx2"}, ("onnxruntime", "float32")),
        ([], {"avx512_bf16"}, ("openvino", "bfloat16")),
        ([], {"amx_bf16"}, ("openvino", "bfloat16")),
        (["GPU:0"], {"avx512_bf16"}, ("tensorflow", "float16")),
    ],
)
def test_auto_precision(bert, monkeypatch, gpus, flags, expected):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: gpus)
    monkeypatch.setattr("cnntrans_tf.runtime.placement.has_nvidia_gpu", lambda: bool(gpus))
    monkeypatch.setattr("cnntrans_tf.runtime.cpu.cpu_flags", lambda: flags)
    assert Runtime().engine_and_precision == expected
    assert Runtime(engine="onnxruntime").engine_and_precision == ("onnxruntime", "float32")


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


@pytest.mark.parametrize("budget", ["", "soon", "-5m", "0s", "20x", "5m1h", "nan", 0, True, None])
def test_a_malformed_budget(budget):
    with pytest.raises(ct.InputError, match="budget must be a time above zero"):
        parse_budget(budget)
