"""Scores, intervals and significance tests. Nothing here loads TensorFlow."""

from cnntrans_tf.metrics.intervals import paired_interval
from cnntrans_tf.metrics.scores import score
from cnntrans_tf.metrics.stochastic_order import aso, violation_ratio

__all__ = ["aso", "paired_interval", "score", "violation_ratio"]
