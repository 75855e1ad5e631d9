"""Serialisable Keras layers for stacks of shape `[batch, layers, hidden]`."""

from cnntrans_tf.layers.cnn_cls import CNNCLS
from cnntrans_tf.layers.first_encoder_layer import FirstEncoderLayer
from cnntrans_tf.layers.last_layer import LastLayer
from cnntrans_tf.layers.second_encoder_layer import SecondEncoderLayer
from cnntrans_tf.layers.standardization import Standardization

__all__ = ["CNNCLS", "FirstEncoderLayer", "LastLayer", "SecondEncoderLayer", "Standardization"]
