"""One raw text through the export and `predict`, beside ONNX Runtime, in interleaved rounds.

Ours is the default model, trained on --set. ONNX Runtime runs the tokeniser and the bare backbone.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import corpora
import numpy as np
import tensorflow as tf
from extraction import BACKBONES, Worker, add_peers, peer_folder

import cnntrans_tf as ct
from cnntrans_tf.backbone.files import weight_files


def seconds(answer: Callable[[list[str]], object], texts: list[str]) -> float:
    started = time.perf_counter()
    for text in texts:
        answer([text])
    return time.perf_counter() - started


def measure(arguments, backbone: str, requests: dict[str, list[str]], folder: Path) -> None:
    train = corpora.split(arguments.data, arguments.set, "train")
    trained = ct.TextClassifier(backbone=backbone).fit(train)
    trained.save(folder / "model")
    ours = ct.TextClassifier.load(folder / "model", precision="float32", cache=folder / "empty")
    version, checkpoint = ours.export(folder / "serving"), ours.backbone_.checkpoint
    size = sum(file.stat().st_size for file in version.rglob("*") if file.is_file())
    weights = sum(file.stat().st_size for file in weight_files(checkpoint.folder))
    loaded = tf.saved_model.load(str(version))
    serve = loaded.signatures["serving_default"]
    command = [arguments.peer_python, str(Path(__file__).with_name("engines.py"))]
    command += ["onnx_runtime", "bare", "threads"]
    peer = Worker(command, checkpoint.folder, peer_folder(arguments, checkpoint))
    for kind, texts in requests.items():
        rounds = [
            [
                peer.measure([[text] for text in texts])["seconds"],
                seconds(lambda text: serve(text=tf.constant(text)), texts),
                seconds(ours.predict, texts),
            ]
            for _ in range(1 + arguments.rounds)
        ]
        times = np.array(rounds[1:]) * 1000 / len(texts)
        cells = [f"{value:.1f}" for value in np.median(times, axis=0)]
        cells += [f"{ratio:.2f}" for ratio in np.median(times[:, 1:] / times[:, :-1], axis=0)]
        cells += [f"{size / 1e6:.0f}", f"{size / weights:.2f}"]
        print(f"| {Path(backbone).name} | {kind} | {' | '.join(cells)} |", flush=True)
    peer.process.communicate()


def main() -> None:
    parser = corpora.parser(__doc__)
    add_peers(parser)
    parser.add_argument("--set", default="sst5")
    arguments = parser.parse_args()
    requests = {
        kind: list(corpora.sample(corpora.split(arguments.data, name, "test"), count).texts)
        for kind, name, count in (("short", "sst5", 16), ("long", "imdb", 2))
    }
    print(f"{corpora.hardware()}. Medians of {arguments.rounds} interleaved rounds.\n")
    print(
        "| backbone | text | ONNX Runtime, ms | export, ms | `predict`, ms | export over ONNX "
        "Runtime | `predict` over export | export, MB | over the weights |"
    )
    print("|---|---|" + "--:|" * 7)
    for backbone in [arguments.backbone] if arguments.backbone else BACKBONES:
        with tempfile.TemporaryDirectory() as folder:
            measure(arguments, backbone, requests, Path(folder))


if __name__ == "__main__":
    main()
