"""Texts to `Features`, through the cache."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.config import DEFAULT_BACKBONE, BackboneConfig
from cnntrans_tf.backbone.feature_names import DEFAULT_FEATURES, of_the_text
from cnntrans_tf.data import Columns, Examples, load_examples
from cnntrans_tf.data.examples import Texts
from cnntrans_tf.data.extra_columns import encode_numbers
from cnntrans_tf.data.labels import Label, Labels
from cnntrans_tf.data.opening import Source
from cnntrans_tf.errors import InputError, require_extra
from cnntrans_tf.records import advice
from cnntrans_tf.records.features import Features, FeatureSpec, Origin, as_names
from cnntrans_tf.records.filling import fill, report_truncation
from cnntrans_tf.records.sources import StackSource, open_sources
from cnntrans_tf.records.store import FeatureStore, open_store
from cnntrans_tf.runtime.placement import Strategy
from cnntrans_tf.runtime.settings import Runtime
from cnntrans_tf.storage.paths import PathLike

_LENGTH_ROWS = 4096  # The size of a sample.


def extract(
    texts: Texts | Source,
    labels: Labels = None,
    *,
    backbone: PathLike = DEFAULT_BACKBONE,
    max_length: int | None = None,
    precision: str = "auto",
    cache: PathLike | None = None,
    columns: Columns | None = None,
    classes: Sequence[Label] | None = None,
    features: str | Sequence[str] = DEFAULT_FEATURES,
    groups: ArrayLike | None = None,
    long_texts: str = "truncate",
    layers: int | None = None,
    prompt: str | None = None,
    strategy: Strategy = "auto",
    engine: str = "auto",
    beam: Sequence[str] | None = None,
) -> Features:
    """Runs the backbone on the texts that the cache lacks, and returns a view of all of them.

    The arguments that are not listed here are `BackboneConfig`'s and `Runtime`'s. Heads that are
    trained on the features use the `strategy` too.

    Args:
        texts: Texts or pairs, or a labelled source: a path, `tfds:NAME`, a frame or a data set.
        labels: One for each text. A file brings its own.
        columns: A file's columns, where they should not be guessed.
        classes: The classes in output order. Give the training set's when you extract a test set.
        features: Those to have ready, such as `tokens`. Any other is extracted when it is first
            read, which runs the backbone again.
        groups: One for each text. Splits and folds keep a group on one side.
        beam: Apache Beam's pipeline options, such as `["--runner=FlinkRunner"]`, to compute there.

    Example:
        ```python
        features = ct.extract(texts, labels, backbone="google-bert/bert-base-uncased")
        features.to_numpy("cls").shape  # (rows, 12, 768)
        ```
    """
    examples = load_examples(texts, labels, columns, need_labels=None).with_groups(groups)
    config = BackboneConfig(backbone, max_length, long_texts, layers, prompt)
    store = open_store(config, Runtime(precision, strategy, cache, engine=engine))
    return extract_examples(examples, store, classes, features, beam)


def extract_examples(
    examples: Examples,
    store: FeatureStore,
    classes: Sequence[Label] | None = None,
    names: str | Sequence[str] = DEFAULT_FEATURES,
    beam: Sequence[str] | None = None,
) -> Features:
    """`features_of`, with warnings where the backbone does not suit the texts."""
    if beam is not None:
        require_extra("--runner", "beam", "apache_beam")
    if not len(examples):
        raise InputError(f"There are no rows in {examples.source}. Give at least one text.")
    advice.report_coverage(examples, store.backbone)
    features = features_of(examples, store, classes, names, beam)
    assert features.report is not None
    report_truncation(
        features.report.truncated, len(examples), features.report.longest, store.backbone.tokenizer
    )
    advice.report_declared_length(store.backbone, features.report.longest)
    return features


def features_of(
    examples: Examples,
    store: FeatureStore,
    classes: Sequence[Label] | None = None,
    names: str | Sequence[str] = DEFAULT_FEATURES,
    beam: Sequence[str] | None = None,
) -> Features:
    if classes is None:
        classes = [] if examples.labels is None else examples.classes()
    backbone = store.backbone
    names = of_the_text(as_names(names))
    examples = examples.with_encoding()
    spec = spec_for(examples, backbone, classes)
    locations, report = fill(store, examples, names, beam)
    sources = open_sources(backbone, examples, names, locations)
    if examples.encoding:
        answers = encode_numbers(examples.encoding, examples.extra_numbers())
        sources["extra"] = StackSource(answers.astype(np.float16))
    labels = None if examples.labels is None else examples.targets(spec.classes)
    rows = np.arange(len(examples))
    origin = Origin(store, examples, report)
    return Features(spec, examples.keys, labels, sources, rows, origin)


def spec_for(examples: Examples, backbone: Backbone, classes: Sequence[Label]) -> FeatureSpec:
    paired = examples.pairs is not None
    return FeatureSpec(*backbone.shape, classes, paired=paired, task=examples.task)


def mean_length(examples: Examples, backbone: Backbone) -> float:
    """The tokens that a row keeps, on average over a sample."""
    sample = examples.take(range(0, len(examples), 1 + len(examples) // _LENGTH_ROWS))
    return float(
        np.concatenate([chunk.lengths for chunk in backbone.tokenizer.chunks(sample)]).mean()
    )
