"""Texts to `Features`, through the cache."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.checkpoint import DEFAULT_BACKBONE, MULTILINGUAL_BACKBONE
from cnntrans_tf.backbone.feature_names import DEFAULT_FEATURES
from cnntrans_tf.data import Columns, Examples, load_examples
from cnntrans_tf.data.labels import all_classes, encode_labels
from cnntrans_tf.errors import InputError
from cnntrans_tf.progress import log
from cnntrans_tf.records.beam import check_beam
from cnntrans_tf.records.features import Features, Origin, as_names
from cnntrans_tf.records.filling import report_truncation
from cnntrans_tf.records.sources import open_sources
from cnntrans_tf.records.spec import FeatureSpec
from cnntrans_tf.records.store import FeatureStore

MOST_UNKNOWN = 0.05
_SAMPLE_ROWS = 300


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
    groups: Any = None,
    long_texts: str = "truncate",
    layers: int | None = None,
    strategy: Any = "auto",
    beam: Sequence[str] | None = None,
) -> Features:
    """Runs the backbone on the texts that the cache lacks, and returns a view of all of them.

    Args:
        texts: Texts or pairs, or a labelled source: a path, `tfds:NAME`, a frame or a data set.
        labels: One for each text. A file brings its own.
        backbone: A Hugging Face name, a KerasHub preset or a folder.
        max_length: Tokens kept of each row. By default 512, or the backbone's limit if lower.
        precision: `auto`, `float32`, `bfloat16`, `float16` or `int8`.
        cache: The cache's folder. By default `$CNNTRANS_CACHE`, or else `./tfrecords`.
        columns: A file's columns, where they should not be guessed.
        classes: The classes in output order. Give the training set's when you extract a test set.
        features: Those to have ready, such as `tokens`. Any other is extracted when it is first
            read, which runs the backbone again.
        groups: One for each text. Splits and folds keep a group on one side.
        long_texts: `truncate`, or `windows` to run a long text in parts and pool them.
        layers: Runs only so many of the first layers.
        strategy: `auto`, `one-device`, `mirrored`, `multi-worker` or a `tf.distribute.Strategy`.
            Heads that are trained on the features use it too.
        beam: Apache Beam's pipeline options, such as `["--runner=FlinkRunner"]`, to compute there.
    """
    if beam is not None:
        check_beam()
    examples = load_examples(texts, labels, columns, need_labels=None).with_groups(groups)
    store = FeatureStore(
        Backbone(backbone, max_length, precision, long_texts, layers, strategy), cache
    )
    return extract_examples(examples, store, classes, features, beam)


def spec_for(examples: Examples, backbone: Backbone, classes: Sequence[Any]) -> FeatureSpec:
    return FeatureSpec(*backbone.shape, classes, examples.multi_label, examples.pairs is not None)


def extract_examples(
    examples: Examples,
    store: FeatureStore,
    classes: Sequence[Any] | None = None,
    names: str | Sequence[str] = DEFAULT_FEATURES,
    beam: Sequence[str] | None = None,
) -> Features:
    if not len(examples):
        raise InputError(f"There are no rows in {examples.source}. Give at least one text.")
    if classes is None:
        classes = [] if examples.labels is None else all_classes(examples.labels)
    spec = spec_for(examples, store.backbone, classes)
    report_unknown_words(examples, store.backbone)
    sources, report = open_sources(store, examples, as_names(names), beam)
    report_truncation(report.truncated, report.rows, report.longest, store.backbone)
    return Features(
        spec,
        examples.keys,
        None if examples.labels is None else encode_labels(examples.labels, spec.classes),
        sources,
        np.arange(len(examples)),
        Origin(store, examples, report),
    )


def unknown_share(examples: Examples, backbone: Backbone) -> float:
    """The share of a sample's tokens that the vocabulary has no word for."""
    sample = examples.take(range(0, len(examples), max(1, len(examples) // _SAMPLE_ROWS)))
    ids = np.concatenate(backbone.token_ids(sample))[:, 0]
    cls, sep, unknown = backbone.checkpoint.vocabulary.special_ids
    return float(np.sum(ids == unknown) / max(1, np.sum((ids != cls) & (ids != sep))))


def report_unknown_words(examples: Examples, backbone: Backbone) -> None:
    share, name = unknown_share(examples, backbone), backbone.checkpoint.name
    if share > MOST_UNKNOWN:
        advice = (
            "" if name == MULTILINGUAL_BACKBONE else f" Try --backbone {MULTILINGUAL_BACKBONE}."
        )
        log.warning(
            "%.0f%% of the tokens of %s become [UNK], which %s cannot tell apart.%s",
            *(100 * share, examples.source, name, advice),
        )
