"""Schedules, optimisers and fitting."""

from cnntrans_tf.training.calibrating import calibrate
from cnntrans_tf.training.cost import estimate_seconds
from cnntrans_tf.training.fitting import FitResult, build_head, compile_head, fit, train_head
from cnntrans_tf.training.optimizers import make_optimizer
from cnntrans_tf.training.schedules import InverseSquareRoot
from cnntrans_tf.training.scoring import held_out_score

__all__ = [
    "FitResult",
    "InverseSquareRoot",
    "build_head",
    "calibrate",
    "compile_head",
    "estimate_seconds",
    "fit",
    "held_out_score",
    "make_optimizer",
    "train_head",
]
