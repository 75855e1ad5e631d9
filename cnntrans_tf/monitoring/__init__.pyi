from .difference import diff as diff, diff_models as diff_models
from .drift import find_drift as find_drift
