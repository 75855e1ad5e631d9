"""The encoder with 8-bit matrix products, on ONNX Runtime. TensorFlow's own are no faster."""

import os

# ONNX Runtime reports to its maker unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from cnntrans_tf.backbone.int8.encoder import Int8Encoder as Int8Encoder
