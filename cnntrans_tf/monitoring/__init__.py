"""A model in service: whether its texts have drifted, and whether a new one may replace it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
