"""A student beside its teacher, which has 1,000 labels, and beside fastText on those labels.

The student learns from up to 7,000 training texts without their labels. Speeds are through the two
exports, as medians of interleaved rounds. This needs `pip install fasttext-community`.
"""

import statistics
import tempfile
import timeit
from pathlib import Path

import corpora
import fasttext
import numpy as np
import tensorflow as tf

import cnntrans_tf as ct
from cnntrans_tf.backbone.config import SIMILARITY_BACKBONE
from cnntrans_tf.data import Examples

LABELS, TEXTS, BATCH_ROWS, ROUNDS = 1000, 7000, 256, 5


def fasttext_accuracy(train: Examples, test: Examples, folder: Path) -> float:
    """With the settings that its tutorial ends on."""
    classes = train.classes()
    lines = (
        f"__label__{n} {t.lower()}\n"
        for n, t in zip(train.targets(classes), train.texts, strict=True)
    )
    (path := folder / "rows.txt").write_text("".join(lines), encoding="utf-8")
    model = fasttext.train_supervised(
        str(path), lr=1.0, epoch=25, wordNgrams=2, thread=1, verbose=0
    )
    found = model.predict([text.lower() for text in test.texts])[0]
    return np.mean(
        [int(row[0].removeprefix("__label__")) for row in found] == test.targets(classes)
    )


def speed_ratios(exports: list[Path], texts: list[str]) -> list[float]:
    """The teacher's time over the student's, for a batch and for one text at a time."""
    models = [tf.saved_model.load(str(path)) for path in exports]

    def seconds(model, requests: list[tf.Tensor]) -> float:
        serve = model.signatures["serving_default"]
        return timeit.timeit(lambda: [serve(text=request) for request in requests], number=1)

    ratios = []
    for requests in ([tf.constant(texts[:BATCH_ROWS])], [tf.constant([t]) for t in texts[:20]]):
        rounds = [[seconds(model, requests) for model in models] for _ in range(1 + ROUNDS)]
        ratios.append(statistics.median(large / small for large, small in rounds[1:]))
    return ratios


def measure(arguments, name: str, folder: Path) -> list[float]:
    whole, test = (corpora.split(arguments.data, name, part) for part in ("train", "test"))
    train, test = corpora.sample(whole, LABELS), corpora.sample(test, 2000)
    teacher = ct.TextClassifier(backbone=arguments.backbone, metric="accuracy").fit(train)
    student = teacher.distill(corpora.sample(whole, TEXTS).texts, test)
    scores = student.scores_["test"]
    accuracies = teacher.score(test), scores["accuracy"], fasttext_accuracy(train, test, folder)
    exports = [teacher.export(folder / "teacher"), student.export(folder / "student")]
    size = sum(file.stat().st_size for file in exports[1].rglob("*") if file.is_file())
    costs = size / 1e6, *speed_ratios(exports, test.texts), student.manifest_.training["seconds"]
    return [*np.multiply(accuracies, 100), 100 * scores["calibration_error"], *costs]


def main() -> None:
    parser = corpora.parser(__doc__)
    parser.set_defaults(backbone=SIMILARITY_BACKBONE)
    parser.add_argument("--sets", nargs="+", default=["banking77", "sst2", "trec6", "ag_news"])
    arguments = parser.parse_args()
    print(f"{corpora.hardware()}\n")
    print("| | teacher | student | fastText | calibration | MB | batches | one text | seconds |")
    rows = {}
    for name in [*arguments.sets, "mean"]:
        with tempfile.TemporaryDirectory() as folder:
            is_mean = name == "mean"
            rows[name] = (
                np.mean([*rows.values()], 0) if is_mean else measure(arguments, name, Path(folder))
            )
        print(f"| {name} | {' | '.join(f'{value:.1f}' for value in rows[name])} |", flush=True)


if __name__ == "__main__":
    main()
