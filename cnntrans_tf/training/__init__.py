"""Fitting heads, by gradient or in closed form."""

from cnntrans_tf.training.calibrating import calibrate
from cnntrans_tf.training.fitting import build_head, compile_head, fit
from cnntrans_tf.training.optimizers import make_optimizer
from cnntrans_tf.training.planning import Allowance, plan_training, train_head
from cnntrans_tf.training.replicated import fit_replicated
from cnntrans_tf.training.result import FitResult, HeldOut
from cnntrans_tf.training.schedules import InverseSquareRoot

__all__ = [
    "Allowance",
    "FitResult",
    "HeldOut",
    "InverseSquareRoot",
    "build_head",
    "calibrate",
    "compile_head",
    "fit",
    "fit_replicated",
    "make_optimizer",
    "plan_training",
    "train_head",
]
