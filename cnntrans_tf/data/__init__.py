"""Files and Python values to `Examples`. Only TFDS makes this load TensorFlow.

A file goes through `content` (bytes), `formats` (a table), `columns`, `labels` and `examples`, in
that order. `reading` calls each once.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
