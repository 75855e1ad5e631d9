"""Trains each stack head on Keras's JAX backend, in a process that cannot import TensorFlow."""

import json
import os
import sys

os.environ["KERAS_BACKEND"] = "jax"
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # Compiling is nearly all of the time.
# Importing any of these now fails. The others only slow Keras's start.
sys.modules.update(dict.fromkeys(["tensorflow", "sklearn", "pandas", "matplotlib"]))

import keras  # noqa: E402
import numpy as np  # noqa: E402

import cnntrans_tf as ct  # noqa: E402
from cnntrans_tf.catalogue import STACK_HEADS, find_head  # noqa: E402
from cnntrans_tf.training.gradient.schedules import learning_rate  # noqa: E402

folder = sys.argv[1]
stacks, labels = np.load(f"{folder}/stacks.npy"), np.load(f"{folder}/labels.npy")
features = ct.Features.from_arrays({"cls": stacks}, labels)
keras.utils.set_random_seed(0)
result = {"backend": keras.backend.backend()}
for name in STACK_HEADS:
    head = find_head(name).builder(features.spec)
    head.adapt(features)
    rate = learning_rate(ct.Recipe(learning_rate=0.02, schedule="inverse-sqrt", warmup=0.1), 40)
    head.compile(keras.optimizers.Adam(rate), "sparse_categorical_crossentropy")
    head.fit(stacks, labels, batch_size=len(labels), epochs=40, verbose=0)
    np.savez(f"{folder}/{name}.npz", *head.get_weights())
    result[name] = head.predict_on_batch(stacks).tolist()
result["loaded"] = (
    keras.saving.load_model(sys.argv[2]).predict_on_batch(np.ones((1, 4, 32))).tolist()
)
print(json.dumps(result))
