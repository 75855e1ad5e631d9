"""Confidence, explanations and the student, for the default head on 1,000 labelled rows.

This needs `pip install lime fasttext-community`.
"""

import dataclasses
import itertools
import math
import statistics
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import corpora
import fasttext
import harness
import numpy as np
import tensorflow as tf
from harness import MINILM, Arguments, header, row
from lime.lime_text import LimeTextExplainer

import cnntrans_tf as ct
from cnntrans_tf.data import Examples
from cnntrans_tf.explanation.deletion import find_words, without

SETS = ["banking77", "sst2", "trec6", "ag_news"]
LABELS = 1000
TEXTS = 7000
BATCH_ROWS = 256
ROUNDS = 5


def fit(arguments: Arguments, whole: Examples, seed: int = 0, **settings) -> ct.TextClassifier:
    classifier = ct.TextClassifier(backbone=arguments.backbone, metric="accuracy", **settings)
    return classifier.fit(corpora.sample(whole, LABELS, seed=seed))


def calibration(arguments: Arguments) -> None:
    """The calibration error on a test split, with none or 5% of the training labels made wrong."""
    header("set", "rows", "wrong", "estimated", "accuracy", "`kernel`", "`auto`", "left-out")
    for name in arguments.sets or ["banking77"]:
        whole, test = corpora.train_and_test(arguments.data, name)
        ct.extract(test, backbone=arguments.backbone)  # Prediction then reads the cache.
        for rows, noise in itertools.product((1000, 3000), (0.0, 0.05)):
            results = []
            for seed in range(arguments.seeds):
                train = corpora.sample(whole, rows, seed=seed)
                random = np.random.default_rng(seed)
                is_wrong = random.random(rows) < noise
                others = random.choice(whole.classes(), rows)
                train = dataclasses.replace(train, labels=np.where(is_wrong, others, train.labels))
                kernel, auto = (
                    ct.TextClassifier(head, arguments.backbone, metric="accuracy").fit(
                        train, test_data=test
                    )
                    for head in ("kernel", "auto")
                )
                scores = kernel.scores_["test"], auto.scores_["test"], auto.scores_["validation"]
                estimated = auto.manifest_.training.wrong_labels or 0.0
                errors = (each["calibration_error"] for each in scores)
                results.append([estimated, scores[1]["accuracy"], *errors])
            row(name, rows, noise, *np.mean(results, axis=0), digits=3)


def abstaining(arguments: Arguments) -> None:
    """How `--target-accuracy` holds on a test split: the accuracy, and the share answered."""
    header("set", "target", *(f"sample {seed}" for seed in range(arguments.seeds)))
    for name in arguments.sets or SETS:
        whole, test = corpora.train_and_test(arguments.data, name)
        ct.extract(test := corpora.sample(test, 2000), backbone=arguments.backbone)
        for target in (0.9, 0.95):
            cells = []
            for seed in range(arguments.seeds):
                try:
                    classifier = fit(arguments, whole, seed, target_accuracy=target)
                except ct.InputError:
                    cells.append("refused")
                    continue
                scores = classifier.evaluate(test)
                if answered := scores.get("answered"):
                    cells.append(f"{100 * answered['accuracy']:.1f} ({answered['share']:.0%})")
                else:
                    cells.append(f"{100 * scores['accuracy']:.1f} (no threshold)")
            row(name, f"{target:.0%}", *cells)


def lime_weights(classifier: ct.TextClassifier, text: str, spans: list, label: int) -> np.ndarray:
    """On the same words, each in its own place."""
    words = [text[start:end] for start, end in spans]
    explainer = LimeTextExplainer(
        bow=False, mask_string="", random_state=0, split_expression=lambda _: words
    )

    found = explainer.explain_instance(
        text, classifier.predict_proba, [label], num_features=len(words)
    )
    weights = np.zeros(len(words))
    for place, weight in found.as_map()[label]:
        weights[place] = weight
    return weights


def faithfulness(classifier: ct.TextClassifier, text: str, seed: int) -> list[float]:
    """The drops for our words, LIME's and random ones, and the first two's seconds."""
    spans = find_words(text, len(text))
    before = classifier.predict_proba([text])[0]
    label = int(before.argmax())
    count = math.ceil(len(spans) / 5)

    def drop(weights: np.ndarray) -> float:
        top = np.sort(np.argsort(-weights, kind="stable")[:count])
        return (
            before[label]
            - classifier.predict_proba([without(text, [spans[n] for n in top])])[0, label]
        )

    started = time.perf_counter()
    ours = np.array([word["weight"] for word in classifier.explain([text])[0].words])
    middle = time.perf_counter()
    theirs = lime_weights(classifier, text, spans, label)
    seconds = [middle - started, time.perf_counter() - middle]
    chance = np.mean(list(map(drop, np.random.default_rng(seed).random((10, len(spans))))))
    return [drop(ours), drop(theirs), chance, *seconds]


def explanations(arguments: Arguments) -> None:
    """How far deleting the top fifth of the words lowers the predicted class's probability.

    It compares our words with LIME's, at its default of 5,000 samples, and with random ones.
    """
    header("set", "ours", "LIME", "random", "our seconds", "LIME's")
    for name in arguments.sets or SETS:
        train, test = (corpora.split(arguments.data, name, part) for part in ("train", "test"))
        (classifier := fit(arguments, train)).explain(train.texts[:1])
        texts = corpora.sample(test, arguments.texts).texts
        results = [faithfulness(classifier, text, seed) for seed, text in enumerate(texts)]
        row(name, *np.mean(results, axis=0), digits=3)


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


def through_python(path: Path) -> Callable[[list[str]], object]:
    model = tf.saved_model.load(str(path))
    return lambda texts: model.signatures["serving_default"](text=tf.constant(texts))


def through_session(path: Path) -> Callable[[list[str]], object]:
    """As TF Serving runs it, without the half millisecond that Python's call takes."""
    session = tf.compat.v1.Session(graph=tf.Graph())
    with session.graph.as_default():
        loaded = tf.compat.v1.saved_model.load(session, ["serve"], str(path))
    signature = loaded.signature_def["serving_default"]
    outputs = [output.name for output in signature.outputs.values()]
    return lambda texts: session.run(outputs, {signature.inputs["text"].name: texts})


def speed_ratios(exports: list[Path], texts: list[str]) -> list[float]:
    """The teacher's time over the student's: for a batch, one text, and one text in a session."""

    def ratio(models: list[Callable], requests: list[list[str]]) -> float:
        def seconds(model: Callable) -> float:
            return timeit.timeit(lambda: list(map(model, requests)), number=1)

        rounds = [list(map(seconds, models)) for _ in range(1 + ROUNDS)]
        return statistics.median(large / small for large, small in rounds[1:])

    called = list(map(through_python, exports))
    singles = [[text] for text in texts[:20]]
    served = ratio(list(map(through_session, exports)), singles)
    return [ratio(called, [texts[:BATCH_ROWS]]), ratio(called, singles), served]


def score_student(arguments: Arguments, name: str, folder: Path) -> list[float]:
    whole, test = (corpora.split(arguments.data, name, part) for part in ("train", "test"))
    train = corpora.sample(whole, LABELS)
    test = corpora.sample(test, 2000)
    teacher = fit(arguments, whole)
    student = teacher.distill(corpora.sample(whole, TEXTS).texts, test)
    scores = student.scores_["test"]
    accuracies = teacher.score(test), scores["accuracy"], fasttext_accuracy(train, test, folder)
    exports = [teacher.export(folder / "teacher"), student.export(folder / "student")]
    size = sum(file.stat().st_size for file in exports[1].rglob("*") if file.is_file())
    costs = size / 1e6, *speed_ratios(exports, test.texts), student.manifest_.training.seconds
    return [*np.multiply(accuracies, 100), 100 * scores["calibration_error"], *costs]


def distillation(arguments: Arguments) -> None:
    """A student beside its teacher, and beside fastText on the teacher's labels.

    It learns from up to 7,000 texts without their labels. Speeds are through the two exports.
    """
    costs = "MB", "batches", "one text", "in a session", "seconds"
    header("set", "teacher", "student", "fastText", "calibration", *costs)
    results = []
    for name in arguments.sets or SETS:
        with tempfile.TemporaryDirectory() as folder:
            results.append(score_student(arguments, name, Path(folder)))
        row(name, *results[-1])
    row("mean", *np.mean(results, axis=0))


if __name__ == "__main__":
    parser = harness.parser(__doc__, MINILM)
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--seeds", type=int, default=3, help="samples of the training rows")
    parser.add_argument("--texts", type=int, default=20, help="that are explained")
    harness.run(parser, calibration, abstaining, explanations, distillation)
