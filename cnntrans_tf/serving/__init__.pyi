from .predictor import Predictor as Predictor
from .server import serve as serve
