"""Explaining a model's answers for some rows."""

import functools
from collections.abc import Callable

import numpy as np

from cnntrans_tf.data import Examples
from cnntrans_tf.data.checks import check_pairing
from cnntrans_tf.data.table import Row
from cnntrans_tf.explanation.deletion import word_weights
from cnntrans_tf.explanation.neighbours import find_neighbours
from cnntrans_tf.explanation.result import Explanation, Explanations
from cnntrans_tf.explanation.words import find_words
from cnntrans_tf.model.predictions import prediction_columns
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.records.prediction_pass import PredictionPass
from cnntrans_tf.runtime.progress import progress_bar
from cnntrans_tf.runtime.validation import Count, check_value


def explain(
    model: TrainedModel, rows: Examples, examples: Examples | None = None, neighbours: int = 3
) -> Explanations:
    """`examples` are labelled rows, of which the nearest `neighbours` are given for each row."""
    check_value("neighbours", neighbours, Count)
    if examples is not None:
        check_pairing(examples, model.manifest.paired)
    with PredictionPass(model.backbone, len(rows)) as source:
        probabilities, vectors = model.embed(rows, source)
    nearest = None if examples is None else find_neighbours(model, vectors, examples, neighbours)
    classes, decision = model.manifest.classes, model.decision
    answers = prediction_columns(classes, decision, probabilities)
    given = decision.task.indicators(decision.predictions(probabilities), len(classes))
    result = Explanations()
    with progress_bar("Explaining", len(rows), "row") as bar:
        for row, first in enumerate(decision.ranked(probabilities, 1)[:, 0]):
            texts = rows.named_texts(row)
            weighed = _weigh(model, texts)
            several: list[int] = np.flatnonzero(given[row]).tolist() if decision.multi_label else []
            result.append(
                Explanation(
                    texts,
                    answers["prediction"][row],
                    answers["confidence"][row],  # type: ignore[arg-type]
                    classes[first],
                    weighed(first),
                    {str(classes[number]): weighed(number) for number in several},
                    nearest[row] if nearest else [],
                )
            )
            bar.update()
    return result


def _weigh(model: TrainedModel, texts: dict[str, str]) -> Callable[[int], list[Row]]:
    """From a class's number to the words, as far as the model can have read."""
    most = model.backbone.max_tokens  # A word is one token at least.
    words = [find_words(text, most) for text in texts.values()]
    read = [
        text[: spans[-1][1]] if len(spans) == most else text
        for text, spans in zip(texts.values(), words, strict=True)
    ]
    places = [(field, span) for field, spans in zip(texts, words, strict=True) for span in spans]
    if not places:
        return lambda number: []
    with PredictionPass(model.backbone, None, quiet=True) as source:
        weights = word_weights(read, words, functools.partial(model.run, source=source))

    def for_class(number: int) -> list[Row]:
        return [
            {
                "field": field,
                "start": start,
                "end": end,
                "word": texts[field][start:end],
                "weight": float(f"{weight:.4g}"),
            }
            for (field, (start, end)), weight in zip(places, weights[:, number], strict=True)
        ]

    return for_class
