"""A model's predictions as the columns of a table."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from cnntrans_tf.data import Examples
from cnntrans_tf.data.rows_to_predict import RowsToPredict
from cnntrans_tf.data.table import Row, Table
from cnntrans_tf.model.manifest import Manifest
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.tasks import find_task
from cnntrans_tf.tasks.task import UNSEEN


def prediction_columns(
    manifest: Manifest, probabilities: np.ndarray, top_k: int = 1
) -> dict[str, Sequence[object]]:
    """`prediction` and `confidence`, and for a `top_k` above 1, `top_1` and so on."""
    task = find_task(manifest.task)
    decision = manifest.decision
    names = np.array(manifest.classes, object)
    predicted = task.answer(decision, probabilities)
    # Where the one label is withheld, the confidence is still that label's.
    believed = np.where(predicted == UNSEEN, task.choose(decision, probabilities), predicted)
    columns: dict[str, Sequence[object]] = {
        "prediction": task.cells(task.decode(predicted, names)),
        "confidence": _rounded(task.confidence(probabilities, believed)),
    }
    for rank, numbers in enumerate(decision.ranked(probabilities, top_k).T if top_k > 1 else [], 1):
        columns[f"top_{rank}"] = names[numbers].tolist()
        columns[f"top_{rank}_probability"] = _rounded(
            probabilities[np.arange(len(numbers)), numbers]
        )
    return columns


def with_predictions(
    pool: RowsToPredict,
    added: Sequence[str],
    predict: Callable[[Examples], Mapping[str, Sequence[object]]],
) -> Table:
    """The pool's table with the `added` columns. Input columns of those names move aside."""
    table = pool.table
    moved = table.make_room(added)

    def read() -> Iterator[tuple[int, Row]]:
        blanks = 0
        first_blanks: list[int] = []
        for rows, examples in pool.chunks():
            predictions = predict(examples)
            texts = examples.text_columns
            for place, (number, row) in enumerate(rows):
                if not any(column[place].strip() for column in texts):
                    blanks += 1
                    first_blanks = [*first_blanks, number][:20]
                kept = {moved.get(key, key): value for key, value in row.items()}
                yield number, kept | {name: predictions[name][place] for name in added}
        if blanks:
            where = table.places(first_blanks, blanks)
            log.warning("%s: %d row(s) have no text, on %s.", table.source, blanks, where)

    columns = [*(moved.get(name, name) for name in table.columns), *added]
    schema = [field.with_name(moved.get(field.name, field.name)) for field in table.schema]
    return dataclasses.replace(table, columns=columns, read=read, release=None, schema=schema)


def _rounded(values: np.ndarray) -> list[float]:
    return values.astype(float).round(6).tolist()
