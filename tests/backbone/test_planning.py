"""Choosing a plan, under a clock that runs as each made-up machine would."""

import functools

import numpy as np
import pytest
import tensorflow as tf

from cnntrans_tf.backbone import planning
from cnntrans_tf.backbone.planning import Planner, planner_for
from cnntrans_tf.backbone.runner import Runner
from cnntrans_tf.backbone.tokenizers.tokenizer import Tokens
from cnntrans_tf.runtime import precision

from helpers import backbone_of

NOW = [0.0]


@pytest.fixture
def backbone(bert, tmp_path, monkeypatch):
    """On two cores with bfloat16."""
    monkeypatch.setenv("CNNTRANS_WEIGHTS", str(tmp_path))
    monkeypatch.setenv("TF_NUM_INTRAOP_THREADS", "2")
    monkeypatch.delenv("TF_ENABLE_ONEDNN_OPTS", raising=False)
    monkeypatch.setattr(precision, "cpu_flags", lambda: {"avx512_bf16"})
    monkeypatch.setattr(planning, "_MIN_WIDTH", 1)
    monkeypatch.setattr(planning, "Planner", functools.partial(Planner, clock=lambda: NOW[0]))
    return backbone_of(bert).with_runtime(precision="auto")


def run_job(backbone, speeds, rows=6000, length=20):
    """The plans that it ran, and the one that it ended on. Any other has a speed of 1,000."""
    lengths = np.random.default_rng(0).integers(2, 2 * length, (rows // 500, 500))
    chunks = (Tokens(*[np.zeros(part.sum(), int)] * 2, part, part) for part in lengths)
    used, seconds = set(), []

    def forwards(plan):
        seconds.append(0 if str(plan) in used else 30)  # Its warm-up.
        used.add(str(plan))

        def forward(ids, segments, lengths):
            seconds.append(len(ids) / speeds.get(str(plan), 1000))
            NOW[0] = sum(seconds)
            return {"lengths": tf.constant(lengths)}

        return [forward] * plan.batches

    NOW[0], runner = 0, Runner(chunks, forwards, planner_for(backbone, rows, length), "it")
    found = np.zeros(rows, int)
    for batch in runner:
        found[batch.rows] += batch.features["lengths"]
    np.testing.assert_equal(found, lengths.ravel())  # Each row ran once.
    return used, str(runner.planner.plan)


@pytest.mark.parametrize(
    ("speeds", "winner"),
    [
        ({"lanes:2x512": 1200}, "lanes:2x512"),
        ({"1x2048": 1200, "2x512": 1100, "lanes:2x512": 600}, "1x2048"),
        ({"1x2048": 1010}, "2x2048"),
    ],
)
def test_the_fastest_plan_wins_and_is_kept(backbone, speeds, winner):
    assert run_job(backbone, speeds) == ({"2x2048", "2x512", "1x2048", "lanes:2x512"}, winner)
    assert run_job(backbone, {}) == ({winner}, winner)


def test_another_situation_chooses_again(backbone, monkeypatch):
    run_job(backbone, {"2x512": 2000})
    assert run_job(backbone, {"1x2048": 2000}, length=300)[1] == "1x2048"
    assert run_job(backbone.with_runtime(precision="float32"), {"1x2048": 2000})[1] == "1x2048"
    monkeypatch.setenv("TF_NUM_INTRAOP_THREADS", "4")
    assert run_job(backbone, {"lanes:4x512": 2000})[1] == "lanes:4x512"


def test_a_short_job_takes_the_default_and_a_fixed_plan_is_not_timed(backbone, monkeypatch):
    assert run_job(backbone, {}, rows=500)[0] == {"2x2048"}
    assert run_job(backbone.with_runtime(plan="3x100"), {})[0] == {"3x100"}
    monkeypatch.setattr(precision, "cpu_flags", lambda: {"avx2"})
    assert run_job(backbone, {}, rows=500)[0] == {"lanes:2x512"}
