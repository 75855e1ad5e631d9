import csv
import gc
import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import cnntrans_tf as ct
from cnntrans_tf.backbone.checkpoint import find_checkpoint
from cnntrans_tf.cli import main

import tiny_bert
from fake_hub import FakeHub

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
pytest.register_assert_rewrite("helpers")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _environment(tmp_path_factory):
    import environment  # Only now, so that the process which hands tests out loads no TensorFlow.

    environment.prepare()
    # One folder of converted weights for all the test processes, and not the user's.
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ["CNNTRANS_WEIGHTS"] = str(shared / "weights")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CNNTRANS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    return tiny_bert.write(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def minilm():
    from helpers import downloaded

    return downloaded(find_checkpoint, "sentence-transformers/all-MiniLM-L6-v2")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A `FakeHub` in place of Hugging Face, with an empty cache in `hub`."""
    with FakeHub() as server:
        template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", server.url)
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("CNNTRANS_WEIGHTS", str(tmp_path / "weights"))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def corpus():
    return tiny_bert.rows(120)


@pytest.fixture(scope="session")
def settings_for_bert(bert, tmp_path_factory):
    return {"backbone": bert, "precision": "float32", "cache": tmp_path_factory.mktemp("cache")}


@pytest.fixture(scope="session")
def features(corpus, settings_for_bert):
    return ct.extract(*corpus, **settings_for_bert)


@pytest.fixture(scope="session")
def classifier(corpus, settings_for_bert):
    options = {"steps": 48, "learning_rate": 0.03}
    return ct.TextClassifier("softmax", options=options, **settings_for_bert).fit(*corpus)


@pytest.fixture(scope="session")
def _saved(classifier, tmp_path_factory):
    classifier.save(path := tmp_path_factory.mktemp("saved") / "model")
    return path


@pytest.fixture
def model(_saved, tmp_path):
    """The folder of `classifier`, in a copy that a test may damage."""
    return shutil.copytree(_saved, tmp_path / "model")


@pytest.fixture(scope="session")
def light_model(corpus, settings_for_bert, tmp_path_factory):
    """The folder of a model that runs no layer of its backbone, and so exports quickly."""
    path = tmp_path_factory.mktemp("light") / "model"
    ct.TextClassifier("ngrams", **settings_for_bert).fit(*corpus).save(path)
    return path


@pytest.fixture
def write_csv(tmp_path):
    def write(name, **columns):
        with (tmp_path / name).open("w", newline="", encoding="utf-8") as stream:
            csv.writer(stream).writerows([list(columns), *zip(*columns.values(), strict=True)])
        return tmp_path / name

    return write


@pytest.fixture
def file(tmp_path):
    def write(content, name="data.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def data(write_csv, corpus):
    return write_csv("data.csv", text=corpus[0], label=corpus[1])


@pytest.fixture
def cnntrans(capsys):
    """Runs a command under --json in this process, and returns its object."""

    def run(*arguments, status=0):
        capsys.readouterr()
        assert main([*map(str, arguments), "--json"]) == status
        output = capsys.readouterr()
        run.stderr = output.err
        return json.loads(output.out)

    return run


@pytest.fixture(scope="session")
def _fork_server():
    command = [sys.executable, Path(__file__).with_name("support") / "fork_server.py"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | {"TF_ENABLE_ONEDNN_OPTS": "1"}, **pipes) as it:
        yield it


@pytest.fixture
def processes(_fork_server, cache):
    """Runs jobs at once, each in a real process that will start TensorFlow with oneDNN on."""

    def run(*jobs):
        shared = {"CNNTRANS_CACHE": str(cache)}
        jobs = [
            {**job, "command": list(map(str, job["command"])), "env": shared | job.get("env", {})}
            for job in jobs
        ]
        print(json.dumps(jobs), file=_fork_server.stdin, flush=True)
        return json.loads(_fork_server.stdout.readline())

    return run


@pytest.fixture
def stacks():
    """Makes `Features` of any shape, whose classes lie apart."""

    def make(shape=(3, 20), rows=90, classes=3, gap=1.0, seed=0):
        random = np.random.default_rng(seed)
        labels = np.arange(rows) % classes
        values = gap * random.normal(size=(classes, *shape))[labels]
        return ct.Features.from_arrays({"cls": values + random.normal(size=values.shape)}, labels)

    return make


@pytest.fixture(autouse=True)
def _short_collections(request):
    """Keras collects garbage often, which is slow over all that earlier tests have left alive."""
    yield
    if request.node.get_closest_marker("slow"):
        gc.collect()
        gc.freeze()
