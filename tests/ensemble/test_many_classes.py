import keras
import numpy as np
import pytest
from scipy.special import softmax

import cnntrans_tf as ct
from cnntrans_tf.ensemble.row_temperature import fit_row_temperature, share_of_wrong_labels
from cnntrans_tf.heads.inputs import predict
from cnntrans_tf.metrics import calibration_error
from cnntrans_tf.training import train_head

from helpers import serve


def test_the_layer_by_hand():
    layer = ct.layers.RowTemperature(3, -0.5)
    np.testing.assert_allclose(layer(np.array([[6.0, 0], [0, 0]])), [[9, 0], [0, 0]], 1e-6)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_the_noise_and_the_temperature_are_recovered(noise):
    random = np.random.default_rng(0)
    logits = random.normal(size=(6000, 40)) * random.uniform(1, 6, (6000, 1))
    true = softmax(8 * logits / np.sqrt(1 + logits.max(1) - logits.mean(1))[:, None], axis=1)
    targets = (random.random((6000, 1)) > true.cumsum(axis=1)).sum(axis=1)
    targets = np.where(random.random(6000) < noise, random.integers(40, size=6000), targets)
    found = share_of_wrong_labels(true, targets)
    assert found == pytest.approx(noise, abs=0.01)
    factor, power = fit_row_temperature(logits, targets, found)
    assert (factor, power) == (pytest.approx(8, rel=0.2), pytest.approx(-0.5, abs=0.1))


@pytest.mark.slow
def test_wrong_labels_do_not_make_auto_unsure(tmp_path):
    random = np.random.default_rng(0)
    centres, labels = random.normal(size=(30, 1, 24)), np.arange(3900) % 30
    stacks = np.float32(centres[labels] + 1.1 * random.normal(size=(3900, 1, 24)))
    given = np.where(random.random(900) < 0.08, random.integers(30, size=900), labels[:900])
    train = ct.Features.from_arrays({"cls": stacks[:900], "mean": stacks[:900]}, given)
    test = ct.Features.from_arrays({"cls": stacks[900:], "mean": stacks[900:]}, labels[900:])
    errors = {}
    for name in ("kernel", "auto"):
        head = train_head(name, None, train).head
        found = predict(head, test)
        errors[name] = calibration_error(found.max(axis=1), found.argmax(axis=1) == test.targets)
    assert errors["auto"] < 0.03 < 0.06 < errors["kernel"]

    head.save(tmp_path / "head.keras")
    loaded = keras.saving.load_model(tmp_path / "head.keras")
    np.testing.assert_allclose(predict(loaded, test), found, atol=1e-6)


@pytest.mark.slow
def test_the_temperature_is_served(classifier, features, tmp_path):
    head = ct.heads.Blend(features.spec, [classifier.head_], temperature=[2.0, -0.5])
    texts, tempered = ["my apple", "old saw", ""], ct.TextClassifier.from_head(head, features)
    logits = np.log(classifier.predict_proba(texts))
    expected = softmax(2 * logits / np.sqrt(1 + logits.max(1) - logits.mean(1))[:, None], axis=1)
    served = serve(tempered.export(tmp_path), texts)["probabilities"]
    np.testing.assert_allclose(served, expected, atol=2e-3)
