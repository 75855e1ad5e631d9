"""Blending heads, and all that `auto` chooses: its heads, its backbone and that one's depth."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
