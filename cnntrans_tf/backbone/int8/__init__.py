"""The encoder with 8-bit matrix products, on ONNX Runtime. TensorFlow's own are no faster."""

from cnntrans_tf.backbone.int8.encoder import Int8Encoder as Int8Encoder
