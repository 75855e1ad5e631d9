import numpy as np
import pytest
import sklearn
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import cross_val_predict

import cnntrans_tf as ct
from cnntrans_tf.training.closed_form.ridge import solve_exact


def test_weighted_left_out_predictions_are_scikit_learns():
    random = np.random.default_rng(0)
    x, y, weights = random.normal(size=(12, 3)), random.normal(size=(12, 2)), random.random(12)
    left_out = solve_exact(x @ x.T, y, np.arange(12), 0.5 / weights)[1]
    rest = KernelRidge(alpha=0.5).fit(x[1:], y[1:], weights[1:])
    np.testing.assert_allclose(left_out[0], rest.predict(x[:1])[0])


@pytest.mark.parametrize(
    ("head", "options"),
    [
        ("auto", {}),
        ("kernel", {"max_landmarks": 40}),
        ("ngrams", {}),
        ("centroids", {}),
        pytest.param("softmax", {"steps": 96, "learning_rate": 0.03}, marks=pytest.mark.slow),
    ],
)
def test_the_weightier_label_of_a_text_wins(corpus, settings_for_bert, head, options):
    texts, labels = corpus
    names = sorted(set(labels))
    others = [names[names.index(label) - 1] for label in labels]
    classifier = ct.TextClassifier(head, options=options, **settings_for_bert)
    for weights, winners in [([9, 1], labels), ([0.1, 0.9], others)]:
        classifier.fit(texts * 2, labels + others, sample_weight=np.repeat(weights, len(texts)))
        assert classifier.score(texts, winners) > 0.8


def test_replicas_share_a_batchs_weights(corpus, settings_for_bert):
    rows = ct.data.as_examples(*corpus).take(range(3)).with_weights([1, 2, 3])
    features = ct.extract(rows, **settings_for_bert)
    whole, *shares = (
        next(iter(features.dataset(batch_size=3, share=share)))[2].numpy()
        for share in (None, (0, 2), (1, 2))
    )
    assert whole.tolist() == [0.5, 1, 1.5]
    np.testing.assert_allclose(np.concatenate(shares), [0.5 * 4 / 3, 1.5 * 4 / 3, 2 / 3], 1e-6)


def test_a_weight_column(cnntrans, write_csv, corpus, bert, tmp_path):
    weights = [0] * 20 + [2.5] * 100
    data = write_csv("a.csv", text=corpus[0], label=corpus[1], trust=weights)
    command = ["--weight", "trust", "--head", "ngrams", "--backbone", bert, "--out", tmp_path / "m"]
    assert cnntrans("train", data, *command)["training"]["rows"] == 100
    for bad in ("", "-1", "nan", "high"):
        data = write_csv("a.csv", text=corpus[0], label=corpus[1], trust=[1, bad, *weights[2:]])
        assert "line 3: the weight is" in cnntrans("train", data, *command, status=2)["error"]


def test_metadata_routing_survives_a_clone(corpus, settings_for_bert):
    texts, labels = corpus
    weights = np.not_equal(labels, labels[0])
    with sklearn.config_context(enable_metadata_routing=True):
        classifier = ct.TextClassifier("ngrams", **settings_for_bert)
        classifier = sklearn.clone(classifier.set_fit_request(sample_weight=True))
        found = cross_val_predict(
            classifier, texts, labels, cv=2, params={"sample_weight": weights}
        )
    assert set(found) == set(labels) - {labels[0]}
