import json

import numpy as np
import pytest

from cnntrans_tf.catalogue import STACK_HEADS, find_head

from helpers import SUPPORT, python


@pytest.mark.slow
def test_the_stack_heads_train_on_jax_without_tensorflow(stacks, model, classifier, tmp_path):
    features = stacks((4, 24))
    np.save(tmp_path / "stacks.npy", features.to_numpy())
    np.save(tmp_path / "labels.npy", features.labels)
    process = python(SUPPORT / "train_on_jax.py", tmp_path, model / "head.keras")
    result = json.loads(process.stdout)
    assert result["backend"] == "jax"
    for name in STACK_HEADS:
        assert np.mean(np.argmax(result[name], axis=1) == features.labels) > 0.8, name
        # With the same weights, TensorFlow computes the same.
        head = find_head(name).builder(features.spec)
        head.set_weights(list(np.load(tmp_path / f"{name}.npz").values()))
        np.testing.assert_allclose(head(features.to_numpy()), result[name], atol=1e-4)
    np.testing.assert_allclose(result["loaded"], classifier.head_(np.ones((1, 4, 32))), atol=1e-6)
