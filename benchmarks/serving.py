"""One text through each export, a whole `predict`, and `serve` under load, in interleaved rounds.

The model is the default one for SST-5. It and its exports are kept in --out.
"""

import asyncio
import contextlib
import itertools
import json
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import corpora
import harness
import numpy as np
from harness import MINILM, Arguments, header
from speed import ENGINES, Worker, backbones, peer_folder

import cnntrans_tf as ct
from cnntrans_tf.backbone.checkpoint import find_checkpoint

CLIENTS = 16
COMMAND = [sys.executable, "-m", "cnntrans_tf"]
EXPORTS = {
    "float32": {"format": "onnx", "precision": "float32"},
    "int8": {"format": "onnx", "precision": "int8"},
    "savedmodel": {},
}


def prepared(arguments: Arguments, backbone: str) -> Path:
    """A folder with the `model` and each of `EXPORTS`."""
    folder = arguments.out / "serving" / Path(backbone).name
    if not (folder / "model").exists():
        train = corpora.split(arguments.data, "sst5", "train")
        ct.TextClassifier(backbone=backbone).fit(train).save(folder / "model")
    for name, options in EXPORTS.items():
        if not (folder / name / "1").exists():
            ct.TextClassifier.load(folder / "model").export(folder / name, **options)
    return folder


def texts_of(arguments: Arguments, name: str, count: int) -> list[str]:
    return list(corpora.sample(corpora.split(arguments.data, name, "test"), count).texts)


def seconds(work: Callable[..., object], *given: object, **options: object) -> float:
    started = time.perf_counter()
    work(*given, **options)
    return time.perf_counter() - started


def compare_requests(arguments: Arguments, backbone: str) -> None:
    import tensorflow as tf
    import tensorflow_text  # noqa: F401

    folder = prepared(arguments, backbone)
    loaded = tf.saved_model.load(str(folder / "savedmodel" / "1"))
    answerers = [ct.Predictor(folder / name).predict for name in ("float32", "int8")]
    answerers.append(lambda text: loaded.signatures["serving_default"](text=tf.constant(text)))
    checkpoint = find_checkpoint(backbone)
    command = [arguments.peer_python, ENGINES, "onnx_runtime", "bare", "threads"]
    peer = Worker(command, checkpoint.folder, peer_folder(arguments, checkpoint))
    for kind, name, count in (("short", "sst5", 16), ("long", "imdb", 2)):
        requests = [[text] for text in texts_of(arguments, name, count)]
        rounds = [
            [
                peer.measure(requests)["seconds"],
                *(seconds(list, map(answer, requests)) for answer in answerers),
            ]
            for _ in range(1 + arguments.rounds)
        ]
        times = np.array(rounds[1:]) * 1000 / count
        ratios = np.median(times / times[:, :1], axis=0)
        pairs = zip(np.median(times, axis=0), ratios, strict=True)
        cells = " | ".join(f"{taken:.1f} ({ratio:.2f})" for taken, ratio in pairs)
        print(f"| {Path(backbone).name} | {kind} | {cells} |", flush=True)
    peer.process.communicate()


def requests(arguments: Arguments) -> None:
    """Milliseconds for one raw text, and that over ONNX Runtime's for the bare backbone."""
    header("backbone", "text", "bare backbone", *EXPORTS)
    for backbone in backbones(arguments):
        compare_requests(arguments, backbone)


def run(*command: object) -> float:
    return seconds(subprocess.run, list(map(str, command)), check=True, capture_output=True)


def process(arguments: Arguments) -> None:
    """`predict --input` as a whole process on MiniLM, beside importing TensorFlow."""
    folder = prepared(arguments, MINILM)
    names = ("model", "float32", "int8")
    commands = [[sys.executable, "-c", "import tensorflow"]]
    commands += [[*COMMAND, "predict", folder / name, "--input", "A fine film."] for name in names]
    times = np.array([[run(*each) for each in commands] for _ in range(arguments.rounds)])
    header("what", "seconds", "over the import")
    for name, own in zip(["import", *names], times.T, strict=True):
        print(f"| {name} | {np.median(own):.2f} | {np.median(own / times[:, 0]):.2f} |")


@contextlib.contextmanager
def server(export: Path) -> Iterator[tuple[int, int]]:
    """Its process's number and its port."""
    command = [*COMMAND, "serve", str(export), "--port", "0", "--name", "m"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.PIPE) as running:
        try:
            yield running.pid, int(re.search(rb":(\d+)/", running.stderr.readline())[1])
        finally:
            running.terminate()


async def send(port: int, texts: list[str]) -> None:
    """One text in each request. The clients share the server's cores, so they are bare sockets."""
    waiting = iter(texts)

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        start = b"POST /v1/models/m:predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: "
        for text in waiting:
            body = json.dumps({"instances": [text]}).encode()
            writer.write(b"%s%d\r\n\r\n%s" % (start, len(body), body))
            head = await reader.readuntil(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 200"), head
            await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        writer.close()

    await asyncio.gather(*(client() for _ in range(CLIENTS)))


def load(arguments: Arguments) -> None:
    """Texts a second through `serve`, beside `predict` on a file with the model already loaded."""
    folder = prepared(arguments, MINILM)
    texts = texts_of(arguments, "sst5", 1000)
    file = folder / "texts.jsonl"
    file.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    header("export", "`predict`", "`serve`", "ratio")
    for name in ("float32", "int8"):
        predictor = ct.Predictor(folder / name)
        with server(folder / name) as (_, port):
            rounds = [
                [seconds(predictor.predict, file), seconds(asyncio.run, send(port, texts))]
                for _ in range(arguments.rounds)
            ]
        whole, served = len(texts) / np.transpose(rounds)
        rates = f"{np.median(whole):.0f} | {np.median(served):.0f}"
        print(f"| {name} | {rates} | {np.median(served / whole):.2f} |", flush=True)


def memory(arguments: Arguments) -> None:
    """The server's resident megabytes on MiniLM in float32, after each 10,000 short requests."""
    texts = itertools.cycle(texts_of(arguments, "trec6", 500))
    with server(prepared(arguments, MINILM) / "float32") as (pid, port):
        for _ in range(10):
            asyncio.run(send(port, list(itertools.islice(texts, 10_000))))
            status = Path(f"/proc/{pid}/status").read_text()
            now, peak = (
                int(re.search(rf"{key}:\s+(\d+)", status)[1]) for key in ("VmRSS", "VmHWM")
            )
            print(f"{now * 1024 / 1e6:.0f}, with a peak of {peak * 1024 / 1e6:.0f}", flush=True)


if __name__ == "__main__":
    parser = harness.parser(__doc__, backbone=None)
    parser.add_argument("--peer-python", help="the peers' environment")
    parser.add_argument("--rounds", type=int, default=5)
    harness.run(parser, requests, process, load, memory)
