"""A CNN-Trans-Enc training step: ours, one from stock Keras layers, and its products alone."""

import argparse
import time
from collections.abc import Callable

import corpora
import keras
import numpy as np
import tensorflow as tf
from keras import layers

import cnntrans_tf as ct
from cnntrans_tf.catalogue import find_head
from cnntrans_tf.runtime.precision import auto_precision
from cnntrans_tf.training.callbacks import WeightAverage

BATCH, STEPS, STEPS_PER_CALL, CLASSES = 32, 24, 8, 5
ENTRY = find_head("cnn-trans-enc")


def straightforward() -> keras.Model:
    """The paper's model, a stock layer for each of its parts."""
    stack = keras.Input((12, 768), name="cls")

    def cnn_cls() -> keras.KerasTensor:
        signal = layers.Permute((2, 1))(stack)
        maps = [
            layers.Conv1D(4, 5, strides=2, activation="tanh")(signal[:, :, start : start + 4])
            for start in (0, 4, 8)
        ]
        pooled = layers.Concatenate()([layers.AdaptiveMaxPooling1D(380)(x) for x in maps])
        return layers.Dropout(0.3)(layers.Permute((2, 1))(pooled))

    def attention(q: keras.KerasTensor, k: keras.KerasTensor, v: keras.KerasTensor) -> object:
        heads = [
            layers.EinsumDense("bld,dhk->blhk", (12, 20, 19))(x)  # Each head's projection.
            for x in (q, k, v)
        ]
        return layers.Reshape((12, 380))(keras.ops.dot_product_attention(*heads))

    def feed_forward(x: keras.KerasTensor) -> keras.KerasTensor:
        x, width = layers.LayerNormalization()(x), x.shape[-1]
        return layers.LayerNormalization()(x + layers.Dense(width)(layers.Dense(width, "relu")(x)))

    x = attention(cnn_cls(), cnn_cls(), cnn_cls())
    x = feed_forward(stack + layers.Dense(768, use_bias=False)(x))
    x = attention(*(layers.Dense(380, use_bias=False)(x) for _ in range(3)))
    x = feed_forward(layers.Dense(320, use_bias=False)(layers.Flatten()(x)))
    model = keras.Model(stack, layers.Dense(CLASSES, "softmax")(x))
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def tuned(recipe: ct.Recipe, spec: ct.FeatureSpec, xla: bool = False) -> keras.Model:
    model = ct.training.build_head(ENTRY, spec, recipe)
    ct.training.compile_head(model, recipe, 1000, STEPS_PER_CALL)
    model.jit_compile = xla
    return model


def products(model: keras.Model) -> Callable[[], object]:
    """The forward product and both backward ones of every matrix, on ready operands."""
    operands = []
    for weight in model.trainable_weights:
        if weight.ndim == 2 and "cnn_cls" not in weight.path:
            inputs, units = weight.shape
            rows = BATCH * 12 if {inputs, units} <= {380, 768} else BATCH
            shapes = [(rows, inputs), (inputs, units), (rows, units)]
            operands.append([tf.random.normal(shape) for shape in shapes])

    @tf.function(autograph=False)
    def step(operands: list[list[tf.Tensor]]) -> list[object]:
        return [
            (x @ w, tf.matmul(dy, w, transpose_b=True), tf.matmul(x, dy, transpose_a=True))
            for x, w, dy in operands
        ]

    def run() -> None:
        for _ in range(STEPS):
            step(operands)

    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    random = np.random.default_rng(0)
    stacks = random.normal(size=(BATCH * STEPS, 12, 768))
    features = ct.Features.from_arrays({"cls": stacks}, np.arange(len(stacks)) % CLASSES)
    batches = features.dataset(batch_size=BATCH, shuffle=True, repeat=True)

    def fit(model: keras.Model, *callbacks: keras.callbacks.Callback) -> Callable[[], object]:
        options = {"steps_per_epoch": STEPS, "shuffle": False, "verbose": 0}
        return lambda: model.fit(batches, callbacks=list(callbacks), **options)

    paper = tuned(ENTRY.paper, features.spec)
    average = [WeightAverage(10)] if ENTRY.default.averaging else []
    runs = {
        "stock layers, plain `fit`": fit(straightforward()),
        "ours, the paper's recipe": fit(paper),
        "ours, the default recipe": fit(tuned(ENTRY.default, features.spec), *average),
        "ours, the paper's recipe, with XLA": fit(tuned(ENTRY.paper, features.spec, xla=True)),
        "the matrix products alone": products(paper),
    }
    if auto_precision(on_gpu=False) == "bfloat16":
        mixed = ENTRY.paper.updated({"dtype": "mixed_bfloat16"})
        runs["ours, the paper's recipe, in bfloat16"] = fit(tuned(mixed, features.spec))

    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(arguments.rounds + 1):
        for name, run in runs.items():
            started = time.perf_counter()
            run()
            times[name].append(1000 * (time.perf_counter() - started) / STEPS)
    rounds = {name: np.array(values[1:]) for name, values in times.items()}  # The first traces.
    stock, floor = rounds["stock layers, plain `fit`"], rounds["the matrix products alone"]
    print(
        f"{corpora.hardware()}. Batch {BATCH}, medians of {arguments.rounds} interleaved rounds.\n"
    )
    print("| step | ms | speed over stock | cost over products |\n|---|--:|--:|--:|")
    for name, values in rounds.items():
        figures = np.median([values, stock / values, values / floor], axis=1)
        print("| {} | {:.0f} | {:.2f} | {:.2f} |".format(name, *figures))


if __name__ == "__main__":
    main()
