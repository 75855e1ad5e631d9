"""What runs a frozen backbone: token ids go in, and NumPy features come out."""

import os

import lazy_loader

# ONNX Runtime reports to its maker unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
