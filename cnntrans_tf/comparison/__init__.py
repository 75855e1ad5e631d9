"""Cross-validation over heads and seeds, and the verdict on it."""

from cnntrans_tf.comparison.api import compare
from cnntrans_tf.comparison.cross_validation import Outcome, cross_validate
from cnntrans_tf.comparison.result import Comparison, judge

__all__ = ["Comparison", "Outcome", "compare", "cross_validate", "judge"]
