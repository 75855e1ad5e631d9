"""Fitting a `Student` to a teacher's probabilities."""

import keras
import numpy as np
import scipy
import tensorflow as tf
from sklearn.decomposition import PCA

from cnntrans_tf.backbone.backbone import Backbone
from cnntrans_tf.backbone.tokenizers.tokenizer import Tokens
from cnntrans_tf.heads import Student
from cnntrans_tf.records import FeatureSpec
from cnntrans_tf.records.datasets import batch_places
from cnntrans_tf.runtime.progress import progress_bar
from cnntrans_tf.training.building import seeded
from cnntrans_tf.training.callbacks import StepCounter
from cnntrans_tf.training.gradient.optimizers import FusedAdam

# In float16 and with the tokeniser, these come to under 15 MB.
_TOKEN_ROWS, _TOKEN_WIDTH = 32_768, 128
_PAIR_SHAPE = (49_157, 32)
_EPOCHS, _MIN_STEPS, _BATCH_ROWS, _RATE = 6, 300, 128, 0.01


def fit_student(
    spec: FeatureSpec, backbone: Backbone, rows: list[np.ndarray], answers: np.ndarray, seed: int
) -> Student:
    """`rows` are token ids, and `answers` the teacher's probabilities for them."""
    size = backbone.checkpoint.architecture.vocabulary_size
    counts = np.bincount(np.concatenate(rows)[:, 0], minlength=size)
    # After the tokens of these texts come the vocabulary's first, which are its commonest.
    kept = np.argsort(-counts, kind="stable")[:_TOKEN_ROWS]
    places = np.zeros(size, np.int32)  # Any other token gets the first row, of zeros.
    places[kept] = 1 + np.arange(len(kept))
    vectors = np.pad(_token_vectors(backbone, kept, seed), [(1, 0), (0, 0)])

    # Only the tokens that occur can change, so the others stay out of the training.
    seen = 1 + min(int(np.count_nonzero(counts)), len(kept))
    bag = {"vocabulary_size": size, "pair_shape": _PAIR_SHAPE}
    with seeded(seed):
        small = Student(spec, bag | {"token_shape": vectors[:seen].shape, "storage": "float32"})
        weights = [np.where(places < seen, places, 0), vectors[:seen], np.zeros(_PAIR_SHAPE)]
        _assign(small, *weights)
        _train(small, rows, answers, seed)
    student = Student(spec, bag | {"token_shape": vectors.shape})
    for name in ("hidden", "logits"):
        student.get_layer(name).set_weights(small.get_layer(name).get_weights())
    vectors[:seen] = small.get_layer("bag").tokens.numpy()
    _assign(student, places, vectors, small.get_layer("bag").pairs.numpy())
    return student


def calibrate_student(student: Student, own: np.ndarray, answers: np.ndarray) -> None:
    """Sets the temperature by its `own` probabilities for held-out texts, and the teacher's."""
    task = student.spec.task
    logits = task.logits(own.astype(float))

    def loss(power: float) -> float:
        scaled = task.probabilities(np.exp(power) * logits).clip(1e-9, 1 - 1e-9)
        rest = (1 - answers) * np.log1p(-scaled) if task.multi_label else 0
        return float(-np.sum(answers * np.log(scaled) + rest) + power**2 / 2)

    sharpness = np.exp(scipy.optimize.minimize_scalar(loss, bounds=(-2, 2)).x)
    layer = student.get_layer("logits")
    layer.set_weights([sharpness * weight for weight in layer.get_weights()])


def _assign(student: Student, places: np.ndarray, tokens: np.ndarray, pairs: np.ndarray) -> None:
    bag = student.get_layer("bag")
    for weight, values in [(bag.places, places), (bag.tokens, tokens), (bag.pairs, pairs)]:
        weight.assign(values.astype(weight.dtype))


def _token_vectors(backbone: Backbone, ids: np.ndarray, seed: int) -> np.ndarray:
    """What the backbone makes of each token as a text of its own, along the main directions."""
    template = backbone.checkpoint.vocabulary.rules.template
    packed = np.stack(np.broadcast_arrays(template.cls, ids, template.sep), 1).astype(np.int32)
    lengths = np.full(len(ids), 3, np.int32)
    tokens = Tokens(packed.ravel(), np.zeros(packed.size, np.int32), lengths, lengths)
    vectors = np.empty((len(ids), backbone.shape[1]), np.float32)
    with progress_bar("Reading the vocabulary", len(ids), "token") as bar:
        for batch in backbone.engine.run_tokens(iter([tokens]), len(ids), ["mean"]):
            vectors[batch.rows] = batch.features["mean"][:, -1]
            bar.update(len(batch.rows))
    reduced = PCA(min(_TOKEN_WIDTH, *vectors.shape), random_state=seed).fit_transform(vectors)
    return reduced / reduced.std()


def _train(student: Student, rows: list[np.ndarray], answers: np.ndarray, seed: int) -> None:
    lengths = np.array(list(map(len, rows)))
    ids = tf.RaggedTensor.from_row_lengths(np.concatenate(rows), lengths)
    steps = max(_MIN_STEPS, _EPOCHS * len(rows) // _BATCH_ROWS)

    @tf.autograph.experimental.do_not_convert
    def load(places: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.gather(ids, places).to_tensor(-1), tf.gather(answers, places)

    options = tf.data.Options()
    options.autotune.enabled = False  # Or freeing the iterator may take a minute.
    places = batch_places(len(rows), lengths, min(_BATCH_ROWS, len(rows)), True, seed, True)
    rate = keras.optimizers.schedules.PolynomialDecay(_RATE, steps, 0)
    student.compile(FusedAdam(rate), student.spec.task.loss, jit_compile=False)
    counter = StepCounter(steps, 1, show=True)
    with counter.bar:
        batches = places.map(load).with_options(options)
        student.fit(batches, steps_per_epoch=steps, callbacks=[counter], shuffle=False, verbose=0)
