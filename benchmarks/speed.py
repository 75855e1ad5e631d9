"""Extraction and a fine-tuning step beside other engines, in interleaved rounds.

Short texts are SST-5 sentences and long ones IMDB reviews.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import corpora
import harness
import numpy as np
from harness import BERT, MINILM, MPNET, PEERS, Arguments, header

import cnntrans_tf as ct
from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.checkpoint import Checkpoint
from cnntrans_tf.backbone.config import BackboneConfig
from cnntrans_tf.backbone.tokenizer import length_batches
from cnntrans_tf.catalogue import find_head
from cnntrans_tf.heads.inputs import input_names
from cnntrans_tf.runtime.settings import auto_precision

TEXTS = {"short": "sst5", "long": "imdb"}
REFERENCE = "PyTorch float32"
PADDED = "KerasNLP, padded to 128"
LIMIT = "matrix products alone"
PEER_BUDGET = 512  # Tokens in a peer's batch: large enough for full speed, and even over the cores.
TUNING_ROWS = {"short": 32, "long": 4}
ENGINES = str(PEERS / "engines.py")


class Worker:
    def __init__(self, command: list[str], folder: Path, scratch: str) -> None:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen(command, **pipes)
        self.scratch = scratch
        self._ask({"folder": str(folder), "scratch": scratch})

    def _ask(self, message: object) -> str:
        print(json.dumps(message), file=self.process.stdin, flush=True)
        return self.process.stdout.readline() or sys.exit(f"{self.process.args} failed.")

    def measure(self, batches: list[list[str]]) -> dict:
        result = json.loads(self._ask(batches))
        return {**result, "stacks": np.load(Path(self.scratch, "stacks.npy"))}


def backbones(arguments: Arguments) -> list[str]:
    return [arguments.backbone] if arguments.backbone else [BERT, MPNET, MINILM]


def peer_folder(arguments, checkpoint: Checkpoint) -> str:
    (folder := arguments.out / "onnx" / checkpoint.fingerprint).mkdir(parents=True, exist_ok=True)
    return str(folder)


def lowest_cosine(a: np.ndarray, b: np.ndarray) -> float:
    a = a.astype(float)
    b = b.astype(float)
    return np.min(np.sum(a * b, -1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1))


def commands(peer_python: str) -> dict[str, list[list[str]]]:
    auto = auto_precision(on_gpu=False)
    own = [sys.executable, ENGINES]
    peer = [peer_python, ENGINES]
    ways = ("threads", "streams")
    floats = list(dict.fromkeys([auto, "float32"]))
    return {
        **{f"cnntrans {name}": [[*own, "ours", name]] for name in [*floats, "int8"]},
        PADDED: [[*own, "keras_nlp", "padded"]],
        "KerasNLP, sorted": [[*own, "keras_nlp", "sorted"]],
        **{f"PyTorch {name}": [[*peer, "pytorch", name]] for name in floats},
        **{
            f"ONNX Runtime {name}": [[*peer, "onnx_runtime", name, way] for way in ways]
            for name in ("float32", "int8")
        },
        **{
            f"OpenVINO {name}": [[*peer, "open_vino", name, way] for way in ways] for name in floats
        },
        LIMIT: [[*own, "products", auto]],
    }


def workload(arguments, backbone: Backbone, name: str) -> tuple[list[list[str]], list[int]]:
    """Batches from all over a sorted set, so that peers pad as little as on all of it."""
    examples = corpora.sample(corpora.split(arguments.data, name, "train"), 4096)
    lengths = np.minimum(backbone.tokenizer.count_tokens(examples), 512)
    batches = length_batches(lengths, PEER_BUDGET)
    layers, hidden = backbone.shape
    count = 2 * round(arguments.work * 12 * 768**2 / (layers * hidden**2) / PEER_BUDGET / 2)
    chosen = [batches[int((place + 0.5) / count * len(batches))] for place in range(count)]
    return [[examples.texts[row] for row in rows] for rows in chosen], [
        lengths[rows].sum() for rows in chosen
    ]


def compare_engines(
    arguments, workers: dict[str, list[Worker]], batches, tokens, short: bool
) -> None:
    # Padding costs five times as much, so that engine gets a few rows with the same mix.
    texts = [text for batch in batches for text in batch]
    passes = {}
    few = np.arange(len(texts))[3::6]
    names = [name for name in workers if short or name != PADDED]
    given = {name: [[texts[row] for row in few]] if name == PADDED else batches for name in names}
    for round_ in range(arguments.rounds):
        for name in names[:: 1 if round_ % 2 else -1]:
            tried = [(worker.measure(given[name]), worker) for worker in workers[name]]
            result, worker = min(tried, key=lambda pair: pair[0]["seconds"])
            passes.setdefault(name, []).append(result)
            workers = {**workers, name: [worker]}
    share = {PADDED: sum(len(texts[row]) for row in few) / sum(map(len, texts))}
    rates = {
        name: sum(tokens) * share.get(name, 1) / np.array([p["seconds"] for p in passes[name]])
        for name in names
    }
    print("| engine | tokens a second | our speed over theirs | lowest cosine |\n|---|--:|--:|--:|")
    for name in names:
        alike = [own for own in names if own == f"cnntrans {name.split()[-1]}"]
        ours = rates[(alike or names)[0]]
        last = passes[name][-1]
        truth = passes[REFERENCE][-1]["stacks"][few if name == PADDED else slice(None)]
        cosine = "" if name == LIMIT else f"{lowest_cosine(last['stacks'], truth):.5f}"
        ratio = np.median(ours / rates[name])
        print(f"| {name} | {np.median(rates[name]):.0f} | {ratio:.2f} | {cosine} |")
    print(f"\nOur peak memory so far is {passes[names[0]][-1]['gigabytes']:.1f} GB.\n", flush=True)


def extraction(arguments: Arguments) -> None:
    """Beside stock KerasNLP, PyTorch, ONNX Runtime and OpenVINO.

    A peer with two ways to use the cores is tried in both, and keeps the faster.
    """
    for name in backbones(arguments):
        backbone = Backbone.open(BackboneConfig(name))
        folders = backbone.checkpoint.folder, peer_folder(arguments, backbone.checkpoint)
        wanted = ["cnntrans", REFERENCE, *arguments.only]
        workers = {
            name: [Worker(command, *folders) for command in ways]
            for name, ways in commands(arguments.peer_python).items()
            if any(part in name for part in wanted)
            and ("KerasNLP" not in name or backbone.checkpoint.family.name == "bert")
        }
        for kind, name in TEXTS.items():
            batches, tokens = workload(arguments, backbone, name)
            print(f"{backbone.checkpoint.name}, {kind} texts, {sum(tokens):,} tokens\n")
            compare_engines(arguments, workers, batches, tokens, kind == "short")
        for worker in (worker for ways in workers.values() for worker in ways):
            worker.process.communicate()


def compare_steps(arguments, backbone: str) -> None:
    entry = find_head("softmax")
    model = None
    peer = None
    recipe = entry.recipe("default", {"fine_tune": arguments.layers})
    for kind, name in TEXTS.items():
        texts = corpora.sample(
            corpora.split(arguments.data, name, "train"), 8 * TUNING_ROWS[kind]
        ).texts
        middle = sorted(texts, key=len)[4 * TUNING_ROWS[kind] :][: TUNING_ROWS[kind]]
        rows = ct.extract(middle, np.arange(len(middle)) % 2, backbone=backbone)
        if model is None:
            model = ct.training.build_head(entry, rows.spec, recipe, backbone=rows.backbone)
            ct.training.compile_head(model, recipe, 100, rows.spec)
            command = [
                arguments.peer_python,
                PEERS / "tuning_step.py",
                rows.backbone.checkpoint.folder,
            ]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            peer = subprocess.Popen([*command, str(arguments.layers)], **pipes)
        batch = next(iter(rows.dataset(input_names(model), len(rows))))
        times = []
        for _ in range(1 + arguments.rounds):
            print(json.dumps(rows.lengths().tolist()), file=peer.stdin, flush=True)
            theirs = float(peer.stdout.readline())
            started = time.perf_counter()
            model.train_on_batch(*batch)
            times.append((time.perf_counter() - started, theirs))
        ours, theirs = 1000 * np.transpose(times[1:])
        figures = (
            f"{np.median(ours):.0f} | {np.median(theirs):.0f} | {np.median(ours / theirs):.2f}"
        )
        print(f"| {Path(backbone).name} | {kind} | {figures} |", flush=True)
    peer.communicate()


def tuning(arguments: Arguments) -> None:
    """A step of the top layers and a linear head beside PyTorch's, in float32 with a fused Adam."""
    header("backbone", "texts", "ours, ms", "PyTorch, ms", "ratio")
    for backbone in backbones(arguments):
        compare_steps(arguments, backbone)


if __name__ == "__main__":
    parser = harness.parser(__doc__, backbone=None)
    parser.add_argument("--peer-python", required=True, help="the peers' environment")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--work", type=int, default=4096, help="a pass, in tokens of BERT-base")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the engines' names")
    parser.add_argument("--layers", type=int, default=2, help="that are tuned")
    harness.run(parser, extraction, tuning)
