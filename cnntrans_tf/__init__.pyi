from . import (
    backbone as backbone,
    comparison as comparison,
    data as data,
    engines as engines,
    export as export,
    heads as heads,
    layers as layers,
    metrics as metrics,
    model as model,
    monitoring as monitoring,
    records as records,
    reports as reports,
    runtime as runtime,
    search as search,
    training as training,
)
from .catalogue import register_head as register_head
from .classifier import TextClassifier as TextClassifier
from .comparison import compare as compare
from .data import Columns as Columns, Dialect as Dialect, read_examples as read_examples
from .errors import InputError as InputError
from .monitoring import diff as diff
from .recipe import Recipe as Recipe
from .records import Features as Features, FeatureSpec as FeatureSpec, extract as extract
from .regressor import TextRegressor as TextRegressor
from .serving import Predictor as Predictor

__version__: str
