"""Runs each line of jobs on standard input in forked processes, which a fault may strike.

The libraries load once, before any fork, and TensorFlow starts only in the children.
"""

import json
import os
import resource
import runpy
import signal
import socket
import sys
import tempfile
import threading
import traceback

import cnntrans_tf as ct
import cnntrans_tf.backbone.presets
import cnntrans_tf.classifier
import cnntrans_tf.engines.onnx_runtime
import cnntrans_tf.engines.tensorflow
import cnntrans_tf.ensemble.auto
import cnntrans_tf.export.head_conversion
import cnntrans_tf.export.saved_model
import cnntrans_tf.model.head_files
import cnntrans_tf.reports.plots
import cnntrans_tf.search.study
from cnntrans_tf.backbone import tokenizer
from cnntrans_tf.cli import main
from cnntrans_tf.training.gradient import run_state

import environment

CHANGES = ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "shutil.rmtree")


def strike_at(job):
    """Counts the changes to files whose path holds `watch`, and sends `signal` near one of them."""
    count = 0

    def hook(event, arguments):
        nonlocal count
        writing = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (writing or event in CHANGES) and job["watch"] in str(arguments[:2]):
            count += 1
            os.write(2, b"<change>")
            if count == job.get("change"):
                send = (os.getpid(), job.get("signal", signal.SIGKILL))
                delay = job.get("delay")
                threading.Timer(delay, os.kill, send).start() if delay else os.kill(*send)

    sys.addaudithook(hook)


def run(job):
    tokenizer.CHUNK_ROWS, run_state.SECONDS, run_state.MAX_SHARE = 15, 0, float("inf")
    if "TF_CONFIG" not in job["env"]:
        socket.socket.connect = socket.getaddrinfo = lambda *_, **__: os._exit(99)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if "file_size" in job:
        resource.setrlimit(resource.RLIMIT_FSIZE, (job["file_size"],) * 2)
    if "watch" in job:
        strike_at(job)
    if job["command"][0].endswith(".py"):
        sys.argv = job["command"]
        runpy.run_path(sys.argv[0], run_name="__main__")
        return sys.stdout.flush() or 0
    if job["command"][0] == "save":
        return ct.TextClassifier.load(job["command"][1]).save(job["command"][2]) or 0
    return main([*job["command"], "--json"])


def start(job):
    files = [tempfile.TemporaryFile("w+") for _ in range(2)]  # noqa: SIM115
    if child := os.fork():
        return child, files
    os.dup2(files[0].fileno(), 1), os.dup2(files[1].fileno(), 2)
    os.environ.update(job["env"])
    signal.alarm(300)
    try:
        os._exit(run(job))
    finally:
        traceback.print_exc()
        os._exit(1)


def finish(children):
    """When one of them is killed, so are the rest, as a cluster's scheduler would have it."""
    statuses = {}
    while len(statuses) < len(children):
        child, status = os.wait()
        statuses[child] = os.waitstatus_to_exitcode(status)
        for other in children.keys() - statuses.keys() if statuses[child] else ():
            os.kill(other, signal.SIGKILL)
    for child, files in children.items():
        texts = [file.seek(0) or file.read() for file in files]
        yield {"status": statuses[child], "stdout": texts[0], "stderr": texts[1]}


environment.prepare()
for line in sys.stdin:
    print(json.dumps(list(finish(dict(map(start, json.loads(line)))))), flush=True)
