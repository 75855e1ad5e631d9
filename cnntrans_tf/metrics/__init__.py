"""Scores, intervals and significance tests. Nothing here loads TensorFlow."""

from cnntrans_tf.metrics.aso import aso, violation_ratio
from cnntrans_tf.metrics.intervals import paired_interval
from cnntrans_tf.metrics.scores import score

__all__ = ["aso", "paired_interval", "score", "violation_ratio"]
