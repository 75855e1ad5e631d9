"""Classifies texts with the newest version of an export, without cnntrans_tf.

python examples/classify_with_export.py demo/serving "Where is my parcel?"
"""

import sys
from pathlib import Path

import tensorflow as tf
import tensorflow_text  # noqa: F401  Registers the tokeniser's ops.

folder, *texts = sys.argv[1:]
newest = max(int(path.name) for path in Path(folder).iterdir() if path.name.isdigit())
model = tf.saved_model.load(f"{folder}/{newest}")
result = model.signatures["serving_default"](text=tf.constant(texts))
for text, label, scores in zip(texts, result["label"], result["probabilities"], strict=True):
    print(f"{label.numpy().decode():<10} {scores.numpy().max():.2f}  {text}")
