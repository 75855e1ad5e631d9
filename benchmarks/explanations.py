"""How far deleting the top fifth of the words lowers the predicted class's probability.

It compares our words with LIME's, at its default of 5,000 samples, and with random ones.
This needs `pip install lime`.
"""

import math
import time

import corpora
import numpy as np
from lime.lime_text import LimeTextExplainer

import cnntrans_tf as ct
from cnntrans_tf.backbone.config import SIMILARITY_BACKBONE
from cnntrans_tf.explanation.words import find_words, without


def lime_weights(classifier: ct.TextClassifier, text: str, spans: list, label: int) -> np.ndarray:
    """On the same words, each in its own place."""
    words = [text[start:end] for start, end in spans]
    explainer = LimeTextExplainer(
        bow=False, mask_string="", random_state=0, split_expression=lambda _: words
    )

    def predict(texts: list[str]) -> np.ndarray:
        return classifier.predict_proba(texts)

    found = explainer.explain_instance(text, predict, [label], num_features=len(words))
    weights = np.zeros(len(words))
    for place, weight in found.as_map()[label]:
        weights[place] = weight
    return weights


def measure(classifier: ct.TextClassifier, text: str, seed: int) -> list[float]:
    """The drops for our words, LIME's and random ones, and the first two's seconds."""
    spans, before = find_words(text, len(text)), classifier.predict_proba([text])[0]
    label, count = int(before.argmax()), math.ceil(len(spans) / 5)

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


def main() -> None:
    parser = corpora.parser(__doc__)
    parser.set_defaults(backbone=SIMILARITY_BACKBONE)
    parser.add_argument("--sets", nargs="+", default=["banking77", "sst2", "trec6"])
    parser.add_argument("--texts", type=int, default=10)
    arguments = parser.parse_args()
    print(f"{corpora.hardware()}\n\n| | ours | LIME | random | our seconds | LIME's |")
    for name in arguments.sets:
        train, test = (corpora.split(arguments.data, name, part) for part in ("train", "test"))
        classifier = ct.TextClassifier(backbone=arguments.backbone, metric="accuracy")
        classifier.fit(corpora.sample(train, 1000)).explain(train.texts[:1])
        texts = corpora.sample(test, arguments.texts).texts
        means = np.mean([measure(classifier, text, n) for n, text in enumerate(texts)], axis=0)
        print(f"| {name} | {' | '.join(f'{value:.3f}' for value in means)} |", flush=True)


if __name__ == "__main__":
    main()
