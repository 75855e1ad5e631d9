"""The scripts that users copy, and the demo's data on a real model."""

import json
import runpy
import sys

import pytest

import cnntrans_tf as ct

from helpers import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture
def run(monkeypatch):
    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        return runpy.run_path(str(ROOT / script), run_name="__main__")

    return run


def test_the_demo_with_default_settings(minilm, run, tmp_path, capsys):
    classifier = ct.TextClassifier(backbone=minilm.name).fit(ROOT / "examples/tickets_train.csv")
    assert classifier.evaluate(ROOT / "examples/tickets_test.csv")["accuracy"] > 0.75
    classifier.export(tmp_path / "serving")
    run("examples/classify_with_export.py", tmp_path / "serving", "Where has my parcel got to?")
    assert capsys.readouterr().out.startswith("shipping")


def test_plain_keras(run, data, bert):
    losses = run("examples/keras_head.py", data, bert)["model"].history.history["loss"]
    assert losses[-1] < losses[0]


@pytest.mark.parametrize(
    ("script", "space"),
    [
        ("stack_hyperband.py", {"head": "softmax", "layer": 2, "input_dropout": 0}),
        (
            "tokens_bayesian_hyperband.py",
            {"space": "tokens", "encoder": False, "convolutions": False, "dense_layers": 1}
            | {"pooling": "mean"},
        ),
        ("both_in_a_budget.py", {"head": "softmax", "layer": 2, "input_dropout": 0}),
    ],
)
def test_kerastuner(script, space, run, data, bert, tmp_path):
    # A space of one model, so that the search ends at once.
    space = {**space, "fine_tune": 0, "learning_rate": 0.05, "steps": 120}
    (tmp_path / "space.json").write_text(json.dumps(space))
    run(f"tuner/{script}", data, tmp_path, "--backbone", bert, "--space", tmp_path / "space.json")
    assert ct.TextClassifier.load(tmp_path / "model").evaluate(data)["accuracy"] > 0.6
