import random

import keras
import numpy as np
import pytest
import tensorflow as tf

import cnntrans_tf as ct
from cnntrans_tf.catalogue import find_head
from cnntrans_tf.heads.inputs import predict
from cnntrans_tf.training import make_optimizer, train_head
from cnntrans_tf.training.candidate import Guidance
from cnntrans_tf.training.gradient.objectives import supervised_contrastive
from cnntrans_tf.training.gradient.optimizers import FusedAdam
from cnntrans_tf.training.gradient.schedules import learning_rate
from cnntrans_tf.training.gradient.spans import fit_span
from cnntrans_tf.training.scoring import predictions_for

ENCODER, SOFTMAX = find_head("cnn-trans-enc"), find_head("softmax")


def test_the_papers_schedule():
    rate = learning_rate(ENCODER.paper, 6000)
    rates = [float(rate(step - 1)) for step in (1, 500, 1000, 4000)]
    assert rates == pytest.approx([1e-6, 5e-4, 1e-3, 5e-4])
    assert ENCODER.paper.plan(9000) == (6000, 32)
    assert ENCODER.paper.plan(600_000) == (6000, 100)


def test_the_schedule_follows_the_data():
    recipe = ct.Recipe(base_epochs=5, batch_size=25)
    # 25 passes over 200 rows, 5 over 5,000 and 2 over 200,000.
    assert [recipe.plan(rows)[0] for rows in (200, 5000, 200_000)] == [200, 1000, 16_000]
    assert recipe.updated({"epochs": 3}).plan(10) == (3, 10)


def test_two_learning_rates_in_one_fit(stacks):
    features = stacks((4, 24))
    head = ct.heads.CNNTransEnc(features.spec, initialization="xavier")
    recipe = ct.Recipe(
        learning_rate=1e-2, cnn_learning_rate=1e-4, schedule="constant", epsilon=1e-9
    )
    head.compile(make_optimizer(recipe, 1), "sparse_categorical_crossentropy", run_eagerly=True)
    before = [weight.numpy() for weight in head.trainable_weights]
    head.fit(features.dataset(batch_size=90), shuffle=False, verbose=0)
    # Adam's first step moves a weight by its learning rate.
    moves = [np.abs(w - old).max() for w, old in zip(head.trainable_weights, before, strict=True)]
    convolutions = {id(w) for module in head.get_layer("first").maps for w in module.weights}
    expected = [1e-4 if id(weight) in convolutions else 1e-2 for weight in head.trainable_weights]
    assert len(convolutions) == 6
    assert moves == pytest.approx(expected, rel=0.05)


def test_fused_adam_is_adam():
    gradients = np.random.default_rng(0).normal(size=(20, 5)).astype(np.float32)
    results = []
    for kind in (keras.optimizers.Adam, FusedAdam):
        weight = keras.Variable(np.ones(5, np.float32))
        optimizer = kind(0.05, beta_2=0.98, epsilon=1e-3, weight_decay=0.1)
        for gradient in gradients:
            optimizer.apply([tf.constant(gradient)], [weight])
        results.append(weight.numpy())
    np.testing.assert_allclose(*results, rtol=1e-5)


def test_the_weight_decay_falls():
    recipe = ct.Recipe(learning_rate=0.1, schedule="constant", weight_decay=4, weight_decay_fall=4)
    optimizer = make_optimizer(recipe, steps=2)
    optimizer = FusedAdam.from_config(optimizer.get_config())
    kernel, bias = (keras.Variable([1.0], name=name) for name in ("kernel", "bias"))
    for _ in range(2):
        optimizer.apply([tf.zeros(1)], [kernel])
    assert kernel.numpy() == pytest.approx((1 - 0.4) * (1 - 0.2))
    make_optimizer(recipe, steps=2).apply([tf.zeros(1)], [bias])
    assert bias.numpy() == 1


@pytest.mark.slow
def test_the_same_seed_gives_the_same_weights(stacks):
    recipe, features = ct.Recipe(steps=12, patience=None, validation_fraction=0), stacks()
    random.seed(5)
    state = random.getstate()
    first, again, other = (
        predict(train_head("cnn-cls", recipe, features, seed).head, features) for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)
    assert random.getstate() == state


@pytest.mark.slow
@pytest.mark.parametrize("averaging", [0, 0.2])
def test_training_stops_early_and_keeps_the_best_weights(stacks, averaging, monkeypatch):
    monkeypatch.setattr("cnntrans_tf.training.gradient.fitting.calibrate", predictions_for)
    noise = stacks((1, 60), rows=120, gap=0)
    recipe = ct.Recipe(steps=1200, learning_rate=0.02, patience=2, averaging=averaging)
    result = train_head(SOFTMAX, recipe.updated({"validation_fraction": 0.5}), noise)
    assert result.selected
    assert result.steps < 1200
    errors = predict(result.head, result.held_out.rows) - np.eye(3)[result.held_out.rows.labels]
    watched = result.history["val_brier"]
    assert np.mean(np.sum(errors**2, axis=1)) == pytest.approx(min(watched), abs=1e-4)
    assert min(watched) < watched[-1] - 1e-3
    right = predict(result.head, result.held_out.rows).argmax(axis=1) == result.held_out.rows.labels
    assert result.history["val_accuracy"][np.argmin(watched)] == pytest.approx(right.mean())


@pytest.mark.slow
@pytest.mark.parametrize("steps", [101, 200])
def test_the_papers_recipe_runs_exactly_its_steps_on_all_rows(stacks, steps):
    result = train_head(SOFTMAX, SOFTMAX.recipe("paper", {"steps": steps}), stacks())
    assert int(result.head.optimizer.iterations) == result.steps == steps
    assert (result.rows, result.held_out, result.selected) == (90, None, False)


def test_weight_averaging(stacks):
    seen = []
    record = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: seen.append(head.get_weights()[0])
    )
    features = stacks()
    head = ct.heads.Softmax(features.spec, standardize=False)
    recipe = ct.Recipe(
        steps=3, learning_rate=0.1, schedule="constant", averaging=0.99, patience=None
    )
    ct.training.fit(head, features, recipe=recipe, callbacks=[record])
    # The rates are 1, 2/3 and 1/2, which weigh the three steps as 1, 2 and 3.
    np.testing.assert_allclose(head.get_weights()[0], np.average(seen, 0, [1, 2, 3]), atol=1e-6)


def test_standardisation_sees_only_training_rows(stacks):
    features = stacks()
    result = train_head(SOFTMAX, ct.Recipe(steps=1, head_options={"standardize": True}), features)
    trained = np.delete(features.to_numpy(), result.held_out.rows.rows, axis=0)
    mean = result.head.get_layer("standardization").mean
    np.testing.assert_allclose(mean, trained[:, -1].mean(0), atol=1e-5)


@pytest.mark.slow
def test_tensorboard_works_with_two_groups(stacks, tmp_path):
    callback = keras.callbacks.TensorBoard(tmp_path, write_graph=False)
    train_head(
        "cnn-cls", ct.Recipe(steps=2, cnn_learning_rate=1e-4), stacks(), callbacks=[callback]
    )
    events = tf.compat.v1.train.summary_iterator(str(next((tmp_path / "train").iterdir())))
    tags = {value.tag for event in events for value in event.summary.value}
    assert {"epoch_loss", "epoch_learning_rate_main", "epoch_learning_rate_cnn"} <= tags


def test_divergence_is_an_error(stacks):
    with pytest.raises(ct.InputError, match="diverged"):
        train_head(SOFTMAX, ct.Recipe(steps=24, learning_rate=1e38), stacks())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": 0}, "epochs must be a number above 0"),
        ({"batch_size": 1.5}, "batch_size must be a whole number"),
        ({"label_smoothing": "high"}, "label_smoothing must be a number from 0"),
        ({"schedule": "linear"}, "Unknown schedule"),
        ({"drop_out": 0.1}, "drop_out"),
        ({"standardize": "no"}, "standardize"),
    ],
)
def test_bad_options(stacks, options, message):
    with pytest.raises(ct.InputError, match=message):
        train_head(ENCODER, ENCODER.recipe("default", options), stacks())


def test_calibration_changes_the_confidence_and_no_label(stacks):
    train, held = stacks(rows=900, gap=0.2).split(0.5)
    recipe = ct.Recipe(steps=60, learning_rate=0.3, patience=None)
    head = ct.training.fit(ct.heads.Softmax(train.spec), train, held, recipe=recipe).head
    logits = head.get_layer("logits")
    logits.set_weights([5 * weight for weight in logits.get_weights()])
    before = predict(head, held)
    ct.training.calibrate(head, held)
    after = predict(head, held)
    np.testing.assert_array_equal(before.argmax(axis=1), after.argmax(axis=1))
    right = after.argmax(axis=1) == held.labels
    assert before.max(axis=1).mean() > right.mean() + 0.15
    assert after.max(axis=1).mean() == pytest.approx(right.mean(), abs=0.06)


@pytest.mark.parametrize("multi_label", [False, True])
def test_a_step_is_traced_once(stacks, multi_label):
    head, features, traces = ct.heads.Softmax(stacks().spec), stacks(), []
    ct.training.compile_head(head, ct.Recipe(), 3, ct.FeatureSpec(3, 20, 3, multi_label))
    step = head.train_step
    head.train_step = lambda batch: traces.append(None) or step(batch)
    head.train_on_batch(
        features.to_numpy(), np.eye(3)[features.labels] if multi_label else features.labels
    )
    assert len(traces) == 1


def test_the_loss_is_computed_from_logits():
    head = ct.heads.Softmax(ct.FeatureSpec(1, 1, 2), standardize=False)
    head.set_weights([np.array([[100.0, -100.0]]), np.zeros(2)])
    head.compile("adam", "sparse_categorical_crossentropy")
    # From clipped probabilities, the loss could not pass 16.2.
    assert head.evaluate(np.ones((1, 1, 1)), np.array([1]), verbose=0) == pytest.approx(200)
    ct.training.compile_head(head, ct.Recipe(label_smoothing=0.2), 1, head.spec)
    assert head.evaluate(np.ones((1, 1, 1)), np.array([1]), verbose=0)[0] == pytest.approx(180)


@pytest.mark.slow
@pytest.mark.parametrize("cnn_rate", [None, 1e-4], ids=["one group", "an empty group too"])
def test_a_run_in_two_spans_is_the_whole_run(stacks, cnn_rate):
    # Every batch is all the rows, so their order makes no difference.
    features = stacks(rows=30)
    recipe = ct.Recipe(steps=24, batch_size=30, learning_rate=0.02, validation_fraction=0)
    recipe = recipe.updated({"cnn_learning_rate": cnn_rate})
    whole, parted = (ct.heads.Softmax(features.spec) for _ in range(2))
    parted.set_weights(whole.get_weights())
    ct.training.fit(whole, features, recipe=recipe)
    for epochs in [range(4), range(4, 12)]:
        fit_span(parted, features, Guidance(), recipe, 0, epochs)
    for ours, expected in zip(parted.get_weights(), whole.get_weights(), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-5)


def test_the_contrastive_loss_against_its_equation():
    labels, vectors = np.array([0, 0, 1, 0, 2]), np.random.default_rng(0).normal(size=(5, 3))
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    near, terms = np.exp(units @ units.T / 0.1), []
    for row in (0, 1, 3):  # The others have no partner.
        total = near[row].sum() - near[row, row]
        terms.append(-np.mean([np.log(near[row, p] / total) for p in {0, 1, 3} - {row}]))
    loss = supervised_contrastive(2.0, np.eye(3, dtype="float32")[labels], np.float32(vectors))
    assert float(loss) == pytest.approx(2 * sum(terms) / 5, rel=1e-4)


@pytest.mark.slow
def test_the_contrastive_loss_is_trained_on(features):
    def first_loss(weight):
        recipe = ct.Recipe(steps=1, fine_tune=1, contrastive=weight, validation_fraction=0)
        return train_head("softmax", recipe, features).history["loss"][0]

    assert first_loss(100.0) > 100 > first_loss(0.0)
