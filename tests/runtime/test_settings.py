import pytest
import tensorflow as tf
from sklearn.base import clone

import cnntrans_tf as ct
from cnntrans_tf.runtime import precision
from cnntrans_tf.runtime.budget import parse_budget

from helpers import backbone_of


@pytest.mark.parametrize(
    ("gpus", "flags", "expected"),
    [
        ([], {"avx2"}, "float32"),
        ([], {"avx512_bf16"}, "bfloat16"),
        ([], {"amx_bf16"}, "bfloat16"),
        (["GPU:0"], {"avx512_bf16"}, "float16"),
    ],
)
def test_auto_precision(bert, monkeypatch, gpus, flags, expected):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: gpus)
    monkeypatch.setattr(precision, "cpu_flags", lambda: flags)
    assert backbone_of(bert).with_runtime(precision="auto").precision == expected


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
