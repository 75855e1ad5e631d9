from . import keras_encoder as keras_encoder, packing as packing, sessions as sessions
