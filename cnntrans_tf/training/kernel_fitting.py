"""Solving the `kernel` head."""

import dataclasses
import time
from typing import Any

import keras
import numpy as np

from cnntrans_tf.data.splits import turns
from cnntrans_tf.errors import InputError
from cnntrans_tf.heads import Kernel, inputs
from cnntrans_tf.layers import Standardization
from cnntrans_tf.layers.rbf_scores import STEPS, quantized
from cnntrans_tf.metrics.calibration import fit_calibration
from cnntrans_tf.progress import progress_bar
from cnntrans_tf.records import Features
from cnntrans_tf.ridge.kernel import LandmarkRidge, rbf, solve_exact, squared_norms
from cnntrans_tf.ridge.tuning import tune
from cnntrans_tf.ridge.units import whole_units
from cnntrans_tf.training.result import FitResult, HeldOut
from cnntrans_tf.training.solving import Targets, sample_rows, scored_rows

MOST_LANDMARKS = 8704
_MOST_BYTES = 84_000_000  # Of landmarks and coefficients, in the saved head.
_TUNING_ROWS = 2000
_TUNING_CLASSES = 200
_CHUNK = 1024


@dataclasses.dataclass(frozen=True)
class KernelSettings:
    """`spread` is how far the blocks' log weights may differ. With 0 they are equal."""

    max_landmarks: int = MOST_LANDMARKS
    spread: float = 1.0

    def __post_init__(self) -> None:
        if not isinstance(self.max_landmarks, int) or self.max_landmarks < 2:
            raise InputError(f"max_landmarks must be 2 or more, not {self.max_landmarks!r}.")
        if not isinstance(self.spread, int | float) or not 0 <= self.spread <= 10:
            raise InputError(f"spread must be a number from 0 to 10, not {self.spread!r}.")


def solve_kernel(
    blank: Kernel, train: Features, seed: int = 0, settings: KernelSettings | None = None
) -> FitResult:
    """A new head like `blank`. It is exact if every row can be a landmark, and else it streams."""
    started, settings = time.perf_counter(), settings or KernelSettings()
    targets, units = Targets(train), train.units
    inputs.adapt(blank, train)
    lead = keras.Function(blank.inputs, blank.get_layer("blocks").output)
    _, count, hidden = lead.outputs[0].shape

    def blocks(rows: np.ndarray) -> np.ndarray:
        """Rounded as landmarks are, so that a row is at no distance from itself."""
        result = np.empty((len(rows), count, hidden), np.int8)
        for places, batch in train.take(rows).batches(inputs.input_names(blank)):
            result[places] = quantized(
                np.asarray(lead(keras.tree.flatten(inputs.arrange(blank, batch))))
            )
        return result

    sample = sample_rows(train, _TUNING_ROWS, _TUNING_CLASSES, seed)
    with progress_bar("Solving", 1 + len(train), "row") as bar:
        own = targets[sample]
        varies = np.ptp(own, axis=0) > 0
        own = own[:, varies] - own[:, varies].mean(axis=0)
        weights, ridge = tune(
            blocks(sample) / np.float32(STEPS), own, units[sample], settings.spread
        )
        scale = (np.sqrt(weights / hidden) / STEPS).astype(np.float32)[:, None]
        size = count * hidden + 4 * train.spec.num_classes
        chosen = _landmark_rows(train, min(settings.max_landmarks, _MOST_BYTES // size), seed)
        stored = blocks(chosen)
        landmarks = (stored * scale).reshape(len(chosen), -1)
        norms, kernel = squared_norms(landmarks), rbf(landmarks, landmarks)

        def read(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            bar.update(len(rows))
            return rbf((blocks(rows) * scale).reshape(len(rows), -1), landmarks, norms), targets[
                rows
            ]

        scored = scored_rows(train, seed)
        if len(chosen) == len(train):
            coefficients, scores = solve_exact(kernel, targets[chosen], units, ridge)
            scores = scores[scored]
        else:
            bar.total += len(scored)
            chunks = np.split(np.arange(len(train)), range(_CHUNK, len(train), _CHUNK))
            model = LandmarkRidge(kernel, map(read, chunks), ridge)
            coefficients = model.coefficients
            scores = np.empty((len(scored), train.spec.num_classes), np.float32)
            marks = np.full(len(train), -1)
            marks[chosen] = np.arange(len(chosen))
            for part in whole_units(units[scored], _CHUNK):
                rows = scored[part]
                scores[part] = model.left_out(read, rows, units[rows], marks[rows])
            del model
    kernel = landmarks = np.zeros(0)  # Frees them before the head takes its own copy.

    calibration = fit_calibration([scores], train.targets[scored])
    head = Kernel(train.spec, **{**blank.options, "landmarks": len(chosen)})
    for layer, adapted in zip(head.layers, blank.layers, strict=True):
        if isinstance(layer, Standardization):
            layer.set_weights(adapted.get_weights())
    values = stored.reshape(len(chosen), -1) / np.float32(STEPS)
    head.get_layer("scores").set_weights(
        [values, weights, norms, coefficients * calibration.weights[0], calibration.bias]
    )
    held_out = HeldOut(train.take(scored), calibration.probabilities([scores]), "leave-one-out")
    notes: dict[str, Any] = {
        "landmarks": len(chosen),
        "ridge": ridge,
        "block_weights": weights.tolist(),
    }
    return FitResult(
        head, {}, 0, time.perf_counter() - started, len(train), None, False, held_out, notes
    )


def _landmark_rows(train: Features, most: int, seed: int) -> np.ndarray:
    """All rows, or distinct texts taken from each class in turn, so that rare ones keep theirs."""
    if len(train) <= most:
        return np.arange(len(train))
    rows = np.random.default_rng(seed).permutation(np.unique(train.keys, return_index=True)[1])
    return np.sort(rows[np.argsort(turns(train.strata()[rows]), kind="stable")[:most]])
