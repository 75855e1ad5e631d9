from .calibration import calibration_error as calibration_error
from .decision import Decision as Decision
from .intervals import paired_interval as paired_interval
from .scores import score as score, score_probabilities as score_probabilities
from .stochastic_order import aso as aso, violation_ratio as violation_ratio
