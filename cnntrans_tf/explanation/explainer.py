"""Explaining a model's answers for some rows."""

import functools
from collections.abc import Callable

import numpy as np

from cnntrans_tf.data import Examples
from cnntrans_tf.data.checks import check_pairing
from cnntrans_tf.data.table import Row
from cnntrans_tf.explanation.deletion import find_words, word_weights
from cnntrans_tf.explanation.explanation import Explanation, Explanations
from cnntrans_tf.model.predictions import prediction_columns
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.runtime.progress import progress_bar
from cnntrans_tf.runtime.validation import Count, check_value


def explain(
    model: TrainedModel, rows: Examples, examples: Examples | None = None, neighbours: int = 3
) -> Explanations:
    """`examples` are labelled rows, of which the nearest `neighbours` are given for each row."""
    check_value("neighbours", neighbours, Count)
    if examples is not None:
        check_pairing(examples, model.manifest.paired)
    with model.prediction_pass(len(rows)) as source:
        probabilities, vectors = model.embed(rows, source)
    nearest = None if examples is None else find_neighbours(model, vectors, examples, neighbours)
    classes = model.manifest.classes
    decision = model.decision
    answers = prediction_columns(model.manifest, probabilities)
    given = model.task.indicators(model.task.answer(decision, probabilities), len(classes))
    result = Explanations()
    with progress_bar("Explaining", len(rows), "row") as bar:
        for row, first in enumerate(decision.ranked(probabilities, 1)[:, 0]):
            texts = rows.named_texts(row)
            weighed = _weigh(model, texts)
            several: list[int] = (
                [] if model.task.is_exclusive else np.flatnonzero(given[row]).tolist()
            )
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
    most = model.tokenizer.max_tokens  # A word is one token at least.
    words = [find_words(text, most) for text in texts.values()]
    read = [
        text[: spans[-1][1]] if len(spans) == most else text
        for text, spans in zip(texts.values(), words, strict=True)
    ]
    places = [(field, span) for field, spans in zip(texts, words, strict=True) for span in spans]
    if not places:
        return lambda number: []
    with model.prediction_pass(None, quiet=True) as source:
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


_CHUNK_ROWS = 4096


def find_neighbours(
    model: TrainedModel, vectors: np.ndarray, examples: Examples, count: int
) -> list[list[Row]]:
    """For each of the unit `vectors`, the `count` nearest of the `examples`, by cosine."""
    best = np.zeros((len(vectors), 0))
    places = np.zeros((len(vectors), 0), int)
    with model.prediction_pass(len(examples)) as source:
        for start in range(0, len(examples), _CHUNK_ROWS):
            rows = np.arange(start, min(start + _CHUNK_ROWS, len(examples)))
            cosines = vectors @ model.embed(examples.take(rows), source)[1].T
            best = np.hstack([best, cosines])
            places = np.hstack([places, np.broadcast_to(rows, cosines.shape)])
            order = np.argsort(-best, axis=1, kind="stable")[:, :count]
            best = np.take_along_axis(best, order, 1)
            places = np.take_along_axis(places, order, 1)
    labels = examples.task.cells(examples.required_labels)

    def describe(row: int, similarity: float) -> Row:
        return {
            **examples.named_texts(row),
            "label": labels[row],
            "line": examples.line(row),
            "similarity": round(float(similarity), 4),
        }

    return [list(map(describe, *each)) for each in zip(places, best, strict=True)]
