"""Batches, streams and devices."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, strategies as st

import cnntrans_tf as ct
from cnntrans_tf.backbone import engine
from cnntrans_tf.backbone.batching import length_batches
from cnntrans_tf.backbone.runner import Runner
from cnntrans_tf.data import as_examples

import tiny_bert
from helpers import backbone_of

TEXTS = ["my apple", "old Texas " * 9, ""]


def test_a_last_layer_that_computes_only_cls(bert):
    expected = np.array([tiny_bert.reference_states(bert, text)[:, 0] for text in TEXTS])
    (batch,) = backbone_of(bert).engine.run(as_examples(TEXTS), ["cls"])
    np.testing.assert_allclose(batch.features["cls"], expected[batch.rows], atol=2e-3)


@pytest.mark.slow
def test_each_stream_has_its_own_batch(bert, monkeypatch):
    monkeypatch.setenv("TF_NUM_INTRAOP_THREADS", "3")
    monkeypatch.setattr(engine, "_MIN_STREAM_WIDTH", 1)
    backbone, texts = backbone_of(bert), tiny_bert.rows(39)[0]
    runner = backbone.engine.runner(["mean"], tokens=10**6)
    runner.budget = 30
    assert isinstance(runner._free.get(), engine.InferenceStreams)
    batches = list(runner.run(backbone.engine.tokenize(as_examples(texts))))
    assert sorted(np.concatenate([batch.rows for batch in batches])) == list(range(39))
    for batch in batches:
        expected = [tiny_bert.reference_states(bert, texts[row]).mean(1) for row in batch.rows]
        np.testing.assert_allclose(batch.features["mean"], expected, atol=2e-3)


@given(st.lists(st.integers(2, 80)), st.integers(1, 200))
def test_batches_keep_to_the_budget(lengths, budget):
    lengths = np.array(lengths, int)
    batches = length_batches(lengths, budget)
    assert sorted(row for batch in batches for row in batch) == list(range(len(lengths)))
    assert all(len(rows) == 1 or len(rows) * lengths[rows].max() <= budget for rows in batches)


def test_a_device_out_of_memory_halves_the_batch(bert, corpus, features, caplog):
    backbone, found = backbone_of(bert), np.zeros((120, 4, 32))
    forward, room = backbone.engine.forward(("cls", "mean")), [60]

    def small(ids, segments, lengths):
        if len(ids) > room[0]:
            raise tf.errors.ResourceExhaustedError(None, None, "OOM")
        return forward(ids, segments, lengths)

    (tokens,) = backbone.engine.tokenize(as_examples(corpus[0]))
    for batch in Runner([small], "it").run([tokens]):
        found[batch.rows] += batch.features["cls"]
    np.testing.assert_allclose(found, features.to_numpy(), atol=2e-3)
    assert "ran out of memory" in caplog.text
    room[0] = 1
    with pytest.raises(ct.InputError, match="no memory for one row"):
        list(Runner([small], "it").run([tokens]))
