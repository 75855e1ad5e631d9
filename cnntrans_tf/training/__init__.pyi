from . import auto as auto, callbacks as callbacks, closed_form as closed_form, scoring as scoring
from .building import build_head as build_head
from .gradient.calibrating import calibrate as calibrate
from .gradient.fitting import compile_head as compile_head, fit as fit
from .gradient.optimizers import make_optimizer as make_optimizer
from .gradient.replicated import fit_replicated as fit_replicated
from .gradient.schedules import InverseSquareRoot as InverseSquareRoot
from .result import FitResult as FitResult, HeldOut as HeldOut
from .trainer import (
    Allowance as Allowance,
    plan_training as plan_training,
    train_head as train_head,
)
