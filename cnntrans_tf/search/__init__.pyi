from . import backbones as backbones, study as study
from .keras_tuner.hypermodel import HeadHyperModel as HeadHyperModel
from .keras_tuner.oracle import (
    BayesianHyperband as BayesianHyperband,
    BayesianHyperbandOracle as BayesianHyperbandOracle,
)
from .running import SearchResult as SearchResult, run as run
from .space import Space as Space
