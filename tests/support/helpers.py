"""What tests in several folders share, beside the fixtures in conftest.py."""

import contextlib
import functools
import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.config import BackboneConfig
from cnntrans_tf.data.examples import Examples
from cnntrans_tf.engines.engine import open_engine
from cnntrans_tf.export.graph_tokenizer.tokenizer import GraphTokenizer
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.training.callbacks import StepCounter

SUPPORT = Path(__file__).parent
FIXTURES = SUPPORT.parent / "fixtures"
NODE = SUPPORT.parent / "node"
ROOT = SUPPORT.parents[1]
# Long-standing core ops, and two of TensorFlow Text. Add one only if server 2.14 has it.
ALLOWED_OPS = set((SUPPORT / "serving_ops.txt").read_text().split())
LINEAR_SPACE = {"head": "softmax", "steps": 24, "layer": 2, "input_dropout": 0.0}
AWKWARD = [
    "",
    " \t\n",
    "Naïve CAFÉ Ångström İstanbul Straße",
    "中文と日本語 한국어",
    "ΟΔΟΣ οδος",
    "ﬁne ½ ＡＢＣ x²",
    "good 👍🏽 👨‍👩‍👧 ❤️",
    "a\x00b\x01c\x06d\x7fe\u200bf\ufffdg\x85h\u2028i\x0bj\xa0k\ufeffl",
    "[SEP] x[MASK]y [sep] [SE\x00P] [UNK]",
    "a" * 100 + " " + "a" * 101 + " " + "é" * 100,
    "don't—“quote” $5.00 ##a a_b^c",
]


def downloaded(get, *arguments):
    """What `get` fetches from the hub. Outside CI, a test that cannot have it is skipped."""
    try:
        return get(*arguments)
    except (OSError, ValueError):
        if os.environ.get("CI"):
            raise
        pytest.skip(f"{arguments[0]} cannot be downloaded")


def backbone_of(name, max_length=None, layers=None):
    return Backbone.open(BackboneConfig(name, max_length, layers=layers))


def engine_of(name, engine="tensorflow", **options):
    return open_engine(backbone_of(name, **options), Runtime("float32", engine=engine))


def token_rows(tokenizer, *columns):
    """Each row's ids and segments, on which the library and the graph's ops must agree."""
    examples = Examples(*map(list, columns))
    (ours,) = tokenizer.chunks(examples)
    graph = _graph_tokenizer(Same(tokenizer))(*map(tf.constant, examples.text_columns))
    np.testing.assert_equal([part.numpy() for part in graph], list(ours))
    return [tuple(row.T.tolist()) for row in tokenizer.token_ids(examples)]


class Same:
    """Hashes an object by its identity."""

    def __init__(self, value):
        self.value = value

    def __hash__(self):
        return id(self.value)

    def __eq__(self, other):
        return self.value is other.value


@functools.cache
def _graph_tokenizer(tokenizer):
    return tf.function(GraphTokenizer(tokenizer.value), autograph=False, reduce_retracing=True)


def cosines(a, b):
    return np.sum(a * b, -1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


def python(*arguments, **kwargs):
    """Runs a new interpreter, which must succeed. The fixture `processes` starts sooner."""
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, **kwargs)
    assert process.returncode == 0, process.stdout + process.stderr
    return process


def output(result):
    """What a job of the fixture `processes` printed."""
    assert result["status"] == 0, result["stderr"]
    return json.loads(result["stdout"])


def cluster(*command, **chiefs_fault):
    """Jobs for `processes`: two workers on loopback."""
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        workers = [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]
    jobs = []
    for index in range(2):
        config = {"cluster": {"worker": workers}, "task": {"type": "worker", "index": index}}
        env = {"TF_CONFIG": json.dumps(config), "no_proxy": "127.0.0.1"}
        jobs.append({"command": command, "env": env, **({} if index else chiefs_fault)})
    return jobs


def nodes(folder):
    graph = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    graph = graph.meta_graphs[0].graph_def
    inner = [node for function in graph.library.function for node in function.node_def]
    return [*graph.node, *inner]


def exported_layers(folder):
    """How many of the backbone's layers an export holds."""
    graph = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    objects = graph.meta_graphs[0].object_graph_def.nodes
    return sum(item.variable.name.endswith("qkv/kernel") for item in objects)


def serve(folder, *texts):
    """An export's outputs, through a session as in TF Serving. Its ops are checked too."""
    assert {node.op for node in nodes(folder)} - ALLOWED_OPS == set()
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        loaded = tf.compat.v1.saved_model.load(session, ["serve"], str(folder))
        signature = loaded.signature_def["serving_default"]
        inputs = [signature.inputs[name] for name in sorted(signature.inputs)]
        wanted = {name: tensor.name for name, tensor in signature.outputs.items()}
        feed = {
            tensor.name: np.array(column, tf.as_dtype(tensor.dtype).as_numpy_dtype)
            for tensor, column in zip(inputs, texts, strict=True)
        }
        outputs = session.run(wanted, feed)
        empty = session.run(wanted, {name: column[:0] for name, column in feed.items()})
    assert all(empty[name].shape == (0, *value.shape[1:]) for name, value in outputs.items())
    return outputs


def run_onnx(folder, rows):
    """An ONNX export's outputs, from a process that has nothing of ours."""
    printed = python(SUPPORT / "run_onnx.py", folder, input=json.dumps(rows)).stdout
    return {name: np.array(value) for name, value in json.loads(printed).items()}


def needs(found, what):
    """Outside CI, a test that lacks a program is skipped."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"This test needs {what}.")
    return found


def node(script, *arguments):
    """What a script prints as JSON. It can import the packages of tests/node."""
    needs((NODE / "node_modules").exists() and shutil.which("node"), "Node.js and make test")
    command = ["node", "--input-type=module", "-", *map(str, arguments)]
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    process = subprocess.run(
        command, input=script.read_text(), capture_output=True, text=True, cwd=NODE, env=environment
    )
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


class Server:
    """`cnntrans serve` in a process of its own, in which TensorFlow cannot load."""

    def __init__(self, *arguments):
        code = "import sys; sys.modules['tensorflow'] = None; import cnntrans_tf.__main__"
        command = [sys.executable, "-c", code, "serve", *map(str, arguments), "--port", "0"]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        said = ""
        while not (found := re.search(r"(http://([\d.]+):(\d+))(\S+)", said)):
            said += self.process.stderr.readline() or pytest.fail(said)
        self.url, self.host, self.port, self.predict = found.groups()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def connect(self):
        return http.client.HTTPConnection(self.host, int(self.port), timeout=60)

    def ask(self, path, body=None, **headers):
        """The status, and the body as JSON if it is that."""
        with contextlib.closing(self.connect()) as connection:
            content = body if isinstance(body, bytes | None) else json.dumps(body).encode()
            connection.request("GET" if body is None else "POST", path, content, headers)
            response = connection.getresponse()
            is_json = response.getheader("content-type") == "application/json"
            return response.status, json.load(response) if is_json else response.read().decode()


def step_clock(monkeypatch):
    """Makes each training step take a second, and all else none, whatever the machine."""
    now = [0.0]
    count = StepCounter.on_train_batch_end

    def tick(self, batch, logs=None):
        now[0] += self.steps_per_call
        count(self, batch, logs)

    monkeypatch.setattr(StepCounter, "on_train_batch_end", tick)
    clock = type("Time", (), {"monotonic": lambda: now[0]})
    for module in ("runtime.budget", "training.callbacks"):
        monkeypatch.setattr(f"cnntrans_tf.{module}.time", clock)
