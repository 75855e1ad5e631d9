from .calibration import calibration_error as calibration_error
from .intervals import paired_interval as paired_interval
from .stochastic_order import aso as aso, violation_ratio as violation_ratio
