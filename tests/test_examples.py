"""The scripts that users copy, and the demo's data on a real model."""

import runpy
import sys
from pathlib import Path

import pytest

import cnntrans_tf as ct

ROOT = Path(__file__).parents[1]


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


def test_kerastuner(run, data, bert, tmp_path):
    options = ["--backbone", bert, "--trials", 1, "--epochs", 1]
    result = run("tuner/search_head.py", data, "--out", tmp_path / "search", *options)
    saved = ct.TextClassifier.load(tmp_path / "search" / "model").head_
    assert (
        saved.options["kernel_size"] == result["tuner"].get_best_hyperparameters()[0]["kernel_size"]
    )
