"""Every engine gives the same features."""

import collections
import os

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, strategies as st

import cnntrans_tf as ct
from cnntrans_tf.backbone.tokenizer import length_batches
from cnntrans_tf.data import as_examples
from cnntrans_tf.engines import engine as engines
from cnntrans_tf.engines.tensorflow import compute_features
from cnntrans_tf.runtime.settings import ENGINES

import tiny_bert
from helpers import engine_of, python

TEXTS = ["my apple", "old Texas " * 9, ""]


@given(st.lists(st.integers(2, 80)), st.integers(1, 200))
def test_batches_keep_to_the_budget(lengths, budget):
    lengths = np.array(lengths, int)
    batches = length_batches(lengths, budget)
    assert sorted(row for batch in batches for row in batch) == list(range(len(lengths)))
    assert all(len(rows) == 1 or len(rows) * lengths[rows].max() <= budget for rows in batches)


@pytest.mark.parametrize("name", ENGINES)
@pytest.mark.parametrize("rows", [[(text,) for text in TEXTS], [("a pear", "ohio"), ("x", "y z")]])
def test_each_feature_matches_numpy(bert, name, rows):
    names = ["cls", "mean", "max", "first", "second", "tokens_2", "ids"]
    batches = list(engine_of(bert, name).run(as_examples(rows), names))
    assert sorted(row for batch in batches for row in batch.rows) == list(range(len(rows)))
    for batch in batches:
        for place, row in enumerate(batch.rows):
            states = tiny_bert.reference_states(bert, *rows[row])
            found = {key: value[place] for key, value in batch.features.items()}
            is_second = found["ids"][: states.shape[1], 1] == 1
            expected = {
                "cls": states[:, 0],
                "mean": states.mean(axis=1),
                "max": states.max(axis=1),
                "first": states[:, ~is_second].mean(axis=1),
                "second": states[:, is_second].sum(axis=1) / max(1, is_second.sum()),
                "tokens_2": states[1],
            }
            for key, values in expected.items():
                np.testing.assert_allclose(
                    found[key][: len(values)], values, atol=3e-3, err_msg=key
                )


def test_a_last_layer_that_computes_only_cls(bert):
    expected = np.array([tiny_bert.reference_states(bert, text)[:, 0] for text in TEXTS])
    (batch,) = engine_of(bert, max_length=60).run(as_examples(TEXTS), ["cls"])
    np.testing.assert_allclose(batch.features["cls"], expected[batch.rows], atol=2e-3)


def test_the_engines_share_one_cache(cnntrans, data, bert):
    first = cnntrans("extract", data, "--backbone", bert)
    second = cnntrans("extract", data, "--backbone", bert, "--engine", "tensorflow")
    assert (first["engine"], first["computed"]) == ("onnxruntime", 120)
    assert (second["engine"], second["computed"]) == ("tensorflow", 0)
    refused = cnntrans("extract", data, "--engine", "tensorflow", "--precision", "int8", status=2)
    assert "has no int8" in refused["error"]


def test_backbones_in_turn_keep_their_weights(bert, tmp_path, monkeypatch):
    monkeypatch.setattr(engines, "_latest", collections.deque(maxlen=1))
    first = engine_of(bert)
    assert engine_of(tiny_bert.write(tmp_path, seed=1)) is not first
    assert engine_of(bert) is first


def test_a_device_out_of_memory_halves_the_batch(bert, corpus, features, caplog, monkeypatch):
    room = [60]

    def small(encoder, features, tokens, window):
        def check(ids):
            if len(ids) > room[0]:
                raise MemoryError
            return ids

        ids = tf.ensure_shape(tf.numpy_function(check, [tokens[0]], tf.int32), [None])
        return compute_features(encoder, features, [ids, *tokens[1:]], window)

    monkeypatch.setattr("cnntrans_tf.engines.tensorflow.compute_features", small)
    engine, found = engine_of(bert, max_length=61), np.zeros((120, 4, 32))
    for batch in engine.run(as_examples(corpus[0])):
        found[batch.rows] += batch.features["cls"]
    np.testing.assert_allclose(found, features.to_numpy(), atol=2e-3)
    assert "ran out of memory" in caplog.text
    room[0] = 1
    with pytest.raises(ct.InputError, match="no memory for one row"):
        list(engine.run(as_examples(corpus[0])))


def test_no_runtimes_telemetry_can_load(tmp_path):
    """OpenVINO would import this stand-in for its telemetry, unless CI is set."""
    (tmp_path / "openvino_telemetry.py").write_text("import os; print('loaded'); os._exit(0)")
    script = """
import os, sys
def report(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
sys.addaudithook(report)
import cnntrans_tf.engines.onnx_runtime, cnntrans_tf.engines.open_vino
"""
    unset = {k: v for k, v in os.environ.items() if k not in ("ORT_DISABLE_TELEMETRY", "CI")}
    assert python("-c", script, env=unset, cwd=tmp_path).stdout == "1\n"
