"""The TFRecord cache, and `Features`: one data set's view of it."""

from cnntrans_tf.records.extraction import extract
from cnntrans_tf.records.features import Features
from cnntrans_tf.records.labelled import write_labelled
from cnntrans_tf.records.spec import FeatureSpec
from cnntrans_tf.records.store import FeatureStore

__all__ = ["FeatureSpec", "FeatureStore", "Features", "extract", "write_labelled"]
