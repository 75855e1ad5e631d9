"""`tf.data` data sets."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from cnntrans_tf.data.table import Row, Table, as_cell
from cnntrans_tf.errors import InputError

_BATCH_ROWS = 512


def open_dataset(dataset: tf.data.Dataset) -> Table:
    """Elements are texts, `(texts, label)` or dictionaries, in batches or not."""
    if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise InputError("The data set has no end. Leave out its .repeat().")
    names = getattr(dataset, "class_names", [])  # As text_dataset_from_directory sets it.
    specs = tf.nest.flatten(dataset.element_spec)
    if not all(isinstance(spec, tf.TensorSpec) for spec in specs):
        raise InputError("The data set holds ragged or sparse values. Give plain tensors.")
    if all(spec.shape.rank for spec in specs):
        dataset = dataset.unbatch()
    rows = [_as_row(element) for element in elements(dataset)]
    for row in rows if names else []:
        if (label := row.get("label")) is not None:
            one_hot = isinstance(label, list) and len(label) > 1
            row["label"] = names[int(np.argmax(label) if one_hot else np.ravel(label)[0])]
    if not rows:
        raise InputError("The data set is empty. Give at least one text.")
    return Table.of("the data set", "dataset", list(rows[0]), rows)


def elements(dataset: tf.data.Dataset) -> Iterator[Any]:
    """A data set's elements as Python's values. Fetching them in batches is many times as fast."""
    specs = dataset.element_spec
    options = tf.data.Options()
    options.autotune.enabled = False  # Or freeing the iterator may take a minute.
    dataset = dataset.with_options(options)
    if not all(spec.shape.is_fully_defined() for spec in tf.nest.flatten(specs)):
        yield from (tf.nest.map_structure(as_cell, item) for item in dataset.as_numpy_iterator())
        return
    for batch in dataset.batch(_BATCH_ROWS).as_numpy_iterator():
        for row in zip(*map(as_cell, tf.nest.flatten(batch)), strict=True):
            yield tf.nest.pack_sequence_as(specs, row)


def _as_row(element: object) -> Row:
    if isinstance(element, Mapping):
        return dict(element)
    if not isinstance(element, tuple):
        return {"text": element}
    if len(element) != 2:
        raise InputError("Give the data set's elements as (text, label) or ((text, pair), label).")
    texts, label = element
    if isinstance(texts, tuple | list) and len(texts) in (1, 2):
        texts = dict(zip(("text", "text_pair"), texts, strict=False))
    return {**(texts if isinstance(texts, Mapping) else {"text": texts}), "label": label}
