"""Schedules, optimisers and fitting."""

from cnntrans_tf.training.fitting import FitResult, build_head, compile_head, fit, train_head
from cnntrans_tf.training.optimizers import make_optimizer
from cnntrans_tf.training.schedules import InverseSquareRoot

__all__ = [
    "FitResult",
    "InverseSquareRoot",
    "build_head",
    "compile_head",
    "fit",
    "make_optimizer",
    "train_head",
]
