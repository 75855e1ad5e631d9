"""The export beside that of a stock KerasNLP classifier padded to 128, in interleaved rounds.

Ours is the default model, trained on --set. Both take raw text through `serving_default`.
"""

import statistics
import tempfile
import time

import corpora
import keras
import keras_hub
import tensorflow as tf

import cnntrans_tf as ct


def export_stock(folder: str, classes: int, path: str) -> None:
    kind = keras_hub.models.BertTextClassifier
    prepare = kind.preprocessor_cls.from_preset(folder, sequence_length=128)
    model = kind.from_preset(folder, num_classes=classes, activation="softmax", preprocessor=None)
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint(
        "serving_default",
        lambda text: {"probabilities": model(prepare(text))},
        [tf.TensorSpec([None], tf.string, name="text")],
    )
    archive.write_out(path, verbose=False)


def seconds(model, requests: list[list[str]]) -> float:
    started = time.perf_counter()
    for texts in requests:
        model.signatures["serving_default"](text=tf.constant(texts))
    return (time.perf_counter() - started) / len(requests)


def main() -> None:
    parser = corpora.parser(__doc__)
    parser.add_argument("--set", default="sst5")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    train = corpora.split(arguments.data, arguments.set, "train")
    texts = corpora.sample(corpora.split(arguments.data, arguments.set, "test"), 32).texts
    long = " ".join(train.texts[:60])
    classifier = ct.TextClassifier(backbone=arguments.backbone).fit(train)
    with tempfile.TemporaryDirectory() as folder:
        ours = tf.saved_model.load(str(classifier.export(folder)))
        source, classes = str(classifier.backbone_.checkpoint.folder), len(classifier.classes_)
        export_stock(source, classes, f"{folder}/stock")
        stock = tf.saved_model.load(f"{folder}/stock")
    singles = [[text] for text in texts[:16]]
    cases = {
        "batch 1, beside stock": [(ours, singles), (stock, singles)],
        "batch 32, beside stock": [(ours, [texts]), (stock, [texts])],
        "32 short texts and one of 512 tokens, beside the two sent apart": [
            (ours, [[*texts, long]]),
            (ours, [texts, [long]]),
        ],
    }
    for model in (ours, stock):
        seconds(model, singles[:2])
    print(f"{arguments.backbone} on {corpora.hardware()}. Medians of {arguments.rounds} rounds.\n")
    print("| request | ours, ms | the other, ms | their time over ours |\n|---|--:|--:|--:|")
    for name, pair in cases.items():
        times = [[seconds(*side) for side in pair] for _ in range(arguments.rounds)]
        times = [(a, b * len(pair[1][1]) / len(pair[0][1])) for a, b in times]
        cells = " | ".join(
            f"{1000 * statistics.median(side):.0f}" for side in zip(*times, strict=True)
        )
        print(
            f"| {name} | {cells} | {statistics.median(b / a for a, b in times):.2f} |", flush=True
        )


if __name__ == "__main__":
    main()
