"""Fitting a `Student` to a teacher's probabilities."""

import keras
import numpy as np
import tensorflow as tf
from sklearn.decomposition import PCA

from cnntrans_tf.backbone.tokenizer import Tokenizer, Tokens
from cnntrans_tf.data import Examples
from cnntrans_tf.engines.engine import Engine
from cnntrans_tf.heads import Student
from cnntrans_tf.heads.inputs import adapt_units
from cnntrans_tf.layers import TrigramBag
from cnntrans_tf.records import FeatureSpec
from cnntrans_tf.records.datasets import batch_places
from cnntrans_tf.runtime.progress import progress_bar
from cnntrans_tf.splits.near_copies import MIN_TEXTS_TO_STORE, count_texts
from cnntrans_tf.training.callbacks import StepCounter
from cnntrans_tf.training.gradient.optimizers import FusedAdam
from cnntrans_tf.training.trainer import seeded

# In float16 and with the tokeniser, the table comes to about 10 MB.
_ROWS = 32_768
_WIDTH = 128
_DIRECTIONS = 384  # Of the backbone's vectors, those that training may draw on.
_EPOCHS = 4
_MIN_STEPS = 300
_BATCH_ROWS = 128
_RATE = 0.003
_DROPOUT = 0.1


def fit_student(
    spec: FeatureSpec,
    engine: Engine,
    rows: list[np.ndarray],
    answers: np.ndarray,
    is_common: np.ndarray,
    seed: int,
) -> Student:
    """`rows` are token ids, and `answers` the teacher's probabilities for them.

    Only the `common_tokens` learn anything of their own, so the table does not show the others.
    """
    size = len(is_common)
    # After the common tokens come the vocabulary's first, which are its commonest.
    kept = np.sort(np.argsort(~is_common, kind="stable")[:_ROWS])
    places = np.zeros(size, np.int32)  # All other tokens share the first row.
    places[kept] = 1 + np.arange(len(kept))
    known = np.pad(_token_vectors(engine, kept, seed), [(1, 0), (0, 0)])

    sizes = size, len(known), min(_WIDTH, known.shape[1])
    with seeded(seed):
        student = Student(spec, sizes)
        adapt_units(student, answers)
        bag = _LearningBag(*sizes, known, places, np.r_[True, is_common[kept]])
        pooled = keras.layers.Dropout(_DROPOUT, dtype="float32")(bag(student.input))
        _train(keras.Model(student.input, student.from_pooled(pooled)), spec, rows, answers, seed)
    table = bag.vectors(tf.range(len(known))).numpy().astype(np.float16)
    student.get_layer("bag").set_weights([bag.kernel.numpy(), bag.bias.numpy(), places, table])
    return student


def common_tokens(tokenizer: Tokenizer, texts: Examples, size: int) -> np.ndarray:
    """Marks the tokens, in a vocabulary of that `size`, that several of the user's texts have."""
    rows = tokenizer.token_ids(texts)
    owners = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    counts = count_texts(texts.copy_keys, owners, np.concatenate(rows)[:, 0], size)
    return counts >= MIN_TEXTS_TO_STORE


class _LearningBag(TrigramBag):
    """Its table is a projection of the `known` vectors, plus an offset for each that `has_offset`.

    All tokens share the projection, so those that no training text has also learn.
    """

    def __init__(
        self,
        vocabulary_size: int,
        rows: int,
        width: int,
        known: np.ndarray,
        places: np.ndarray,
        has_offset: np.ndarray,
    ) -> None:
        super().__init__(vocabulary_size, rows, width)
        self.known = self.add_weight(known.shape, "zeros", trainable=False)
        self.projection = self.add_weight((known.shape[1], width), "zeros")
        self.offsets = self.add_weight((rows, width), "zeros")
        self.has_offset = has_offset.astype(np.float32)[:, None]
        self.build((None, None, 2))
        self.known.assign(known)
        self.places.assign(places)

    def vectors(self, rows: tf.Tensor) -> tf.Tensor:
        known = tf.gather(self.known, rows)
        offsets = tf.gather(self.offsets, rows) * tf.gather(self.has_offset, rows)
        # The projection moves every token at once, so it learns at a third of the rate.
        return known[:, : self.width] + known @ self.projection / 3 + offsets


def _token_vectors(engine: Engine, ids: np.ndarray, seed: int) -> np.ndarray:
    """What the backbone makes of each token as a text of its own, along the main directions."""
    backbone = engine.backbone
    template = backbone.checkpoint.vocabulary.rules.template
    packed = np.stack(np.broadcast_arrays(template.cls, ids, template.sep), 1).astype(np.int32)
    lengths = np.full(len(ids), 3, np.int32)
    tokens = Tokens(packed.ravel(), np.zeros(packed.size, np.int32), lengths, lengths)
    vectors = np.empty((len(ids), backbone.shape[1]), np.float32)
    with progress_bar("Reading the vocabulary", len(ids), "token") as bar:
        for batch in engine.run_tokens([tokens], ["mean"]):
            vectors[batch.rows] = batch.features["mean"][:, -1]
            bar.update(len(batch.rows))
    reduced = PCA(min(_DIRECTIONS, *vectors.shape), random_state=seed).fit_transform(vectors)
    reduced /= np.sqrt(reduced.std(axis=0) + 1e-3)  # Half way to whitened.
    return reduced / reduced[:, :_WIDTH].std()


def _train(
    model: keras.Model, spec: FeatureSpec, rows: list[np.ndarray], answers: np.ndarray, seed: int
) -> None:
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
    model.compile(FusedAdam(rate), spec.task.loss, jit_compile=False)
    counter = StepCounter(steps, steps)
    with counter.showing(True):
        batches = places.map(load).with_options(options)
        model.fit(batches, steps_per_epoch=steps, callbacks=[counter], shuffle=False, verbose=0)
