"""Checkpoints, exact tokenisation and the tuned forward pass.

`checkpoint`, `precision`, `batching` and `backbone` load TensorFlow only when work needs it.
"""
