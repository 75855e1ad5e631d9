"""The rows that are most worth labelling next: those that are uncertain, and unlike each other."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans

from cnntrans_tf.data import Examples
from cnntrans_tf.data.columns import parts
from cnntrans_tf.data.rows_to_predict import RowsToPredict
from cnntrans_tf.data.table import Row, Table, as_text, placed_name
from cnntrans_tf.errors import InputError
from cnntrans_tf.model.predictions import prediction_columns
from cnntrans_tf.model.trained_model import TrainedModel
from cnntrans_tf.model.training_hashes import were_trained_on
from cnntrans_tf.runtime.progress import log
from cnntrans_tf.runtime.validation import Count, check_value
from cnntrans_tf.splits.stratified import turns
from cnntrans_tf.tasks.decision import Outputs

_CANDIDATES = 4  # For each row that is wanted, this many of the least certain are clustered.


class Suggestion(NamedTuple):
    """`position` counts the source's rows from 0. A small `margin` is an uncertain answer."""

    margin: float
    position: int
    row: Row
    probabilities: np.ndarray
    vector: np.ndarray


def suggest(
    model: TrainedModel, pool: RowsToPredict, count: int, seed: int = 0
) -> list[Suggestion]:
    """The least certain first. The pool streams through, and only the candidates are kept."""
    check_value("rows", count, Count)
    candidates: dict[bytes, Suggestion] = {}
    start = 0
    most = _CANDIDATES * count
    with model.prediction_pass(pool.count) as source:
        for rows, examples in pool.chunks():
            places = np.flatnonzero(_are_new(examples, model))
            new = examples.take(places)
            probabilities, _, _, vectors = model.run(new, source, ["embedding"])
            margins = model.task.margins(model.decision, probabilities)
            for n in np.argsort(margins, kind="stable"):
                assert vectors is not None
                found = start + int(places[n]), rows[places[n]][1], probabilities[n], vectors[n]
                candidates.setdefault(new.keys[n], Suggestion(float(margins[n]), *found))
            ranked = sorted(candidates.items(), key=lambda item: item[1][:2])[:most]
            candidates = {key: detached(each) for key, each in ranked}
            start += len(rows)
    if not candidates:
        raise InputError(
            f"Every text in {pool.table.source} is empty or was trained on. Give other texts."
        )
    if len(candidates) < count:
        log.warning(f"{pool.table.source} has only {len(candidates)} new text(s).")
    return _spread(list(candidates.values()), count, seed)


def to_label(
    model: TrainedModel, pool: RowsToPredict, chosen: Sequence[Suggestion], **more: Sequence[object]
) -> Table:
    """The rows with all their columns, the model's guess, and an empty column for the label."""
    names = parts(model.manifest.columns.label)
    if not names or names[0] in map(placed_name, range(100)):
        names = ("label",)
    shape = len(chosen), len(model.manifest.classes)
    probabilities = np.reshape([each.probabilities for each in chosen], shape)
    added = more | prediction_columns(model.always_answering().manifest, Outputs(probabilities))
    added |= {name: [None] * len(chosen) for name in names}
    # A label column that is there already, and empty, is the one to fill.
    blank = [n for n in names if not any(as_text(each.row.get(n)).strip() for each in chosen)]
    kept = [name for name in pool.table.columns if name not in blank]
    moved = dataclasses.replace(pool.table, columns=kept).make_room(added)
    rows = [
        {moved.get(name, name): each.row.get(name) for name in kept}
        | {name: values[place] for name, values in added.items()}
        for place, each in enumerate(chosen)
    ]
    columns = [*(moved.get(name, name) for name in kept), *added]
    return Table.of(pool.table.source, pool.table.format, columns, rows)


def _are_new(examples: Examples, model: TrainedModel) -> np.ndarray:
    return ~examples.are_empty & ~were_trained_on(examples, model.manifest.training_hashes)


def detached(candidate: Suggestion) -> Suggestion:
    """A view of a chunk's array would keep all of it in memory."""
    return candidate._replace(
        probabilities=candidate.probabilities.copy(), vector=candidate.vector.copy()
    )


def _spread(candidates: list[Suggestion], count: int, seed: int) -> list[Suggestion]:
    """The one nearest the centre of each of `count` clusters, as in Zhdanov (2019)."""
    if len(candidates) <= count:
        return candidates
    vectors = np.array([each.vector for each in candidates])
    clusters = KMeans(count, n_init=1, max_iter=20, random_state=seed).fit(vectors)
    distances = np.square(vectors - clusters.cluster_centers_[clusters.labels_]).sum(axis=1)
    order = np.argsort(distances, kind="stable")
    # Each cluster's nearest comes first, and its next only if another cluster is empty.
    chosen = order[np.argsort(turns(clusters.labels_[order]), kind="stable")[:count]]
    return [candidates[place] for place in np.sort(chosen)]
