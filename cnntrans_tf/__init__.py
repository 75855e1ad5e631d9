"""Text classification on every layer of a BERT.

Importing this loads no TensorFlow. The names in a package's `__init__.pyi` load on first use, so
code that must start quickly reaches TensorFlow through one, as in `ct.training.fit`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.2.0"
