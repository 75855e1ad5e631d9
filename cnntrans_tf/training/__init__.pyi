from . import callbacks as callbacks, closed_form as closed_form, scoring as scoring
from .gradient.fitting import compile_head as compile_head, fit as fit
from .gradient.optimizers import make_optimizer as make_optimizer
from .gradient.replicated import fit_replicated as fit_replicated
from .gradient.schedules import InverseSquareRoot as InverseSquareRoot
from .scoring import calibrate as calibrate
from .trainer import (
    build_head as build_head,
    make_trainer as make_trainer,
    train_head as train_head,
)
