"""Why a row got its label: the weight of each word, and the training rows that are most like it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
