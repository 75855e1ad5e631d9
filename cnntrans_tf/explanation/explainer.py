"""Explaining a model's answers for some rows."""

import dataclasses
from collections.abc import Callable

import numpy as np

from cnntrans_tf.data import Examples
from cnntrans_tf.data.checks import check_pairing
from cnntrans_tf.data.table import Row, as_text
from cnntrans_tf.explanation.deletion import MAX_WORDS, find_words, word_weights
from cnntrans_tf.explanation.explanation import Explanation, Explanations
from cnntrans_tf.model.predictions import prediction_columns
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.runtime.progress import progress_bar
from cnntrans_tf.runtime.validation import Count, check_value
from cnntrans_tf.tasks import MULTI_LABEL


def explain(
    model: TrainedModel,
    rows: Examples,
    examples: Examples | None = None,
    neighbours: int = 3,
    effort: int = MAX_WORDS,
) -> Explanations:
    """`examples` are labelled rows, of which the nearest `neighbours` are given for each row.

    `effort` is how many words the model may be given in all, to explain one row.
    """
    check_value("neighbours", neighbours, Count)
    if examples is not None:
        check_pairing(examples, model.manifest.paired)
    with model.prediction_pass(len(rows)) as source:
        outputs = model.run(rows, source, ["embedding"])
    probabilities = outputs.probabilities
    nearest = None
    if examples is not None and outputs.embedding is not None:
        nearest = find_neighbours(model, outputs.embedding, examples, neighbours)
    classes = model.manifest.classes
    decision = model.decision
    answers = prediction_columns(model.manifest, outputs)
    given = model.task.given(decision, outputs)
    firsts = decision.ranked(probabilities, 1)[:, 0]
    if model.task.is_exclusive:
        firsts = model.task.choose(decision, probabilities)
    plain = model.always_answering()
    result = Explanations()
    with progress_bar("Explaining", len(rows), "row") as bar:
        for row, first in enumerate(firsts):
            texts = rows.named_texts(row)
            weighed = _weigh(plain, rows.take([row]), effort)
            several = np.flatnonzero(given[row]).tolist() if model.task == MULTI_LABEL else []
            result.append(
                Explanation(
                    texts,
                    answers["prediction"][row],
                    answers["confidence"][row] if "confidence" in answers else None,  # type: ignore[arg-type]
                    classes[first],
                    weighed(first),
                    {str(classes[number]): weighed(number) for number in several},
                    nearest[row] if nearest else [],
                    as_text(answers["reason"][row]) if "reason" in answers else "",
                    _weigh_columns(plain, rows.take([row]), first),
                )
            )
            bar.update()
    return result


def _weigh_columns(model: TrainedModel, row: Examples, number: int) -> list[Row]:
    """What each extra column adds to a class, beside the row with a typical value there."""
    encoding = model.manifest.encoding
    if not encoding or row.extra is None:
        return []
    probes = row.take([0] * (1 + len(encoding)))
    assert probes.extra is not None
    np.fill_diagonal(probes.extra[1:], [column.typical for column in encoding])
    with model.prediction_pass(None, quiet=True) as source:
        own, *others = model.run(probes, source).probabilities[:, number].tolist()
    return [
        {"column": column.name, "value": value, "weight": float(f"{own - other:.4g}")}
        for column, value, other in zip(encoding, row.extra[0], others, strict=True)
    ]


def _weigh(model: TrainedModel, row: Examples, effort: int) -> Callable[[int], list[Row]]:
    """From a class's number to the words, as far as the model can have read."""
    texts = row.named_texts(0)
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

        def predict(probes: Examples) -> np.ndarray:
            extra = None if row.extra is None else row.extra.repeat(len(probes), axis=0)
            return model.run(dataclasses.replace(probes, extra=extra), source).probabilities

        weights = word_weights(read, words, predict, model.task, effort)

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
            theirs = model.run(examples.take(rows), source, ["embedding"]).embedding
            cosines = vectors @ np.transpose(np.asarray(theirs))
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
