"""Setting a trained head's temperature."""

import keras
import numpy as np

from cnntrans_tf.heads import FineTuned
from cnntrans_tf.heads.inputs import predict
from cnntrans_tf.metrics.calibration import fit_sharpness
from cnntrans_tf.records import Features


def calibrate(head: keras.Model, rows: Features) -> None:
    """Scales the dense layer named `logits` to fit held-out `rows`. No prediction changes.

    A head with no such layer is left as it is.
    """
    layers = (head.head if isinstance(head, FineTuned) else head).layers
    rows = rows.take(rows.targets >= 0)
    for layer in layers:
        if layer.name == "logits" and isinstance(layer, keras.layers.Dense) and len(rows):
            scores = np.log(np.maximum(predict(head, rows), 1e-37))
            sharpness = fit_sharpness(scores, rows.targets)
            layer.set_weights([sharpness * weight for weight in layer.get_weights()])
