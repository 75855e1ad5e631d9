"""The TFRecord cache, and `Features`: one data set's view of it."""

from cnntrans_tf.records.extraction import extract
from cnntrans_tf.records.features import Features
from cnntrans_tf.records.labelled import write_labelled
from cnntrans_tf.records.spec import FeatureSpec
from cnntrans_tf.records.store import FeatureStore
from cnntrans_tf.records.upkeep import free_cache, list_cache

__all__ = [
    "FeatureSpec",
    "FeatureStore",
    "Features",
    "extract",
    "free_cache",
    "list_cache",
    "write_labelled",
]
