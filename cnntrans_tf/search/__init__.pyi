from . import backbones as backbones, study as study, trial_runner as trial_runner
from .api import SearchResult as SearchResult, run as run
from .bayesian_hyperband import (
    BayesianHyperband as BayesianHyperband,
    BayesianHyperbandOracle as BayesianHyperbandOracle,
)
from .hypermodel import HeadHyperModel as HeadHyperModel
from .space import Space as Space
