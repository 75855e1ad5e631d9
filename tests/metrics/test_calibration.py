import numpy as np
import pytest
from scipy.special import expit, softmax

from cnntrans_tf.metrics import calibration_error
from cnntrans_tf.metrics.calibration import fit_scale_and_bias, fit_temperature
from cnntrans_tf.tasks.multi_label import MULTI_LABEL
from cnntrans_tf.tasks.single_label import SINGLE_LABEL


def drawn(probabilities, random):
    return (random.random((len(probabilities), 1)) > probabilities.cumsum(axis=1)).sum(axis=1)


def test_calibration_recovers_the_true_model():
    random = np.random.default_rng(0)
    signal = random.normal(size=(20_000, 3)).astype(np.float32)
    true = softmax(2 * signal + [1, 0, -1], axis=1)
    fit = fit_scale_and_bias(SINGLE_LABEL, signal / 10, drawn(true, random))
    np.testing.assert_allclose(fit.scale, 20, atol=0.6)
    np.testing.assert_allclose(fit.probabilities(signal / 10), true, atol=0.04)
    true = expit(signal * [1, 3, 0] + [0, -2, 1])
    fit = fit_scale_and_bias(MULTI_LABEL, signal, random.random(true.shape) < true)
    np.testing.assert_allclose(fit.probabilities(signal), true, atol=0.05)


@pytest.mark.parametrize("task", [SINGLE_LABEL, MULTI_LABEL])
def test_a_temperature_is_recovered_from_another_models_probabilities(task):
    signal = np.random.default_rng(0).normal(size=(5000, 3)).astype(np.float32)
    fit = fit_temperature(task, signal, task.probabilities(3 * signal))
    assert fit.scale == pytest.approx(3, rel=0.02)


def test_a_few_right_rows_do_not_make_a_model_certain():
    scores = np.float32([[1, 0], [0, 1]] * 4)
    fit = fit_temperature(SINGLE_LABEL, scores, scores, neutral=3)
    assert fit.probabilities(scores).max() == pytest.approx(0.95, abs=0.005)


def test_calibration_error_by_hand():
    confidence, right = np.array([0.9, 0.9, 0.9, 0.9, 0.55]), np.array([1, 1, 1, 0, 1]) > 0
    assert calibration_error(confidence, right) == pytest.approx(0.8 * 0.15 + 0.2 * 0.45)
