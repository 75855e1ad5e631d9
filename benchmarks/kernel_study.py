"""What each part of the default head adds, within the training splits.

Each variant is fitted to --rows rows, and scored on up to 3,000 other rows of the same split.
"""

import time

import corpora
import numpy as np

import cnntrans_tf as ct
from cnntrans_tf.catalogue import find_head
from cnntrans_tf.heads.inputs import predict
from cnntrans_tf.metrics.calibration import fit_calibration

VARIANTS = {
    "equal weights, no averaging of layers": (
        "kernel",
        {"spread": 0, "merge": 1, "contrast": False},
    ),
    "equal weights": ("kernel", {"spread": 0, "contrast": False}),
    "learned weights": ("kernel", {"contrast": False}),
    "learned weights, with contrast": ("kernel", {}),
    "learned weights, with max pooling": ("kernel", {"poolings": "cls,mean,max"}),
    "n-grams": ("ngrams", {}),
    "auto": ("auto", {}),
    "auto, blended with trans-enc": ("trans-enc", {}),
}


def blended(frozen, train, new):
    """The blend is fitted where the neural head was validated, and the frozen one left out."""
    result = ct.training.train_head("trans-enc", None, train, progress=False)
    held = result.validation
    before = frozen.held_out.probabilities[np.isin(train.rows, held.rows)]
    scores = [np.log(values + 1e-30) for values in (before, predict(result.head, held))]
    fit = fit_calibration(held.task, scores, held.targets, bias=False)
    return fit.probabilities([np.log(predict(item.head, new) + 1e-30) for item in (frozen, result)])


def main() -> None:
    parser = corpora.parser(__doc__)
    parser.add_argument("--sets", nargs="+", default=["sst5", "trec6", "banking77", "mrpc", "cola"])
    parser.add_argument("--variants", nargs="+", type=int, default=range(len(VARIANTS)))
    parser.add_argument("--rows", type=int, default=2000)
    arguments = parser.parse_args()
    print("| set | variant | accuracy | log loss | seconds |\n|---|---|--:|--:|--:|")
    for name in arguments.sets:
        features = ct.extract(
            corpora.split(arguments.data, name, "train"), backbone=arguments.backbone
        )
        order = np.random.default_rng(0).permutation(len(features))
        train = features.take(np.sort(order[: arguments.rows]))
        new = features.take(order[arguments.rows : arguments.rows + 3000])
        new, frozen = new.take(~np.isin(new.keys, train.keys)), None
        for variant in (list(VARIANTS)[number] for number in arguments.variants):
            (head, options), started = VARIANTS[variant], time.perf_counter()
            if "contrast" in variant and not features.spec.paired:
                continue
            if head == "trans-enc":
                scores = blended(frozen or ct.training.train_head("auto", None, train), train, new)
            else:
                result = ct.training.train_head(
                    head, find_head(head).recipe("default", options), train
                )
                scores, frozen = predict(result.head, new), result if head == "auto" else frozen
            right = 100 * np.mean(scores.argmax(axis=1) == new.labels)
            loss = -np.log(scores[np.arange(len(new)), new.labels] + 1e-12).mean()
            seconds = time.perf_counter() - started
            print(f"| {name} | {variant} | {right:.1f} | {loss:.3f} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
