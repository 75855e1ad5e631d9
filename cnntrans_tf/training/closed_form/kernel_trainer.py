"""Solving the `kernel` head."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Annotated, Any

import keras
import numpy as np
from msgspec import Meta

from cnntrans_tf.backbone.declared import is_for_similarity
from cnntrans_tf.catalogue.solved_heads import KERNEL_TUNING_ROWS, MAX_LANDMARKS, MIN_RANK
from cnntrans_tf.heads import Kernel
from cnntrans_tf.heads.inputs import adapt, arrange, input_names
from cnntrans_tf.layers import Standardization
from cnntrans_tf.layers.rbf_scores import STEPS, quantized
from cnntrans_tf.records import Features
from cnntrans_tf.runtime.budget import Clock
from cnntrans_tf.runtime.progress import progress_bar
from cnntrans_tf.runtime.validation import Positive, check_fields, pick
from cnntrans_tf.splits.stratified import turns, whole_groups
from cnntrans_tf.training.candidate import Candidate, Guidance, HeldOut
from cnntrans_tf.training.closed_form.kernel_tuning import FIRST_RIDGE, FIRST_SCALE, MIN_RIDGE, tune
from cnntrans_tf.training.closed_form.projected_kernel import ProjectedKernel
from cnntrans_tf.training.closed_form.ridge import LandmarkRidge, Reader, solve_exact
from cnntrans_tf.training.closed_form.trainer import (
    ClosedFormTrainer,
    Targets,
    calibrate_left_out,
    sample_rows,
    scored_rows,
)

_MAX_BYTES = 84_000_000  # Of the landmarks as bytes and their coefficients. It bounds memory.
_TUNING_CLASSES = 200
_CHUNK = 1024


@dataclasses.dataclass(frozen=True)
class KernelSettings:
    """The options of solving, beside the head's own.

    Attributes:
        spread: How far the blocks' log weights may differ. With 0 they are equal.
        rank: The dimensions kept of each landmark, by default a third of the backbone's width.
        ridge: With one, nothing is tuned.
    """

    max_landmarks: Annotated[int, Meta(ge=2, description="2 or more")] = MAX_LANDMARKS
    spread: Annotated[float, Meta(ge=0, le=10, description="a number from 0 to 10")] = 1.0
    rank: Annotated[int, Meta(ge=1, description="1 or more")] | None = None
    ridge: Positive | None = None


class KernelTrainer(ClosedFormTrainer):
    """The solution is exact if every row can be a landmark, and else the rows stream past them."""

    @functools.cached_property
    def settings(self) -> KernelSettings:
        settings = pick(KernelSettings, self.recipe.head_options)
        check_fields(settings, "The kernel's")
        return settings

    def head_options(self) -> Mapping[str, Any]:
        """A pair's score is often a likeness, which some backbones learnt from texts apart."""
        own = vars(self.settings)
        given = {name: value for name, value in self.recipe.head_options.items() if name not in own}
        is_scored_pair = self.spec.paired and not self.spec.task.has_classes
        apart = is_scored_pair and self.backbone and is_for_similarity(self.backbone.checkpoint)
        return {"apart": bool(apart), **given}

    def run(self, train: Features, guidance: Guidance) -> Candidate:
        clock = Clock()
        targets = Targets(train)
        scored = scored_rows(train, self.runtime.seed)
        adapt(self.head, train)
        _, count, hidden = self._lead.outputs[0].shape
        affordable = _MAX_BYTES // (count * hidden + 4 * train.spec.num_classes)
        most = min(self.settings.max_landmarks, affordable)
        landmarks = _landmark_rows(train, most, self.runtime.seed)
        with progress_bar("Solving", 1 + len(train), "row") as bar:
            weights, ridge = self._tune(train, targets)
            scale = (np.sqrt(weights / hidden) / STEPS).astype(np.float32)[:, None]

            def scaled(rows: np.ndarray) -> np.ndarray:
                return (self._blocks(train.take(rows)) * scale).reshape(len(rows), -1)

            rank = self.settings.rank or max(MIN_RANK, hidden // 3)
            kernel = ProjectedKernel(scaled(landmarks), rank, self.runtime.seed)
            matrix = kernel(kernel.landmarks)
            # What the projection takes from a row's likeness to itself had acted as a ridge.
            ridge += max(0.0, 1 - float(np.diag(matrix).mean()))
            roots = np.sqrt(targets.weights)[:, None]  # Scaling a row by this weighs its error.

            def read(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
                bar.update(len(rows))
                return roots[rows] * kernel(scaled(rows)), roots[rows] * targets[rows]

            if len(landmarks) == len(train):
                ridges = np.maximum(ridge / targets.weights, MIN_RIDGE)
                coefficients, scores = solve_exact(matrix, targets[:], train.split_groups, ridges)
                scores = scores[scored]
            else:
                bar.total += len(scored)
                coefficients, scores = _solve_streaming(
                    matrix, read, ridge, train, landmarks, scored
                )
                scores /= roots[scored]
        calibration = calibrate_left_out(train, scored, scores)
        return self.candidate(
            self._head(kernel, scale, coefficients * calibration.scale, np.array(calibration.bias)),
            train,
            HeldOut(train.take(scored), calibration.probabilities(scores), "leave-one-out"),
            clock,
            landmarks=len(landmarks),
            ridge=ridge,
            block_weights=weights.tolist(),
        )

    @functools.cached_property
    def _lead(self) -> keras.Function:
        """From the head's inputs to their standardised blocks."""
        return keras.Function(self.head.inputs, self.head.get_layer("blocks").output)

    def _head(
        self, kernel: ProjectedKernel, scale: np.ndarray, coefficients: np.ndarray, bias: np.ndarray
    ) -> Kernel:
        count, rank = kernel.projected.shape
        head = Kernel(self.spec, **{**self.head.options, "landmarks": count, "rank": rank})
        for layer, adapted in zip(head.layers, self.head.layers, strict=True):
            if isinstance(layer, Standardization):
                layer.set_weights(adapted.get_weights())
        maps = [scale * STEPS, kernel.basis, kernel.linear_map(coefficients.astype(np.float32))]
        head.get_layer("scores").set_weights(
            [*maps, kernel.projected, kernel.norms, coefficients, bias]
        )
        return head

    def _tune(self, train: Features, targets: Targets) -> tuple[np.ndarray, float]:
        if self.settings.ridge:
            return self._even_weights(), self.settings.ridge
        rows = np.flatnonzero(~train.lone_rows())
        if len(rows) < len(train) / 2 or len(np.unique(train.strata()[rows])) < 2:
            return self._even_weights(), FIRST_RIDGE
        rows = rows[
            sample_rows(train.take(rows), KERNEL_TUNING_ROWS, _TUNING_CLASSES, self.runtime.seed)
        ]
        sample = train.take(rows)
        wanted = targets[rows]
        wanted = wanted[:, np.ptp(wanted, axis=0) > 0]
        if not train.task.has_classes:  # Its units could be too large or too small for float32.
            wanted = wanted / wanted.std()
        blocks = self._blocks(sample) / np.float32(STEPS)
        return tune(blocks, wanted - wanted.mean(axis=0), sample.split_groups, self.settings.spread)

    def _even_weights(self) -> np.ndarray:
        count = self._lead.outputs[0].shape[1]
        return np.full(count, FIRST_SCALE / count)

    def _blocks(self, rows: Features) -> np.ndarray:
        """Rounded as landmarks are, so that a row is at no distance from itself."""
        result = np.empty((len(rows), *self._lead.outputs[0].shape[1:]), np.int8)
        for places, batch in rows.batches(input_names(self.head)):
            values = self._lead(keras.tree.flatten(arrange(self.head, batch)))
            result[places] = quantized(np.asarray(values))
        return result


def _solve_streaming(
    kernel: np.ndarray,
    read: Reader,
    ridge: float,
    train: Features,
    landmarks: np.ndarray,
    scored: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients, and the left-out scores of the rows `scored`."""
    chunks = np.split(np.arange(len(train)), range(_CHUNK, len(train), _CHUNK))
    model = LandmarkRidge(kernel, map(read, chunks), ridge)
    groups = train.split_groups
    scores = np.empty((len(scored), train.spec.num_classes), np.float32)
    marks = np.full(len(train), -1)
    marks[landmarks] = np.arange(len(landmarks))
    for part in whole_groups(groups[scored], _CHUNK):
        rows = scored[part]
        scores[part] = model.left_out(read, rows, groups[rows], marks[rows])
    return model.coefficients, scores


def _landmark_rows(train: Features, most: int, seed: int) -> np.ndarray:
    """All rows, or distinct texts taken from each class in turn, so that rare ones keep theirs."""
    if len(train) <= most:
        return np.arange(len(train))
    rows = np.random.default_rng(seed).permutation(np.unique(train.keys, return_index=True)[1])
    return np.sort(rows[np.argsort(turns(train.strata()[rows]), kind="stable")[:most]])
