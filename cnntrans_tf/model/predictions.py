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
from cnntrans_tf.tasks.decision import REASONS, Outputs
from cnntrans_tf.tasks.regression import REGRESSION
from cnntrans_tf.tasks.task import UNSEEN

PREDICTION = "prediction"


def prediction_columns(
    manifest: Manifest, outputs: Outputs, top_k: int = 1, name: str = PREDICTION
) -> dict[str, Sequence[object]]:
    """`prediction`, `confidence`, the task's own numbers, and any `reason` and `top_1`.

    Under another `name`, they are that and `<name>_confidence` and so on. An empty text has none
    but the reason.
    """
    task = find_task(manifest.task)
    decision = manifest.decision
    probabilities = outputs.probabilities
    names = np.array(manifest.classes, object)
    predicted = task.answer(decision, outputs)
    # Where the one label is withheld, the confidence is still that label's.
    believed = np.where(predicted == UNSEEN, task.choose(decision, probabilities), predicted)
    columns: dict[str, Sequence[object]] = {PREDICTION: task.cells(task.decode(predicted, names))}
    if task.has_classes:
        columns["confidence"] = _rounded(task.confidence(probabilities, believed))
    is_given = task.given(decision, outputs).any(axis=1)
    for key, values in task.numbers(decision, probabilities, manifest.classes).items():
        columns[key] = REGRESSION.cells(np.where(is_given, values[:, 0], np.nan))
    if decision.withholds:
        columns["reason"] = [REASONS[number] or None for number in task.reasons(decision, outputs)]
    for rank, numbers in enumerate(decision.ranked(probabilities, top_k).T if top_k > 1 else [], 1):
        columns[f"top_{rank}"] = names[numbers].tolist()
        columns[f"top_{rank}_probability"] = _rounded(
            probabilities[np.arange(len(numbers)), numbers]
        )
    if outputs.is_empty is not None and outputs.is_empty.any():
        for key in columns.keys() - {"reason"}:
            cells = zip(columns[key], outputs.is_empty, strict=True)
            columns[key] = [None if is_empty else cell for cell, is_empty in cells]
    prefix = "" if name == PREDICTION else f"{name}_"
    return {name if key == PREDICTION else prefix + key: cells for key, cells in columns.items()}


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
            are_empty = examples.are_empty
            for place, (number, row) in enumerate(rows):
                if are_empty[place]:
                    blanks += 1
                    first_blanks = [*first_blanks, number][:20]
                kept = {moved.get(key, key): value for key, value in row.items()}
                yield number, kept | {name: predictions[name][place] for name in added}
        if blanks:
            where = table.places(first_blanks, blanks)
            log.warning(
                f"{table.source}: {blanks} row(s) have no text, and so no answer, on {where}."
            )

    columns = [*(moved.get(name, name) for name in table.columns), *added]
    schema = [field.with_name(moved.get(field.name, field.name)) for field in table.schema]
    return dataclasses.replace(table, columns=columns, read=read, release=None, schema=schema)


def _rounded(values: np.ndarray) -> list[float]:
    return values.astype(float).round(6).tolist()
