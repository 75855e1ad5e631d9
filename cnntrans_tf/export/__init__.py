"""A model as files that stock runtimes load: a SavedModel for TF Serving, or an ONNX graph."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
