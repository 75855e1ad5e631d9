"""What fewer layers and int8 cost in accuracy, and what fewer layers gain in speed."""

import statistics
import tempfile
import time

import corpora
import numpy as np

import cnntrans_tf as ct

SCORED_ON = {"trec6": "test", "sst2": "validation", "banking77": "test"}


def sets(arguments):
    for name, part in SCORED_ON.items():
        train, test = (corpora.split(arguments.data, name, split) for split in ("train", part))
        yield corpora.sample(train, arguments.rows), corpora.sample(test, arguments.test_rows)


def row(title: str, scores: list[float]) -> None:
    cells = " | ".join(f"{100 * score:.1f}" for score in scores)
    print(f"| {title} | {cells} | {100 * np.mean(scores):.2f} |", flush=True)


def depth(arguments) -> None:
    for layers in [*arguments.layers, "auto"]:
        fitted = [
            ct.TextClassifier(backbone=arguments.backbone, layers=layers).fit(train, test_data=test)
            for train, test in sets(arguments)
        ]
        chosen = ", ".join(str(model.backbone_.shape[0]) for model in fitted)
        title = f"auto: {chosen}" if layers == "auto" else str(layers)
        row(title, [model.scores_["test"]["accuracy"] for model in fitted])


def depth_speed(arguments) -> None:
    texts = corpora.sample(corpora.split(arguments.data, "sst5", "train"), 64).texts

    def rate(layers: int) -> float:
        with tempfile.TemporaryDirectory() as cache:
            settings = {"backbone": arguments.backbone, "layers": layers, "cache": cache}
            ct.extract(["A text to warm it up."], **settings)
            started = time.perf_counter()
            return ct.extract(texts, **settings).report.tokens / (time.perf_counter() - started)

    rounds = [[rate(layers) for layers in arguments.layers] for _ in range(3)]
    for place, layers in enumerate(arguments.layers):
        print(f"{layers} layers: {statistics.median(r[place] / r[-1] for r in rounds):.2f} times")


def int8(arguments) -> None:
    def trained(precision: str) -> list:
        settings = {"backbone": arguments.backbone, "precision": precision}
        return [ct.TextClassifier(**settings).fit(a, test_data=b) for a, b in sets(arguments)]

    row("float32", [model.scores_["test"]["accuracy"] for model in trained("float32")])
    models, served = trained("int8"), []
    row("int8", [model.scores_["test"]["accuracy"] for model in models])
    for model, (_, test) in zip(models, sets(arguments), strict=True):
        model.model_ = model.model_.with_runtime(precision="float32")
        served.append(model.score(test))
    row("trained in int8, run in float32", served)


def main() -> None:
    parts = {part.__name__: part for part in (depth, depth_speed, int8)}
    parser = corpora.parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--layers", nargs="+", type=int, default=[3, 6, 9, 12])
    parser.add_argument("--rows", type=int, default=20_000, help="at most, to train on")
    parser.add_argument("--test-rows", type=int, default=20_000)
    arguments = parser.parse_args()
    print(f"{arguments.backbone} on {corpora.hardware()}\n\n| | {' | '.join(SCORED_ON)} | mean |")
    for name in arguments.parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
