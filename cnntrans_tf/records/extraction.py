"""Texts to `Features`, through the cache."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.checkpoint import DEFAULT_BACKBONE
from cnntrans_tf.backbone.feature_names import DEFAULT_FEATURES
from cnntrans_tf.data import Columns, Examples, load_examples
from cnntrans_tf.data.labels import encode_labels
from cnntrans_tf.errors import InputError
from cnntrans_tf.records.features import Features, Origin, as_names
from cnntrans_tf.records.filling import report_truncation
from cnntrans_tf.records.sources import open_sources
from cnntrans_tf.records.spec import FeatureSpec
from cnntrans_tf.records.store import FeatureStore


def extract(
    texts: Any,
    labels: Any = None,
    *,
    backbone: str | os.PathLike[str] = DEFAULT_BACKBONE,
    max_length: int | None = None,
    precision: str = "auto",
    cache: str | os.PathLike[str] | None = None,
    columns: Columns | None = None,
    classes: Sequence[Any] | None = None,
    features: str | Sequence[str] = DEFAULT_FEATURES,
) -> Features:
    """Runs the backbone on the texts that the cache lacks, and returns a view of all of them.

    Args:
        texts: Texts or pairs, or the path of a labelled file.
        labels: One for each text. A file brings its own.
        backbone: A Hugging Face name, a KerasHub preset or a folder.
        max_length: Tokens kept of each row. By default 512, or the backbone's limit if lower.
        precision: `auto`, `float32`, `bfloat16` or `float16`.
        cache: The cache's folder. By default `$CNNTRANS_CACHE`, or else `./tfrecords`.
        columns: A file's columns, where they should not be guessed.
        classes: The classes in output order. Give the training set's when you extract a test set.
        features: Those to have ready, such as `tokens`. Any other is extracted when it is first
            read, which runs the backbone again.
    """
    examples = load_examples(texts, labels, columns)
    store = FeatureStore(Backbone(backbone, max_length, precision), cache)
    return extract_examples(examples, store, classes, features)


def extract_examples(
    examples: Examples,
    store: FeatureStore,
    classes: Sequence[Any] | None = None,
    names: str | Sequence[str] = DEFAULT_FEATURES,
) -> Features:
    if not len(examples):
        raise InputError(f"There are no rows in {examples.source}. Give at least one text.")
    if classes is None:
        classes = [] if examples.labels is None else np.unique(examples.labels).tolist()
    spec = FeatureSpec(*store.backbone.shape, classes)
    sources, report = open_sources(store, examples, as_names(names))
    report_truncation(report.truncated, report.rows, report.longest, store.backbone)
    return Features(
        spec,
        examples.keys,
        None if examples.labels is None else encode_labels(examples.labels, spec.classes),
        sources,
        np.arange(len(examples)),
        Origin(store, examples, report),
    )
