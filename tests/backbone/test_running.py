"""Batches, lanes and devices."""

import functools
import pickle

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, strategies as st

import cnntrans_tf as ct
from cnntrans_tf.backbone import batching, engine
from cnntrans_tf.backbone.batching import length_batches
from cnntrans_tf.backbone.lanes import Lanes
from cnntrans_tf.backbone.planning import Planner
from cnntrans_tf.backbone.runner import Runner
from cnntrans_tf.data import as_examples
from cnntrans_tf.runtime.plan import Plan

import tiny_bert
from helpers import backbone_of

TEXTS = ["my apple", "old Texas " * 9, ""]


def test_a_last_layer_that_computes_only_cls(bert):
    expected = np.array([tiny_bert.reference_states(bert, text)[:, 0] for text in TEXTS])
    (batch,) = backbone_of(bert).engine.run(as_examples(TEXTS), ["cls"])
    np.testing.assert_allclose(batch.features["cls"], expected[batch.rows], atol=2e-3)


@pytest.mark.slow
def test_each_lane_has_its_own_batch(bert, cnntrans, write_csv, monkeypatch):
    texts, used, call = tiny_bert.rows(39)[0], [], Lanes.__call__
    monkeypatch.setattr(Lanes, "__call__", lambda *given: used.append(1) or call(*given))
    data = write_csv("texts.csv", text=texts)
    result = cnntrans("extract", data, "--backbone", bert, "--plan", "lanes:3x30")
    assert (result["plan"], len(used) > 9) == ("lanes:3x30", True)
    expected = [tiny_bert.reference_states(bert, text).mean(1) for text in texts]
    found = ct.extract(texts, backbone=bert).to_numpy("mean")
    np.testing.assert_allclose(found, expected, atol=2e-3)
    assert "such as 2x2048" in cnntrans("extract", data, "--plan", "0x5", status=2)["error"]


def test_the_tokeniser_gets_a_bounded_number_of_characters(bert, corpus, monkeypatch):
    engine, examples, sizes = backbone_of(bert).engine, as_examples(corpus[0]), []
    expected, traced = engine.token_ids(examples), engine.tokenizer.traced

    def measured(texts):
        sizes.append(sum(map(len, texts.numpy())))
        return traced(texts)

    monkeypatch.setattr(batching, "CHUNK_CHARACTERS", 200)
    monkeypatch.setattr(engine.tokenizer, "traced", measured)
    np.testing.assert_equal(engine.token_ids(examples), expected)
    assert len(engine.token_ids(as_examples(["saw " * 999]))[0]) == 52
    assert max(sizes) < 400


def test_backbones_in_turn_keep_their_weights(bert, tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "_latest", functools.lru_cache(1)(engine._latest.__wrapped__))
    first, second = backbone_of(bert), backbone_of(tiny_bert.write(tmp_path, seed=1))
    encoder = first.engine.encoder()
    assert second.engine.encoder() is not encoder
    assert first.with_runtime(cache=tmp_path).engine.encoder() is encoder
    assert backbone_of(bert).engine.encoder() is encoder
    assert pickle.loads(pickle.dumps(first)).held == {}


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

    def runner():
        chunks = backbone.engine.tokenize(as_examples(corpus[0]))
        return Runner(chunks, lambda plan: [small], Planner([Plan(1, 512)]), "it")

    for batch in runner():
        found[batch.rows] += batch.features["cls"]
    np.testing.assert_allclose(found, features.to_numpy(), atol=2e-3)
    assert "ran out of memory" in caplog.text
    room[0] = 1
    with pytest.raises(ct.InputError, match="no memory for one row"):
        list(runner())
