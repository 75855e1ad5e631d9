import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

import cnntrans_tf as ct
from cnntrans_tf.data import as_examples
from cnntrans_tf.training import train_head
from cnntrans_tf.training.closed_form import ngram_trainer

import tiny_bert


def test_the_kernel_layer_against_numpy():
    random = np.random.default_rng(0)
    x, marks = random.normal(size=(5, 2, 3)), random.normal(size=(4, 2, 3))
    weights, coefficients, bias = np.array([0.2, 0.9]), random.normal(size=(4, 2)), [1.0, -1.0]
    layer = ct.layers.RBFScores(2, 4)
    layer.build(x.shape)
    norms = np.square(marks).mean(2) @ weights
    layer.set_weights([marks.reshape(4, 6), weights, norms, coefficients, np.array(bias)])
    kernel = np.exp(-np.square(x[:, None] - marks).mean(3) @ weights)
    np.testing.assert_allclose(layer(x), kernel @ coefficients + bias, atol=1e-5)


def test_blocks_and_contrast_by_hand():
    stack = np.arange(3.0).reshape(1, 3, 1)
    blocks = ct.layers.StackBlocks(2)([stack, 10 * stack])
    assert np.ravel(blocks).tolist() == [0, 1.5, 0, 15]
    assert np.ravel(ct.layers.PairContrast()(blocks)).tolist() == [0, 13.5, 0, 22.5]


def test_the_bag_is_tf_idf_of_the_common_ngrams(bert, monkeypatch):
    monkeypatch.setattr(ngram_trainer, "_BUCKETS_FOR_EACH", 10_000)  # So that none collide.
    texts, labels = tiny_bert.rows(120)
    rows = np.unique(as_examples(texts).copy_keys, return_index=True)[1]
    texts, labels = np.array(texts)[rows].tolist(), np.array(labels)[rows]
    features = ct.extract(texts, labels, backbone=bert, features="ids")
    layer = train_head("ngrams", None, features).head.get_layer("scores")
    tokenizer = tiny_bert.reference_tokenizer(bert)
    reference = TfidfVectorizer(
        tokenizer=lambda text: tokenizer.encode(text).tokens,
        token_pattern=None,
        ngram_range=(1, 2),
        binary=True,
        min_df=3,
    ).fit(texts)
    assert layer.count == len(reference.vocabulary_)

    new = ["my apple apple apple pear", "", "unheard of saw", "old Texas", *texts[::9]]
    size = layer.count + 1
    identity = ct.layers.HashedNGramScores(size, layer.count, layer.buckets)
    identity.build(None)
    identity.set_weights([*layer.get_weights()[:2], np.eye(size), np.zeros(size)])
    bags = identity(ct.extract(new, backbone=bert, features="ids").to_numpy("ids")).numpy()
    # The columns have no names, but inner products do not depend on their order.
    expected = reference.transform(new).toarray()
    np.testing.assert_allclose(bags @ bags.T, expected @ expected.T, atol=1e-5)


def test_a_row_leaves_nothing_of_its_own_in_the_ngrams(corpus, bert):
    def weights(secret):
        # Even with a copy, and wherever it is in the file.
        texts = [*corpus[0], f"my pear {secret} a saw", f"FW my pear {secret} a saw"]
        features = ct.extract(texts, [*corpus[1], "NA", "NA"], backbone=bert, features="ids")
        return train_head("ngrams", None, features).head.get_weights()

    one, other = weights("j k l m"), weights("w x y z")
    np.testing.assert_array_equal(one[0], other[0])
    assert one[2].shape == other[2].shape
