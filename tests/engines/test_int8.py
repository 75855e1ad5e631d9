import numpy as np
import pytest

import cnntrans_tf as ct
from cnntrans_tf.engines.onnx_runtime import quantize_columns

from helpers import cosines


def test_int8_columns_cannot_overflow_sixteen_bits():
    kernel = np.random.default_rng(0).normal(size=(64, 9)).astype(np.float32)
    values, scales = quantize_columns(kernel)
    assert np.all(np.abs(values * scales - kernel) <= 0.5001 * scales)
    assert 255 * np.abs(values.astype(int).reshape(32, 2, 9).sum(axis=1)).max() < 2**15


@pytest.mark.slow
def test_int8_on_a_real_model(minilm):
    texts = ["The parcel never came, and nobody replies.", "Great!", "Is it 5 o'clock in Paris?"]
    exact, rough = (
        ct.extract(texts, backbone=minilm.name, precision=name) for name in ("float32", "int8")
    )
    assert rough.report.computed == 3
    for name in ("cls", "mean"):
        assert 0.99 < cosines(exact.to_numpy(name), rough.to_numpy(name)).min() < 0.99999


@pytest.mark.slow
def test_a_head_trained_in_int8_is_checked_in_float32(cnntrans, data, bert, tmp_path):
    model = tmp_path / "model"
    result = cnntrans("train", data, "--out", model, "--backbone", bert, "--precision", "int8")
    check = result["precision_checks"]["float32"]
    assert check["agreement"] > 0.9
    assert 0 < check["mean_change"] < 0.1
    loaded = ct.TextClassifier.load(model)
    assert (loaded.precision, loaded.manifest_.precision_checks) == (
        "int8",
        {"float32": check},
    )
    refused = cnntrans("export", model, tmp_path / "out", "--precision", "int8", status=2)
    assert "Export in float32" in refused["error"]
    assert cnntrans("export", model, tmp_path / "out", "--check", data)["precision_checks"][
        "float32"
    ]["source"] == str(data)
    assert "trained in int8. In float32 it gives the same label" in cnntrans.stderr


def test_a_row_in_int8_does_not_depend_on_its_batch(bert, corpus, tmp_path):
    options = {"backbone": bert, "precision": "int8"}
    together = ct.extract(corpus[0], **options).read("mean")
    alone = [
        ct.extract([text], cache=tmp_path, **options).read("mean")[0] for text in corpus[0][:20]
    ]
    np.testing.assert_array_equal(together[:20], alone)
