"""Running a finished model with no TensorFlow: `Predictor`, and the HTTP server."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
