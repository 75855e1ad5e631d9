"""One module for each kind of source. Each makes a `Table`, and `opening` picks among them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
