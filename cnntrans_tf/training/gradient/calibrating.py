"""Setting a trained head's temperature."""

import keras

from cnntrans_tf.heads import FineTuned
from cnntrans_tf.heads.inputs import predict
from cnntrans_tf.metrics.calibration import fit_calibration
from cnntrans_tf.records import Features


def calibrate(head: keras.Model, rows: Features) -> None:
    """Scales the dense layer named `logits` to fit held-out `rows`. The likeliest class stays.

    A head with no such layer is left as it is.
    """
    layers = (head.head if isinstance(head, FineTuned) else head).layers
    rows = rows.known()
    for layer in layers:
        if layer.name == "logits" and isinstance(layer, keras.layers.Dense) and len(rows):
            scores = rows.task.logits(predict(head, rows))
            fit = fit_calibration(
                rows.task, [scores], rows.targets, False, row_weights=rows.weights
            )
            layer.set_weights([fit.weights[0] * weight for weight in layer.get_weights()])
