"""The CNN-Trans-Enc paper's experiment, on all rows of one set.

`published` and `readings` train in plain Keras on a file of stacks. For a GPU without TensorFlow,
run `stacks` first, copy --out across, and run those two with KERAS_BACKEND=jax. That machine needs
JAX and this package's dependencies, less TensorFlow's own packages, KerasNLP and KerasTuner.
"""

import itertools
from pathlib import Path

import corpora
import harness
import keras
import numpy as np
from harness import Arguments, header, resumed, row

import cnntrans_tf as ct
from cnntrans_tf.catalogue import STACK_HEADS, find_head
from cnntrans_tf.layers.cnn_cls import WEIGHT_PATTERN
from cnntrans_tf.training.gradient.schedules import learning_rate

CHECKS = 24  # The points on a run's curve.
# What the paper leaves open, as changes to our reading of it.
READINGS = {
    "batch 32": {},
    "batch 128": {"batch_size": 128},
    "batch 256": {"batch_size": 256},
    "a feed-forward four times as wide": {"feed_forward_ratio": 4.0},
    "dropout 0.3 in the encoder too": {"dropout": 0.3},
    "standardised input": {"standardize": True},
}


def optimizer(recipe: ct.Recipe) -> keras.optimizers.Optimizer:
    if keras.backend.backend() == "tensorflow":
        return ct.training.make_optimizer(recipe, recipe.steps)  # The same, in fused ops.
    rate = learning_rate(recipe, recipe.steps)
    main = keras.optimizers.Adam(rate, beta_2=recipe.beta_2, epsilon=recipe.epsilon)
    if recipe.cnn_learning_rate is None:
        return main
    groups = {WEIGHT_PATTERN: keras.optimizers.Adam(recipe.cnn_learning_rate, epsilon=1e-8)}
    return keras.optimizers.MultiOptimizer(keras.optimizers.OptimizerMap(main, groups))


def curves(name: str, options: dict, seed: int, train: ct.Features, *held: ct.Features) -> list:
    """For each of `held`, the accuracy at each of the `CHECKS` of a run by the paper's recipe."""
    entry = find_head(name)
    recipe = entry.recipe("paper", options)
    keras.utils.clear_session()
    keras.utils.set_random_seed(seed)
    head = entry.builder(train.spec, **recipe.head_options)
    head.adapt(train)
    head.compile(optimizer(recipe), "sparse_categorical_crossentropy")
    steps, batch_size = recipe.plan(len(train))
    random = np.random.default_rng(seed)
    stacks = train.to_numpy("cls")
    passes = [random.permutation(len(train)) for _ in range(1 + steps * batch_size // len(train))]
    batches = np.concatenate(passes)[: steps * batch_size].reshape(steps, batch_size)
    points = []
    for part in np.array_split(batches, CHECKS):
        for rows in part:
            head.train_on_batch(stacks[rows], train.targets[rows])
        points.append([accuracy(head, rows) for rows in held])
    return np.transpose(points).tolist()


def accuracy(head: keras.Model, rows: ct.Features) -> float:
    probabilities = head.predict(rows.to_numpy("cls"), batch_size=256, verbose=0)
    return 100 * float(np.mean(probabilities.argmax(axis=1) == rows.targets))


def folder(arguments: Arguments) -> Path:
    return arguments.out / "paper" / f"{arguments.set}-{Path(arguments.backbone).name}"


def stacks(arguments: Arguments) -> None:
    """Writes the stacks, with each row's label and official split."""
    rows = corpora.whole(arguments.data, arguments.set)
    sizes = [len(corpora.split(arguments.data, arguments.set, s) or []) for s in corpora.SPLITS]
    features = ct.extract(rows, backbone=arguments.backbone, precision="float32")
    folder(arguments).mkdir(parents=True, exist_ok=True)
    arrays = {"cls": features.to_numpy("cls").astype(np.float16), "labels": features.targets}
    np.savez(folder(arguments) / "stacks.npz", **arrays, splits=np.repeat(corpora.SPLITS, sizes))


def load(arguments: Arguments) -> tuple[ct.Features, np.ndarray]:
    if not (path := folder(arguments) / "stacks.npz").exists():
        stacks(arguments)
    with np.load(path) as arrays:
        return ct.Features.from_arrays({"cls": arrays["cls"]}, arrays["labels"]), arrays["splits"]


def published(arguments: Arguments) -> None:
    """The five heads by the paper's recipe over five folds, and a plot of accuracy by step."""
    features = load(arguments)[0]
    runs = {name: [] for name in STACK_HEADS}
    for seed in range(arguments.seeds):
        folds = enumerate(features.folds(5, seed))
        for (fold, parts), name in itertools.product(folds, STACK_HEADS):
            path = folder(arguments) / f"{name}-{arguments.steps}-{seed}-{fold}.json"
            runs[name] += resumed(path, curves, name, {"steps": arguments.steps}, seed, *parts)
    steps = np.linspace(0, arguments.steps, CHECKS + 1)[1:]
    header("head", "at the end", "deviation over fits", "at its peak", "step")
    for name, own in runs.items():
        mean = np.mean(own, axis=0)
        row(name, mean[-1], np.std(own, axis=0)[-1], mean.max(), int(steps[mean.argmax()]))
    plot(steps, runs, folder(arguments) / "curves.png")


def plot(steps: np.ndarray, runs: dict[str, list], path: Path) -> None:
    from matplotlib.figure import Figure  # Only the machine that draws needs it.

    axes = Figure((7, 4), layout="constrained").subplots()
    for name, own in runs.items():
        axes.plot(steps, np.mean(own, axis=0), label=name)
    axes.set(xlabel="training steps", ylabel="held-out accuracy, %")
    axes.legend(frameon=False)
    axes.figure.savefig(path, dpi=110)


def readings(arguments: Arguments) -> None:
    """Other readings of the paper for `cnn-trans-enc`. Only the best on validation is tested."""
    features, splits = load(arguments)
    parts = [features.take(splits == split) for split in corpora.SPLITS]
    results = {}
    header("reading", "validation at the end", "at its peak")
    for title, options in READINGS.items():
        path = folder(arguments) / f"{title.replace(' ', '-')}-{arguments.steps}.json"
        options = {**options, "steps": arguments.steps}
        results[title] = resumed(path, curves, "cnn-trans-enc", options, 0, *parts)
        row(title, results[title][0][-1], max(results[title][0]))
    best = max(results, key=lambda title: max(results[title][0]))
    validation, test = results[best]
    stopped = test[int(np.argmax(validation))]
    print(f"\nThe best is {best}: {test[-1]:.1f} on the test split, or {stopped:.1f} if stopped.")


def ours(arguments: Arguments) -> None:
    """`compare` on the five heads and `auto`, by our recipes."""
    result = ct.compare(
        corpora.whole(arguments.data, arguments.set),
        seeds=arguments.seeds,
        out=folder(arguments) / "ours",
        backbone=arguments.backbone,
        precision="float32",
    )
    header("head", "accuracy", "deviation over seeds")
    for name, scores in result.heads.items():
        row(name, 100 * scores["accuracy"]["mean"], 100 * (scores["accuracy"]["std"] or 0.0))
    print(f"\n{result.verdict}")


if __name__ == "__main__":
    parser = harness.parser(__doc__, harness.BERT)
    parser.add_argument("--set", default="sst5")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=6000, help="a sixth of them warm up")
    harness.run(parser, stacks, published, readings, ours)
