import numpy as np
import pytest

import cnntrans_tf as ct

import tiny_bert
from helpers import serve

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("engine", ["onnxruntime", "tensorflow"])
def test_windows_pool_their_parts(bert, engine):
    words = ["saw", "pear", "utah", "a", "old"] * 3
    parts = [" ".join(words[start : start + 6]) for start in (0, 6, 12)]
    texts = [" ".join(words), "my pear", "", parts[0]]
    options = {"backbone": bert, "max_length": 8, "precision": "float32", "engine": engine}
    features = ct.extract(texts, **options, long_texts="windows", features=["tokens", "max"])
    states = [tiny_bert.reference_states(bert, part) for part in parts]
    joined = np.concatenate(states, axis=1)
    expected = {
        "cls": np.average([part[:, 0] for part in states], axis=0, weights=[8, 8, 5]),
        "mean": joined.mean(axis=1),
        "max": joined.max(axis=1),
        "tokens": joined[-1],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(features.to_numpy(name)[0], values, atol=3e-3)
    cut = ct.extract(texts, **options)
    assert (features.report.truncated, cut.report.truncated, cut.report.computed) == (0, 1, 4)
    np.testing.assert_allclose(features.to_numpy()[1:], cut.to_numpy()[1:], atol=2e-3)
    assert ct.extract(["a " * 385], **options, long_texts="windows").report.truncated == 1
    with pytest.raises(ct.InputError, match="Windows are for single texts"):
        ct.extract([("a", "b")], **options, long_texts="windows")


def test_windows_see_the_end_of_a_text(corpus, bert, tmp_path):
    texts = [f"{'the ' * 6}{text}" for text in corpus[0]]
    classifier = ct.TextClassifier("kernel", bert, layers=2, max_length=8, long_texts="windows")
    classifier.fit(texts, corpus[1]).save(tmp_path / "model")
    assert classifier.scores_["validation"]["accuracy"] > 0.9
    loaded = ct.TextClassifier.load(tmp_path / "model")
    outputs = serve(loaded.export(tmp_path / "serving"), [*texts, ""])
    np.testing.assert_allclose(
        outputs["probabilities"], classifier.predict_proba([*texts, ""]), atol=5e-3
    )
    with pytest.raises(ct.InputError, match="Windows cannot be fine-tuned"):
        classifier.set_params(head="softmax", fine_tune=1).fit(texts, corpus[1])
