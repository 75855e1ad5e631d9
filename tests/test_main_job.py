"""The main job as a CPU with bfloat16 runs it, on whatever CPU this is."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from tensorflow.python.util import _pywrap_util_port

import cnntrans_tf as ct
from cnntrans_tf.catalogue import STACK_HEADS, find_head
from cnntrans_tf.runtime import cpu

import tiny_bert
from helpers import exported_layers, output, serve

pytestmark = pytest.mark.slow


def main_job(bert, folder, **settings):
    """Trains, saves and loads in the precision `auto`, and exports in float32."""
    texts, labels = tiny_bert.rows(30, seed=1)
    trained = ct.TextClassifier(backbone=bert, layers=2, **settings).fit(*tiny_bert.rows(120))
    trained.save(folder / "model")
    loaded = ct.TextClassifier.load(folder / "model")
    assert loaded.model_.store.precision == loaded.manifest_.backbone["precision"] == "bfloat16"
    assert loaded.score(texts, labels) > 0.85

    exported = loaded.export(folder / "serving")
    assert exported_layers(exported) == 2
    difference = serve(exported, texts)["probabilities"] - loaded.predict_proba(texts)
    assert 0 < np.abs(difference).mean() < 0.01


def narrow_heads():
    for name in STACK_HEADS:
        for hidden in (3, 8):
            head = find_head(name).builder(ct.FeatureSpec(1, hidden, 4))
            np.testing.assert_allclose(np.sum(head(np.ones((2, 1, hidden))), axis=1), 1, atol=1e-5)


def test_in_bfloat16(bert, tmp_path, monkeypatch):
    monkeypatch.setattr(cpu, "cpu_flags", lambda: {"avx512_bf16"})
    main_job(bert, tmp_path)


def test_in_bfloat16_with_onednn_and_a_tuned_layer(processes, bert, tmp_path):
    (result,) = processes({"command": [__file__, bert, tmp_path]})
    assert output(result) == {"oneDNN": True}


if __name__ == "__main__":
    cpu.cpu_flags = lambda: {"avx512_bf16"}
    narrow_heads()
    options = {"steps": 48, "learning_rate": 0.03, "validation_fraction": 0}
    main_job(
        sys.argv[1],
        Path(sys.argv[2]),
        head="cnn-cls",
        fine_tune=1,
        options=options,
        engine="tensorflow",
    )
    print(json.dumps({"oneDNN": _pywrap_util_port.IsMklEnabled()}))
