"""Scores, intervals, calibration and significance tests. Nothing here loads TensorFlow."""

from typing import TYPE_CHECKING

from cnntrans_tf.lazy import lazy_names

if TYPE_CHECKING:
    from cnntrans_tf.metrics.calibration import calibration_error as calibration_error
    from cnntrans_tf.metrics.decision import Decision as Decision
    from cnntrans_tf.metrics.intervals import paired_interval as paired_interval
    from cnntrans_tf.metrics.scores import score as score
    from cnntrans_tf.metrics.scores import score_probabilities as score_probabilities
    from cnntrans_tf.metrics.stochastic_order import aso as aso
    from cnntrans_tf.metrics.stochastic_order import violation_ratio as violation_ratio

_HOMES = {
    "Decision": "decision",
    "aso": "stochastic_order",
    "calibration_error": "calibration",
    "paired_interval": "intervals",
    "score": "scores",
    "score_probabilities": "scores",
    "violation_ratio": "stochastic_order",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)
