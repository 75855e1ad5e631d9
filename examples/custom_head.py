"""A head of your own: one hidden layer on the token means, averaged over BERT's layers.

cnntrans train data.csv --out model --head-module examples/custom_head.py --head mean-mlp
"""

import keras

import cnntrans_tf as ct


@ct.register_head("mean-mlp", ct.Recipe(base_epochs=10))
def mean_mlp(spec: ct.FeatureSpec, units: int = 256) -> keras.Model:
    stack = keras.Input(spec.shape, name="mean")
    x = ct.layers.Standardization()(stack)
    x = keras.layers.GlobalAveragePooling1D()(x)
    x = keras.layers.Dense(units, activation="relu")(x)
    x = keras.layers.Dropout(0.3)(x)
    probabilities = keras.layers.Dense(spec.num_classes, activation="softmax", dtype="float32")(x)
    return keras.Model(stack, probabilities)
