"""The scripts that users copy, and the tutorial on a real model."""

import json
import re
import runpy
import shlex
import subprocess
import sys

import pytest

import cnntrans_tf as ct
from cnntrans_tf.cli import main

from helpers import ROOT, Server

pytestmark = pytest.mark.slow


@pytest.fixture
def run(monkeypatch):
    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        return runpy.run_path(str(ROOT / script), run_name="__main__")

    return run


def test_the_tutorial(minilm, run, tmp_path, monkeypatch, capsys):
    """Each command prints the lines that the page shows, apart from figures and similar rows."""

    def lines(text):
        kept = (line for line in text.splitlines() if not line.startswith(("...", " ")))
        return {" ".join(re.sub(r"\d[\d.]*", "N", line).split()) for line in kept}

    page = (ROOT / "docs/tutorial.md").read_text()
    blocks = re.findall(r"```console\n\$ (.*?[^\\])\n(.*?)```", page, re.DOTALL)
    assert len(blocks) == page.count("\n$ ") > 5
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    *blocks, (serve, _), (curl, answer) = blocks
    for command, shown in blocks:
        program, *arguments = shlex.split(command.replace("\\\n", ""))
        if program == "cnntrans":
            assert main(arguments) == 0
        else:
            run(*arguments)
        assert lines(shown) <= lines(capsys.readouterr().out), command
    with Server(*shlex.split(serve)[2:]) as server:
        request = [*shlex.split(curl.replace("8501", server.port)), "--noproxy", "*"]
        (found,) = json.loads(subprocess.check_output(request))["predictions"]
    (expected,) = json.loads(answer)["predictions"]
    assert found == expected | {"probabilities": pytest.approx(expected["probabilities"], abs=0.05)}
    assert (tmp_path / "report.html").exists()
    assert ct.TextClassifier.load("model").score("examples/tickets_test.csv") > 0.9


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
