"""Extraction of SST-5 sentences beside stock KerasNLP and PyTorch: speed, memory and fidelity."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import corpora
import numpy as np

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.precision import resolve_precision

BATCH_ROWS = 32
REFERENCE = "PyTorch float32, sorted"


class Worker:
    def __init__(
        self, command: list[str], folder: Path, batches: list[list[str]], stacks: Path
    ) -> None:
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.stacks = stacks
        self.passes: list[dict[str, float]] = []
        self._ask({"folder": str(folder), "batches": batches, "stacks": str(stacks)})

    def _ask(self, message: object) -> str:
        print(json.dumps(message), file=self.process.stdin, flush=True)
        return self.process.stdout.readline() or sys.exit(f"{self.process.args} failed.")

    def measure(self) -> None:
        self.passes.append(json.loads(self._ask("run")))


def lowest_cosine(a: np.ndarray, b: np.ndarray) -> float:
    a, b = a.astype(float), b.astype(float)
    return np.min(np.sum(a * b, -1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1))


def main() -> None:
    parser = corpora.parser(__doc__)
    parser.add_argument("--peer-python", required=True, help="has torch and transformers")
    parser.add_argument("--batches", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    backbone = Backbone(arguments.backbone)
    examples = corpora.split(arguments.data, "sst5", "train")
    lengths = backbone.count_tokens(examples)
    # Batches taken evenly from the whole sorted set, so that the sorted peers pad as little as
    # they would on all of it.
    order = np.argsort(lengths, kind="stable")
    starts = (np.arange(arguments.batches) + 0.5) / arguments.batches * (len(order) - BATCH_ROWS)
    rows = np.stack([order[start : start + BATCH_ROWS] for start in starts.astype(int)])
    every = np.arange(rows.size).reshape(rows.shape)
    # Padding costs five times as much, so that engine gets one batch with the same mix of lengths.
    few = every.reshape(1, -1)[:, :: arguments.batches]

    script = str(Path(__file__).with_name("engines.py"))
    own, peer = [sys.executable, script], [arguments.peer_python, script]
    engines = {
        "cnntrans float32": ([*own, "ours", "float32"], every),
        "KerasNLP, padded to 128": ([*own, "keras_nlp", "padded"], few),
        "KerasNLP, sorted": ([*own, "keras_nlp", "sorted"], every),
        REFERENCE: ([*peer, "pytorch", "float32"], every),
    }
    auto = resolve_precision("auto")
    if auto == "bfloat16":
        engines["cnntrans bfloat16"] = ([*own, "ours", auto], every)
        engines["PyTorch bfloat16, sorted"] = ([*peer, "pytorch", auto], every)

    with tempfile.TemporaryDirectory() as scratch:
        workers = {}
        for number, (name, (command, places)) in enumerate(engines.items()):
            batches = [[examples.texts[row] for row in batch] for batch in rows.ravel()[places]]
            stacks = Path(scratch, f"{number}.npy")
            workers[name] = Worker(command, backbone.checkpoint.folder, batches, stacks)
        for _ in range(arguments.rounds):
            for worker in workers.values():
                worker.measure()
        stacks = {name: np.load(worker.stacks) for name, worker in workers.items()}
        for worker in workers.values():
            worker.process.communicate()

    rates = {
        name: lengths[rows.ravel()[places]].sum() / [p["seconds"] for p in workers[name].passes]
        for name, (_, places) in engines.items()
    }
    ours = rates["cnntrans bfloat16" if auto == "bfloat16" else "cnntrans float32"]
    print(f"{corpora.hardware()}. {rows.size} rows, {lengths[rows].sum()} tokens.")
    print(f"Medians of {arguments.rounds} interleaved rounds.\n")
    print("| engine | tokens a second | our speed over theirs | peak GB | lowest cosine |")
    print("|---|--:|--:|--:|--:|")
    for name, (_, places) in engines.items():
        cosine = lowest_cosine(stacks[name], stacks[REFERENCE][places.ravel()])
        print(
            f"| {name} | {np.median(rates[name]):.0f} | {np.median(ours / rates[name]):.2f} "
            f"| {workers[name].passes[-1]['gigabytes']:.1f} | {cosine:.6f} |"
        )


if __name__ == "__main__":
    main()
